"""After the stop, go on comparing the served arm with the control on a share of new units.

Those units are enrolled as any others are. Only their evidence has a scope of its own, which the
choice of the winner did not read, so its lift has no selection bias.
"""

from collections.abc import Iterable

from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.domain.rollout.state import HoldbackState
from service.domain.state import CurrentPlan
from service.engine.planning import store_plan
from service.engine.rollout.traffic import release_traffic
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import AuditAction, ExperimentStatus


def update_serving(work: UnitOfWork, experiment: Experiment) -> None:
    """Bring the holdback and the layer in line with what `experiment` serves, if it has stopped."""
    state = experiment.state
    if state.result is None:
        return
    arm, holdback = _select_holdback_arm(experiment), state.rollout.holdback
    if holdback and holdback.arm != arm:
        end_holdback(work, experiment)
    if arm is not None and not (holdback and holdback.is_active):
        state.rollout.holdback = HoldbackState(arm)
        experiment.statistics.evidence.start_holdback_scope(state.seq)
        experiment.invalidate_plans()
        detail = {"arm": experiment.arm_names[arm], "after_decision": state.seq}
        work.append_audit_entry(experiment, AuditAction.HOLDBACK_STARTED, detail)
    release_traffic(work, experiment)


def end_holdback(work: UnitOfWork, experiment: Experiment) -> None:
    """End the holdback of `experiment`, if it is active, and freeze its evidence."""
    state, holdback = experiment.state, experiment.state.rollout.holdback
    if holdback and holdback.is_active:
        holdback.is_active = False
        state.settlement.holdback_through_seq = state.settlement.cursor
        detail = {
            "arm": experiment.arm_names[holdback.arm],
            "decisions": holdback.decision_count,
            "through_decision": state.seq,
            "settled_through_decision": state.settlement.cursor,
        }
        work.append_audit_entry(experiment, AuditAction.HOLDBACK_ENDED, detail)


def select_holdback_plan(
    work: UnitOfWork, experiment: Experiment, unit: str | None, eligible_arms: frozenset[int] | None
) -> CurrentPlan | None:
    """Count `unit`, which has no decision, into the holdback, and return the plan to draw from.

    Returns None if it is outside the share, or if `eligible_arms` lacks one of the two arms.
    """
    state, holdback, design = experiment.state, experiment.state.rollout.holdback, experiment.design
    if holdback is None or not holdback.is_active:
        return None
    if eligible_arms is not None and not {holdback.arm, design.control_index} <= eligible_arms:
        return None
    if not experiment.admission.is_in_holdback(unit and work.names_by_unit.get(unit, (unit,))[0]):
        return None
    holdback.decision_count += 1
    if state.allocation.plan is None or not state.is_plan_valid(state.allocation.plan):
        experiment.statistics.flush_updates()
        plan = design.build_holdback_plan(experiment.get_arm_statistics(), holdback.arm)
        state.allocation.plan = store_plan(work, experiment, plan)
    return state.allocation.plan


def discount_void_decisions(experiment: Experiment, repaired: Iterable[Decision]) -> None:
    """Subtract the decisions in `repaired` that have just become void from the holdback's count."""
    if holdback := experiment.state.rollout.holdback:
        after_seq = experiment.state.settlement.holdback_after_seq
        holdback.decision_count -= sum(row.is_void and row.seq > after_seq for row in repaired)


def _select_holdback_arm(experiment: Experiment) -> int | None:
    arm, control = experiment.serving.shipped_arm, experiment.design.control_index
    is_stopped = experiment.state.status is ExperimentStatus.STOPPED
    if arm is None or arm == control or not (is_stopped and experiment.config.holdback):
        return None
    return (
        arm
        if experiment.serving.can_serve_arm(arm) and experiment.serving.can_serve_arm(control)
        else None
    )
