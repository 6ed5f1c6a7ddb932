"""Name what a verdict waits for, apart from the evidence that the reward still needs."""

import numpy as np

from service.common.timestamps import SECOND, format_timestamp, to_datetime
from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.domain.settlement_state import SkippedDecision
from service.engine.stopping.evaluation import depends_on_uncounted
from service.engine.stopping.holds import Hold, find_reporting_hold, find_suspected_guardrail
from service.queries.timeline import is_in_first_window
from service.queries.view import StatusInputs
from service.schemas.enums import ArmState, ExperimentStatus, WaitReason
from service.schemas.responses import WaitingFor

MIN_BACKLOG = 100
MAX_IN_FLIGHT_DURATION = 5 * SECOND

REPAIR_TEXT = "A repair is in progress. There is no verdict until it is complete."
REPORTING_STOPPED_TEXT = (
    "The latest settled decisions have no reports. Check the job that sends them."
)
REPORTS_LOST_TEXT = (
    "One arm's outcomes are reported less often, and another arm would lead if the lost ones had "
    "the same mean. There is no verdict until they are sent, with occurred_at."
)
UNCOUNTED_REWARDS_TEXT = (
    "Another arm would lead if the rewards counted that were rejected, late with no occurred_at, "
    "or dated shortly before their decision. There is no verdict while that is so. Send all "
    "rewards, including those, with their true occurred_at and UTC offset."
)
MEANS_MOVED_TEXT = (
    "The arms' means differ between periods or between sets of eligible arms, and the chernoff "
    "rule holds only if they do not, so it gives no verdict. Clone the experiment with "
    '"policy": "track_and_stop" and "stopping": "betting".'
)


def find_wait(inputs: StatusInputs, duration_wait: WaitingFor | None) -> WaitingFor | None:
    """Return the first wait that applies to the experiment of `inputs`, which has no result.

    `duration_wait` is the wait for its minimum duration, if there is one.
    """
    if inputs.experiment.design.stopping is None:
        return None
    return (
        find_hold_wait(inputs)
        or (duration_wait if duration_wait and duration_wait.verdict else None)
        or _find_paused_experiment(inputs)
        or _find_settlement_wait(inputs)
        or _find_paused_arm(inputs)
        or _find_guardrail_wait(inputs)
        or duration_wait
    )


def find_hold_wait(inputs: StatusInputs) -> WaitingFor | None:
    """Describe the hold in `inputs`, or the uncounted rewards that withhold the verdict."""
    experiment, hold = inputs.experiment, inputs.hold
    reward = experiment.reward
    if hold is Hold.REPORTS_OUTSTANDING:
        return _describe_reporting_hold(inputs, reward, hold)
    if experiment.state.result or not experiment.design.has_sequential_stopping:
        return None
    if hold is Hold.REPORTS_LOST:
        return _build_wait(WaitReason.REPORTS_LOST, REPORTS_LOST_TEXT)
    if depends_on_uncounted(experiment):
        return _build_wait(WaitReason.UNCOUNTED_REWARDS, UNCOUNTED_REWARDS_TEXT)
    if hold is Hold.MEANS_MOVED:
        return _build_wait(WaitReason.MEANS_MOVED, MEANS_MOVED_TEXT)
    if hold is Hold.UNBOUNDED_OUTCOME_SKIPPED:
        return _describe_pending_decision(inputs, reward.settlement.skipped[-1])
    return _describe_reporting_hold(inputs, reward, hold) if hold else None


def find_blocking_decision(inputs: StatusInputs) -> Decision | SkippedDecision | None:
    """Return the pending decision for which later rewards wait unusually long, if there is one."""
    experiment = inputs.experiment
    state, settlement = experiment.state, experiment.reward.settlement
    if state.result or state.sums_rewards or state.reporting.replaces_defaults:
        return None
    is_closed = state.status is ExperimentStatus.CLOSED
    blocker = settlement.skipped[0] if is_closed and settlement.skipped else inputs.first_unsettled
    if blocker is None:
        return None
    waiting_count = sum(state.statistics.counts.unsettled_rewards)
    # Rewards in flight always delay a few others, and a backend that reports only conversions is
    # always one window behind. Neither is unusual once the first outcomes have settled.
    has_waited = inputs.now - blocker.decided_at > MAX_IN_FLIGHT_DURATION
    has_backlog = waiting_count >= MIN_BACKLOG or (waiting_count > 0 and has_waited)
    is_unusual = 2 * waiting_count >= state.seq - settlement.cursor or (
        state.statistics.settled_count == 0 and experiment.design.has_sequential_stopping
    )
    is_pending = inputs.get_deadline(experiment.reward, blocker.decided_at) > inputs.now
    return blocker if is_pending and (is_closed or (has_backlog and is_unusual)) else None


def compares_with_control(experiment: Experiment) -> bool:
    """Whether the objective of `experiment` compares each arm only with the control."""
    stopping = experiment.design.stopping
    return stopping is not None and stopping.objective != "best_arm"


def _build_wait(
    reason: WaitReason, detail: str, until: int | None = None, metric_name: str | None = None
) -> WaitingFor:
    end_time = None if until is None else to_datetime(until)
    return WaitingFor(reason=reason, metric=metric_name, until=end_time, detail=detail)


def _describe_reporting_hold(inputs: StatusInputs, metric: Metric, hold: Hold) -> WaitingFor:
    """`hold` is a result of `find_reporting_hold` for `metric`."""
    if hold is Hold.REPAIR_IN_PROGRESS:
        return _build_wait(WaitReason.REPAIR, REPAIR_TEXT)
    if hold is Hold.REPORTING_STOPPED:
        return _build_wait(WaitReason.REPORTING_STOPPED, REPORTING_STOPPED_TEXT)
    deadline = inputs.get_deadline(metric, metric.reporting.provisional_through or 0)
    detail = (
        "Rewards have arrived after the grace had ended, so more may follow for decisions that "
        f"have settled. There is no verdict before {format_timestamp(deadline)}. The effective "
        f"grace is {metric.deadlines.grace / SECOND:.0f} seconds."
    )
    return _build_wait(WaitReason.REPORTS_OUTSTANDING, detail, deadline)


def _find_paused_experiment(inputs: StatusInputs) -> WaitingFor | None:
    status = inputs.experiment.state.status
    if status is ExperimentStatus.PAUSED:
        detail = "The experiment is paused, and enrols no units until it is resumed."
    elif status is ExperimentStatus.RUNNING and not inputs.experiment.config.traffic:
        detail = "The experiment's traffic is 0, so it enrols no units until that is raised."
    else:
        return None
    return _build_wait(WaitReason.PAUSED_EXPERIMENT, detail)


def _find_settlement_wait(inputs: StatusInputs) -> WaitingFor | None:
    experiment, first_unsettled = inputs.experiment, inputs.first_unsettled
    reward, state = experiment.reward, experiment.state
    if first_unsettled and is_in_first_window(reward):
        deadline = inputs.get_deadline(reward, first_unsettled.decided_at)
        detail = (
            "Outcomes enter the evidence in the order of their decisions, and the first window "
            f"and its grace end at {format_timestamp(deadline)}."
        )
        return _build_wait(WaitReason.FIRST_WINDOW, detail, deadline)
    blocker = find_blocking_decision(inputs)
    if first_unsettled and state.status is ExperimentStatus.CLOSED:
        blocker = blocker or first_unsettled
    return _describe_pending_decision(inputs, blocker) if blocker else None


def _describe_pending_decision(
    inputs: StatusInputs, decision: Decision | SkippedDecision
) -> WaitingFor:
    deadline = inputs.get_deadline(inputs.experiment.reward, decision.decided_at)
    detail = (
        f"The evidence waits for decision {decision.seq}, until its outcome is final or its window "
        f"and grace end at {format_timestamp(deadline)}."
    )
    return _build_wait(WaitReason.PENDING_DECISION, detail, deadline)


def _find_paused_arm(inputs: StatusInputs) -> WaitingFor | None:
    """An arm that the evidence has ruled out delays nothing, unless a guardrail needs it."""
    experiment = inputs.experiment
    assert inputs.report is not None
    is_needed = inputs.report.evidence_against < 1
    if compares_with_control(experiment) and inputs.leader_index != experiment.design.control_index:
        # A challenger can win while another is undecided.
        is_needed &= np.arange(len(is_needed)) == inputs.leader_index
    is_needed[experiment.design.control_index] |= bool(inputs.list_unpassed_guardrails())
    for arm in (experiment.get_arm_mask(ArmState.PAUSED) & is_needed).nonzero()[0]:
        detail = (
            f"{experiment.arm_names[arm]!r} is paused, and collects no evidence until it is "
            "resumed or retired."
        )
        return _build_wait(WaitReason.PAUSED_ARM, detail)
    return None


def _find_guardrail_wait(inputs: StatusInputs) -> WaitingFor | None:
    experiment = inputs.experiment
    if experiment.state.status is ExperimentStatus.CLOSED:
        return _find_last_guardrail_window(inputs)
    metrics = [estimates.metric for estimates in inputs.list_unpassed_guardrails()]
    if not metrics or not experiment.state.seq:
        return _find_suspected_harm(inputs)
    metric, until = max(metrics, key=lambda metric: metric.window), None
    detail = (
        f"{experiment.arm_names[inputs.leader_index]!r} leads, and cannot win until it is "
        f"shown to be within the margin of the guardrail {metric.name!r}."
    )
    if hold := find_reporting_hold(experiment, metric):
        wait = _describe_reporting_hold(inputs, metric, hold)
        update = {"metric": metric.name, "detail": f"{detail} {wait.detail}"}
        return wait.model_copy(update=update)
    if is_in_first_window(metric) and (
        rows := metric.log.scan_decisions(metric.settlement.cursor, 1)
    ):
        until = inputs.get_deadline(metric, rows[0].decided_at)
        detail += f" That metric's first window and its grace end at {format_timestamp(until)}."
    return _build_wait(WaitReason.GUARDRAIL, detail, until, metric.name)


def _find_suspected_harm(inputs: StatusInputs) -> WaitingFor | None:
    experiment, leader = inputs.experiment, inputs.leader_index
    if (metric := find_suspected_guardrail(experiment, leader)) is None:
        return None
    detail = (
        f"{experiment.arm_names[leader]!r} leads, but its outcomes so far are worse than the "
        f"control's on the guardrail {metric.name!r}. It cannot win while that is so."
    )
    return _build_wait(WaitReason.GUARDRAIL, detail, None, metric.name)


def _find_last_guardrail_window(inputs: StatusInputs) -> WaitingFor | None:
    """Once enrolment has closed, the stop waits until every guardrail that blocks has settled."""
    experiment, seq = inputs.experiment, inputs.experiment.state.seq
    metrics = [
        metric
        for metric in inputs.list_blocking_guardrails()
        if not metric.settlement.is_complete(seq)
    ]
    if not metrics:
        return None
    metric = max(metrics, key=lambda metric: metric.window)
    deadline = inputs.get_deadline(metric, experiment.log.get_decision(seq).decided_at)
    detail = (
        f"Enrolment has ended, and the last window of the guardrail {metric.name!r} and its grace "
        f"end at {format_timestamp(deadline)}."
    )
    return _build_wait(WaitReason.GUARDRAIL, detail, deadline, metric.name)
