"""What a stopped experiment serves: the wait for an admin under `notify`, and the holdback."""

from collections import defaultdict

from sqlalchemy import Connection

from service.domain.experiment import Experiment
from service.queries.estimates import describe_lifts, estimate_holdback_lifts
from service.queries.records import load_audit_details
from service.schemas.enums import AuditAction, WaitReason
from service.schemas.responses import HoldbackStatus, WaitingFor


def compute_stopped_allocation(experiment: Experiment) -> list[float]:
    """Return each arm's probability for a new unit of the stopped `experiment`."""
    control = experiment.design.control_index
    control_share = 0.0
    if experiment.serving.has_holdback:
        control_share = experiment.config.holdback / 2
    elif experiment.serving.shipped_arm is None and experiment.serving.can_serve_arm(control):
        control_share = 1 - experiment.config.traffic
    shares = defaultdict[int | None, float](float, {control: control_share})
    shares[experiment.select_fallback_arm()] += 1 - control_share
    return [shares[arm] for arm in range(len(experiment.arm_names))]


def find_serve_wait(experiment: Experiment) -> WaitingFor | None:
    """Describe the wait of the stopped `experiment` for `serve`, if there is one."""
    if not experiment.serving.keeps_enrolled_units:
        return None
    fallback = experiment.arm_names[experiment.select_fallback_arm() or 0]
    detail = (
        'The result waits for an admin to choose the arm to serve, with PATCH "serve". Until '
        f"then, enrolled units keep their arms, and new units get {fallback!r}."
    )
    return WaitingFor(reason=WaitReason.SERVE, metric=None, until=None, detail=detail)


def describe_holdback(experiment: Experiment) -> HoldbackStatus | None:
    """Describe the latest holdback of `experiment`, if it has one."""
    if (holdback := experiment.state.rollout.holdback) is None:
        return None
    return HoldbackStatus(
        arm=experiment.arm_names[holdback.arm],
        active=holdback.is_active,
        decisions=holdback.decision_count,
        lift=describe_lifts(*estimate_holdback_lifts(experiment))[holdback.arm],
    )


def describe_contradicted_result(experiment: Experiment) -> str | None:
    """Warn that a holdback has shown an arm of `experiment` to be worse than the control."""
    state, holdback = experiment.state, experiment.state.rollout.holdback
    arm = experiment.serving.winner_index if state.stopping.is_contradicted else None
    if holdback and holdback.is_arm_worse:
        arm = holdback.arm
    if arm is None:
        return None
    advice = "It is no longer served."
    if experiment.select_fallback_arm() == arm:
        control_name = experiment.arm_names[experiment.design.control_index]
        advice = f'It is still served. To revert, PATCH "serve" to {control_name!r}.'
    return (
        f"A holdback has shown {experiment.arm_names[arm]!r} to be worse than the control. {advice}"
    )


def load_holdback_ranges(connection: Connection, experiment: Experiment) -> list[range]:
    """Return the sequence numbers that each holdback of `experiment` enrolled, oldest first."""
    actions = AuditAction.HOLDBACK_STARTED, AuditAction.HOLDBACK_ENDED
    ranges: list[range] = []
    for entry in load_audit_details(connection, experiment.id, actions):
        if entry.action is AuditAction.HOLDBACK_STARTED:
            ranges.append(range(entry.detail["after_decision"] + 1, experiment.state.seq + 1))
        else:
            ranges[-1] = range(ranges[-1].start, entry.detail["through_decision"] + 1)
    return ranges
