"""The view of a clinical trial, which hides arms and results from blinded callers."""

import msgspec

from policies.core.arrays import normalize_weights
from policies.reporting.forecast import Forecast
from policies.trial.block_allocation import is_allocated_in_block
from service.common.timestamps import to_datetime
from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.domain.state import ExperimentState
from service.queries import metric_warnings, warnings
from service.queries.records import describe_outcome
from service.queries.status import build_progress
from service.queries.view import ExperimentView, StatusInputs, WarningDetails
from service.schemas.enums import ArmState, ExperimentStatus, WarningCode
from service.schemas.records import Assignment
from service.schemas.responses import Progress, StatusDocument, TrialStatus
from service.trials.analyses import FINAL_DIFFERS_TEXT, contradicts_result
from service.trials.participants import disclose_allocation
from service.trials.state import count_pending_outcomes, get_procedure, get_trial_state


class TrialView(ExperimentView):
    """`shows_results` is true only for the unblinded role. See `ExperimentView` for the methods."""

    is_feature_flag = False

    def __init__(self, *, shows_results: bool) -> None:
        self.shows_results = shows_results

    def count_pending(self, state: ExperimentState) -> int:
        """Count the outcomes in `state` that are neither reported nor marked missing."""
        return count_pending_outcomes(state)

    def find_hold(self, experiment: Experiment) -> None:
        """A trial's looks are never withheld."""

    def get_allocation(self, experiment: Experiment) -> list[float]:
        """During the burn-in, return the block ratio: the position in a block is never revealed."""
        state, procedure = experiment.state, get_procedure(experiment)
        is_active = experiment.get_arm_mask(ArmState.ACTIVE)
        if state.status is not ExperimentStatus.RUNNING:
            return [0.0] * len(is_active)
        if is_allocated_in_block(procedure, state.seq):
            return list(normalize_weights(procedure.block_ratio * is_active))
        inputs = experiment.design.build_policy_inputs(experiment.get_arm_statistics(), is_active)
        return get_trial_state(state).allocation or list(procedure.compute_allocation(inputs, 0))

    def estimate_progress(self, inputs: StatusInputs) -> Progress:
        """Measure the known outcomes of the trial of `inputs` against `max_participants`."""
        state = inputs.experiment.state
        max_participants = get_procedure(inputs.experiment).config.max_participants
        known_count = state.seq - count_pending_outcomes(state)
        evidence_fraction = inputs.report.progress_fraction if inputs.report else 0.0
        fraction = max(evidence_fraction, known_count / max_participants)
        return build_progress(fraction, Forecast.from_count(max_participants - known_count))

    def describe_warnings(self, inputs: StatusInputs) -> WarningDetails:
        """Return the warnings for the trial of `inputs`.

        A blinded caller gets only those that reveal nothing about arms or results.
        """
        experiment = inputs.experiment
        details = {
            # Outcomes can take months, so pending ones never count as a sign of no rewards.
            WarningCode.NO_REWARDS: metric_warnings.describe_no_rewards(
                experiment.reward, includes_pending=False
            ),
            WarningCode.UNMATCHED_REWARDS: warnings.describe_unmatched_rewards(experiment),
            WarningCode.LATE_REWARDS: _describe_overdue_outcomes(experiment.state)
            or metric_warnings.describe_late_rewards(experiment.reward),
        }
        if self.shows_results:
            details |= {
                WarningCode.RESULT_UNSUPPORTED: _describe_unsupported_result(experiment.state),
                WarningCode.FINAL_DIFFERS: _describe_differing_final_analysis(experiment.state),
                WarningCode.SAMPLE_RATIO: warnings.describe_sample_ratio(experiment),
                WarningCode.REPORTING_RATES: metric_warnings.describe_reporting_rates(
                    experiment, experiment.reward
                ),
            }
        return details

    def complete_status(self, experiment: Experiment, status: StatusDocument) -> None:
        """Set `status.trial`, with the analyses only if `shows_results`."""
        procedure, trial = get_procedure(experiment), get_trial_state(experiment.state)
        remaining_looks = procedure.look_outcome_counts[trial.completed_look_count :]
        next_look = next(iter(remaining_looks), procedure.config.max_participants)
        status.trial = TrialStatus(
            commitment=trial.commitment,
            records=trial.record_count,
            head=trial.head,
            missing=trial.missing_count,
            next_look=None if experiment.state.result else next_look,
            finished=trial.final_analysis is not None,
            looks=msgspec.to_builtins(trial.interim_analyses) if self.shows_results else None,
            final=msgspec.to_builtins(trial.final_analysis) if self.shows_results else None,
        )

    def describe_assignment(self, experiment: Experiment, decision: Decision) -> Assignment:
        """Describe `decision` without the value of its outcome.

        With open labels, values would reveal the interim results.
        """
        return Assignment(
            **disclose_allocation(experiment, decision),
            decided_at=to_datetime(decision.decided_at),
            outcome=describe_outcome(experiment, decision)[0],
        )


def _describe_overdue_outcomes(state: ExperimentState) -> str | None:
    overdue_count = state.traffic.overdue_count
    reported_count = state.traffic.late_count + state.statistics.reward_count
    if overdue_count < max(5, 0.01 * reported_count):
        return None
    return (
        f"{overdue_count} of {reported_count} outcomes happened within their window, but were "
        "reported after they had been marked missing. Enter them as corrections."
    )


def _describe_unsupported_result(state: ExperimentState) -> str | None:
    if not state.stopping.is_unsupported:
        return None
    return f"{warnings.UNSUPPORTED_RESULT_TEXT} Report it together with the final analysis."


def _describe_differing_final_analysis(state: ExperimentState) -> str | None:
    final_analysis = get_trial_state(state).final_analysis
    if final_analysis and state.result and contradicts_result(final_analysis, state.result):
        return FINAL_DIFFERS_TEXT
    return None
