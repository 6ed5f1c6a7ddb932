"""A trial's operating characteristics, and the threshold that bounds its type I error."""

import numpy as np
from pydantic import BaseModel, Field

from policies.core.arrays import Array
from policies.core.stopping_result import StopReason
from policies.experiment.design import Design
from policies.experiment.fallback import NO_ARM
from policies.simulation.driver import ProgressCallback, ignore_progress, run_in_groups
from policies.simulation.rollout.schedule import DailySchedule
from policies.simulation.scenario import Scenario
from policies.simulation.spread import Spread, compute_spread
from policies.simulation.trial_runner import TrialResults, TrialRunner

MAX_CELLS_PER_GROUP = 5_000_000
THRESHOLD_RESOLUTION = 1e6
"""A calibrated threshold is rounded up to a multiple of the reciprocal of this."""
MIN_THRESHOLD_STEPS = 500_001
"""The smallest such multiple above 0.5."""


class Characteristics(BaseModel):
    """A trial's operating characteristics: rates and means over all simulated runs."""

    runs: int
    false_superiority: float = Field(description="An arm no better than the control was declared.")
    false_superiority_standard_error: float
    power: float = Field(description="An arm better than the control was declared.")
    power_standard_error: float
    futility: float
    equivalence: float
    participants: Spread
    share_on_best_arm: float | None = Field(description="Null where all arms are equal.")
    failures: float | None = Field(description="Mean number of bad outcomes, if they are binary.")
    mean_outcome: float
    bias: list[float] = Field(description="Of each arm's observed difference from the control.")


def validate_trial_scenario(design: Design, scenario: Scenario) -> None:
    """Raise ValueError if the trial `design` cannot be simulated under `scenario`."""
    scenario.validate_for_experiment(design.reward, design.arm_count)
    if scenario.means is None:
        raise ValueError("draw_means cannot be simulated for a trial; expected fixed means")
    if len(set(scenario.delays or [0])) > 1:
        raise ValueError(f"delays is {scenario.delays}; a trial requires one delay for all arms")
    for field_name in scenario.model_dump(
        include=set(DailySchedule.model_fields), exclude_defaults=True
    ):
        raise ValueError(f"{field_name} cannot be simulated for a trial, which counts participants")
    if scenario.metrics:
        raise ValueError("metrics cannot be simulated for a trial, which has only its reward")
    if scenario.segments:
        raise ValueError("segments cannot be simulated for a trial: every arm is always eligible")


def run_trials(design: Design, scenario: Scenario, progress: ProgressCallback) -> TrialResults:
    """Simulate all runs of the trial `design` under `scenario`, and return the result of each.

    `progress` receives the completed fraction of the work.
    """
    assert design.trial_procedure is not None
    config, rng = design.trial_procedure.config, np.random.default_rng(scenario.seed)
    pending_count = min(scenario.lag, config.max_participants)
    # With a stopping rule, each pending outcome also holds the plan of its decision.
    pending_cells = pending_count * (design.arm_count if design.stopping_rule else 1)
    cells_per_run = pending_cells + design.arm_count * (len(config.strata) + 100)

    def run_group(run_indices: Array, group_progress: ProgressCallback) -> TrialResults:
        runner = TrialRunner(design, scenario, len(run_indices), rng)
        return runner.run_to_completion(group_progress)

    return run_in_groups(run_group, scenario.runs, cells_per_run, MAX_CELLS_PER_GROUP, progress)


def compute_characteristics(
    design: Design, scenario: Scenario, progress: ProgressCallback = ignore_progress
) -> Characteristics:
    """Simulate the trial `design` under `scenario`, and return the summary of all runs.

    `progress` receives the completed fraction of the work.
    """
    results = run_trials(design, scenario, progress)
    family, control_index = design.reward, design.control_index
    means = np.array(scenario.means, dtype=float)
    scores = family.sign * means
    has_winner = results.winner != NO_ARM
    is_winner_superior = scores[results.winner] > scores[control_index]
    false_superiority = compute_spread(has_winner & ~is_winner_superior)
    power = compute_spread(has_winner & is_winner_superior)

    participant_counts, is_best = results.enrolled_counts.sum(axis=-1), scores == scores.max()
    best_arm_shares = results.enrolled_counts @ is_best / participant_counts
    true_differences = (means - means[control_index]) * results.mean_drift_factor[:, None]
    observed_differences = results.observed_means - results.observed_means[:, [control_index]]
    estimation_errors = np.ma.masked_invalid(observed_differences - true_differences)
    outcome_sums = results.outcome_sum
    failure_counts = outcome_sums if family.sign < 0 else participant_counts - outcome_sums
    return Characteristics(
        runs=scenario.runs,
        false_superiority=false_superiority.mean,
        false_superiority_standard_error=false_superiority.standard_error,
        power=power.mean,
        power_standard_error=power.standard_error,
        futility=(results.reason == StopReason.FUTILITY).mean(),
        equivalence=(results.reason == StopReason.EQUIVALENCE).mean(),
        participants=compute_spread(participant_counts),
        share_on_best_arm=None if is_best.all() else best_arm_shares.mean(),
        failures=failure_counts.mean() if family.type == "bernoulli" else None,
        mean_outcome=(outcome_sums / participant_counts).mean(),
        bias=estimation_errors.mean(axis=0).filled(0).tolist(),
    )


def calibrate_threshold(
    design: Design, null_scenario: Scenario, alpha: float, progress: ProgressCallback
) -> float:
    """Return the superiority threshold that at most `alpha` of the runs of `null_scenario` exceed.

    The threshold of `design` must be 1. Until a run stops, it does not depend on the threshold, so
    its maximum superiority statistic shows for every threshold whether it would have stopped.
    `progress` receives the completed fraction of the work.
    """
    max_statistics = run_trials(design, null_scenario, progress).max_superiority_statistic
    quantile = float(np.quantile(max_statistics, 1 - alpha, method="higher"))
    step_count = float(np.ceil(quantile * THRESHOLD_RESOLUTION))
    return max(step_count, MIN_THRESHOLD_STEPS) / THRESHOLD_RESOLUTION
