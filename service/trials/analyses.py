"""Run a trial's interim and final analyses."""

from policies.core.stopping_result import StopReason
from policies.trial.procedure import Z_95, InterimAnalysis
from service.domain.experiment import Experiment
from service.domain.state import StoredResult
from service.domain.trial_state import DifferenceInterval, StoredAnalysis, StoredArmAnalysis
from service.engine.settlement import settle_decisions
from service.engine.stopping.results import record_result
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import ArmState, AuditAction, ExperimentStatus, Finding, ResultReason
from service.trials.state import count_pending_outcomes, get_procedure, get_trial_state

FINAL_DIFFERS_TEXT = (
    "With all outcomes known, the final analysis does not give the finding that stopped the trial. "
    "The error rate applies to the finding at the stop. Report both."
)


def run_due_analyses(work: UnitOfWork, experiment: Experiment) -> None:
    """Run the look and the final analysis that the known outcomes make due, if any."""
    state, procedure = experiment.state, get_procedure(experiment)
    trial = get_trial_state(state)
    outcome_count = state.statistics.reward_count + trial.missing_count
    is_enrolling = state.status in (ExperimentStatus.RUNNING, ExperimentStatus.PAUSED)
    is_complete = not is_enrolling and not count_pending_outcomes(state)
    remaining_looks = procedure.look_outcome_counts[trial.completed_look_count :]
    due_look_count = sum(look_count <= outcome_count for look_count in remaining_looks)
    detail = {"outcomes": outcome_count}

    if not state.result and (due_look_count or is_complete):
        trial.completed_look_count += due_look_count
        look = _analyse_outcomes(work, experiment)
        analysis = _build_stored_analysis(experiment, look, outcome_count)
        trial.interim_analyses.append(analysis)
        work.append_audit_entry(experiment, AuditAction.LOOK, detail, confidential=analysis)
        if analysis.finding or is_complete:
            record_result(work, experiment, _get_result_reason(analysis), analysis.winner)
            is_complete = not count_pending_outcomes(state)
        else:
            state.arms = [
                ArmState.ACTIVE if is_active else ArmState.ELIMINATED for is_active in look.active
            ]
            statistics = experiment.get_arm_statistics()
            inputs = experiment.design.build_policy_inputs(statistics, look.active)
            trial.allocation = procedure.compute_allocation(inputs, outcome_count).tolist()
    if is_complete:
        look = _analyse_outcomes(work, experiment)
        final = trial.final_analysis = _build_stored_analysis(experiment, look, outcome_count)
        work.append_audit_entry(experiment, AuditAction.FINAL_ANALYSIS, detail, confidential=final)


def is_result_reproduced(work: UnitOfWork, experiment: Experiment) -> bool:
    """Whether an analysis of the outcomes known now gives the stored result, if there is one."""
    result = experiment.state.result
    if result is None or result.reason is ResultReason.MANUAL:
        return True
    look = _analyse_outcomes(work, experiment)
    return not contradicts_result(_build_stored_analysis(experiment, look, 0), result)


def contradicts_result(analysis: StoredAnalysis, result: StoredResult) -> bool:
    """Whether `analysis` has another finding or winner than `result`. A manual stop has neither."""
    is_same = (_get_result_reason(analysis), analysis.winner) == (result.reason, result.winner)
    return result.reason is not ResultReason.MANUAL and not is_same


def _get_result_reason(analysis: StoredAnalysis) -> ResultReason:
    return ResultReason(analysis.finding or ResultReason.MAX_SAMPLES)


def _analyse_outcomes(work: UnitOfWork, experiment: Experiment) -> InterimAnalysis:
    design, settlement, previous_cursor = experiment.design, experiment.state.settlement, None
    # A stopping rule reads the evidence, so all that can settle must settle first.
    while design.stopping_rule and previous_cursor != settlement.cursor:
        previous_cursor = settlement.cursor
        settle_decisions(work, experiment)
    evidence = experiment.statistics.evidence.get_scope()
    is_active = experiment.get_arm_mask(ArmState.ACTIVE)
    return design.run_interim_analysis(experiment.get_arm_statistics(), evidence, is_active)


def _build_stored_analysis(
    experiment: Experiment, look: InterimAnalysis, outcome_count: int
) -> StoredAnalysis:
    counts, arms = experiment.state.statistics.counts, []
    for arm, name in enumerate(experiment.arm_names):
        reward_count, is_control = counts.rewards[arm], arm == experiment.design.control_index
        estimate = float(look.mean_difference[arm])
        half_width = Z_95 * float(look.difference_deviation[arm])
        interval = DifferenceInterval(estimate, estimate - half_width, estimate + half_width)
        arms.append(
            StoredArmAnalysis(
                name=name,
                is_active=bool(look.active[arm]),
                outcome_count=reward_count,
                mean=counts.reward_sums[arm] / reward_count if reward_count else None,
                probability_better=None if is_control else float(look.probability_better[arm]),
                difference=None if is_control else interval,
            )
        )
    reason = StopReason(int(look.reason))
    winner = experiment.arm_names[int(look.winner)] if reason is StopReason.SUPERIORITY else None
    finding = Finding(reason.wire_name) if reason else None
    return StoredAnalysis(outcome_count, finding, winner, arms)
