"""An experiment's current estimates: means, probabilities, lifts and remaining samples."""

from dataclasses import dataclass

import numpy as np

from policies.core.arrays import Array, normalize_weights
from policies.core.evidence import Evidence
from policies.core.statistics import ArmStatistics
from policies.experiment.design import Design
from policies.inference import pairs
from policies.reporting.estimates import adjust_means, estimate_probability_best
from policies.reporting.forecast import Forecast, forecast_samples
from policies.reporting.interim import estimate_interim_lifts
from policies.reporting.lifts import estimate_lifts
from policies.stopping.objective import ObjectiveRule


@dataclass(frozen=True)
class ExperimentReport:
    """The statistics in one experiment's status. Each array has one entry per arm."""

    mean: Array
    """The raw mean; NaN for an arm with no outcome."""
    adjusted_mean: Array
    """The mean with a time-varying base rate removed; NaN for an arm with no outcome."""
    probability_best: Array
    lift: Array
    """(arms, 3): the result of `estimate_lifts`."""
    evidence_against: Array
    """Progress towards the arm's elimination, from 0 to 1; NaN if no stopping rule evaluates it.
    Under an objective other than best_arm, the control's is the progress towards another's win."""
    progress_fraction: float
    """The settled outcomes, as a fraction of the forecast total; 0 if there is no forecast."""
    remaining_samples: Forecast | None
    leader_index: int | None
    """The arm of the nearest verdict, which is the control for one without a winner; None if no
    rule evaluates the arms."""


def build_report(
    design: Design,
    statistics: ArmStatistics,
    evidence: Evidence,
    active: Array,
    skipped_decisions: pairs.SkippedDecisions = (),
    *,
    paused: Array | None = None,
    allocation: Array | None = None,
    is_provisional: bool = False,
) -> ExperimentReport:
    """Compute the report of one experiment. With `is_provisional` evidence, it has no lifts.

    Under `design`, the means and probabilities are from `statistics`; the lifts and the stopping
    progress are from `evidence` and `skipped_decisions`. `paused` marks the `active` arms that get
    no traffic. `allocation` is the current plan's probabilities, which are computed if omitted.
    """
    moments = statistics.compute_moments(design.reward.default)
    forecast, evidence_against = None, np.full(design.arm_count, np.nan)
    leader_index = None
    if design.has_sequential_stopping:
        result = design.evaluate_stopping(evidence, active, skipped_decisions)
        leader_index = int(result.winner)
        progress = (1 - result.evidence_deficit / result.threshold).clip(0, 1)
        if not isinstance(design.stopping_rule, ObjectiveRule):
            progress[leader_index] = 0
        evidence_against = np.where(active, progress, 1)
        is_served = active if paused is None else active & ~paused
        if is_served.any():
            shares = _predict_shares(design, statistics, is_served, allocation)
            forecast = forecast_samples(
                design, evidence, skipped_decisions, result, statistics, shares
            )
    lifts = np.full((design.arm_count, 3), np.nan)
    # If every outcome is a default, rewards may not be arriving. A trial reports at its looks.
    if statistics.reward_counts.any() and not (design.trial_procedure or is_provisional):
        lifts = estimate_lifts(design, evidence, skipped_decisions)
    differences = lifts[:, 0].copy()
    if np.isnan(differences).all() and statistics.pending_counts.any():
        differences = estimate_interim_lifts(design, statistics)[0][:, 0]
    if not np.isnan(differences).all():
        differences[design.control_index] = 0
    # Eliminated arms are included, so that stopping does not set `probability_best` to 1.
    inputs = design.build_policy_inputs(statistics, ~design.is_retired, adjusts_baseline=True)
    settled_count = float(evidence.parts["counts"].sum())
    return ExperimentReport(
        mean=np.where(moments.count > 0, moments.mean, np.nan),
        adjusted_mean=adjust_means(design.reward, moments, inputs.moments, differences),
        probability_best=estimate_probability_best(design, statistics, inputs),
        lift=lifts,
        evidence_against=np.where(design.is_retired, np.nan, evidence_against),
        progress_fraction=settled_count / (settled_count + forecast.median) if forecast else 0.0,
        remaining_samples=forecast,
        leader_index=leader_index,
    )


def _predict_shares(
    design: Design, statistics: ArmStatistics, is_served: Array, allocation: Array | None
) -> Array:
    """Return each arm's expected share of future decisions."""
    if design.policy.selects_single_arm(design.reward, design.arm_count):
        # One plan of such a policy does not show its long-run shares; its past decisions do.
        return normalize_weights((statistics.decision_counts + 1) * is_served)
    if allocation is None:
        return design.compute_plan(statistics, is_served).probabilities
    return allocation
