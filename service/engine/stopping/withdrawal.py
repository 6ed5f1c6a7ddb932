"""Withdraw a result that overdue rewards or a guardrail have overturned."""

from math import inf

from service.domain.experiment import Experiment
from service.engine.rollout.durations import schedule_timer
from service.engine.rollout.holdback import end_holdback
from service.engine.rollout.traffic import reclaim_traffic, release_traffic
from service.engine.stopping.evaluation import (
    NO_EVIDENCE_DELTA,
    compute_achieved_delta,
    compute_verdict,
    get_verdict_arm,
)
from service.engine.stopping.holds import find_violated_assumption
from service.engine.stopping.results import can_win, reevaluate_stopping
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import AuditAction, ExperimentStatus, ResultReason


def resume_if_overturned(work: UnitOfWork, experiment: Experiment) -> None:
    """Resume `experiment` if its automatic result is overturned and no admin has acted on it.

    A result that its holdback has contradicted is left to an admin.
    """
    state, stopping = experiment.state, experiment.state.stopping
    if state.status is not ExperimentStatus.STOPPED or stopping.served_arm is not None:
        return
    if (
        stopping.status_before_stop is None
        or stopping.is_contradicted
        or not _is_overturned(experiment)
    ):
        return
    if not reclaim_traffic(work, experiment):
        stopping.status_before_stop = None
        release_traffic(work, experiment)
        return
    experiment.statistics.evidence.unfreeze_verdict_scope()
    state.status, stopping.status_before_stop = stopping.status_before_stop, None
    stopping.withdrawn_result, stopping.result = stopping.result, None
    stopping.is_unsupported = False
    end_holdback(work, experiment)
    state.rollout.holdback = state.rollout.span_end_at_stop = None
    if state.seq >= (experiment.design.max_samples or inf):  # A holdback can pass the limit.
        state.status = ExperimentStatus.CLOSED
    if state.rollout.started_at is not None or state.status is ExperimentStatus.CLOSED:
        schedule_timer(experiment, state.clock)
    detail = {"result": stopping.withdrawn_result}
    work.append_audit_entry(experiment, AuditAction.RESULT_WITHDRAWN, detail)
    experiment.invalidate_plans()
    reevaluate_stopping(work, experiment)


def _is_overturned(experiment: Experiment) -> bool:
    state = experiment.state
    if state.result and state.result.reason is ResultReason.GUARDRAIL:
        return state.stopping.is_unsupported
    if get_verdict_arm(experiment) is None:
        verdict = compute_verdict(experiment, ~experiment.design.is_retired)
        is_eligible = can_win(experiment, int(verdict.winner))
        return bool(verdict.reason) and is_eligible and not find_violated_assumption(experiment)
    # A verdict comes at the first crossing of the threshold, so one reward can take it just below.
    return state.stopping.is_unsupported and (
        state.reporting.provisional_through is not None
        or compute_achieved_delta(experiment) >= NO_EVIDENCE_DELTA
    )
