"""Forecast how many more outcomes a verdict needs.

The forecast consists of quantiles over the paths that `exit_times` simulates.
benchmarks/statistics/status_calibration.py measures its coverage.
"""

from dataclasses import dataclass

import numpy as np

from policies.allocation.explore_then_commit import ExploreThenCommit
from policies.core.arrays import EPSILON, Array
from policies.core.evidence import Evidence
from policies.core.statistics import ArmStatistics, SampleMoments
from policies.core.stopping_result import StoppingResult
from policies.experiment.design import Design
from policies.inference.pairs import SkippedDecisions
from policies.reporting.exit_times import (
    PATH_COUNT,
    TIME_GRID,
    simulate_exit_times,
    simulate_objective_exit_times,
)
from policies.reporting.gaps import GapEstimates, estimate_gaps
from policies.stopping.best_arm import BestArmRule
from policies.stopping.chernoff import ChernoffRule
from policies.stopping.commit import CommitRule
from policies.stopping.objective import ChallengerEvidence, ObjectiveRule
from policies.stopping.rule import StoppingRule

QUANTILES = (0.12, 0.5, 0.85)
QUANTILES_WITH_TOLERANCE = (0.15, 0.6, 0.95)
"""Both are set by simulation to cover about 80%. Without a tolerance, the deciles cover more, since
the posterior has mass at gaps near 0 that take very long. With one, they miss true ties."""
MAX_SIMULATED_ARMS = 8
MAX_FORECAST = 1e15

MIXTURE_COST_NATS = 1.7
"""A pair's log wealth is this far below z²/2, because the best bet has a small mixture weight."""
MIN_OVERLAP = 0.4
"""A pair with less than this fraction of the information that its allocation predicts is assumed
to be separated by `eligible`."""


@dataclass(frozen=True)
class Forecast:
    """Further outcomes. `low` to `high` contains the true number in about 80% of experiments."""

    low: int
    median: int
    high: int

    @classmethod
    def from_count(cls, count: int) -> "Forecast":
        """Return a forecast of exactly `count` outcomes."""
        return cls(count, count, count)

    def cap_at(self, limit: int) -> "Forecast":
        """Return this forecast with no value above `limit`."""
        return Forecast(min(self.low, limit), min(self.median, limit), min(self.high, limit))


def forecast_samples(
    design: Design,
    evidence: Evidence,
    skipped_decisions: SkippedDecisions,
    result: StoppingResult,
    statistics: ArmStatistics,
    allocation: Array,
) -> Forecast | None:
    """Return the forecast, or None if data are insufficient or `allocation` allows no verdict.

    `result` is the evaluation of `evidence` and `skipped_decisions` by the stopping rule of
    `design`. `statistics` covers every outcome, settled or not, and gives each arm's variance.
    """
    policy, rule = design.policy, design.stopping_rule
    assert rule is not None
    if not evidence.reported_counts.any():
        return None
    if isinstance(policy, ExploreThenCommit) and policy.pulls:
        remaining_pulls = np.maximum(policy.pulls - evidence.reported_counts, 0).sum()
        return Forecast.from_count(max(1, int(remaining_pulls)))
    moments = design.reward.scale_moments(statistics.compute_moments(design.reward.default))
    if isinstance(rule, CommitRule) or not moments.sum_squared_deviations.any():
        return None
    if not (policy.stops_by_default or policy.min_share):
        return None  # The rivals' shares tend to 0, so the current ones are not predictive.
    reference_index = (
        design.control_index if isinstance(rule, ObjectiveRule) else int(result.winner)
    )
    arm_indices = _rank_undecided_arms(result, reference_index)
    if len(arm_indices) == 1 or result.reason:
        return Forecast.from_count(1)
    if not allocation[arm_indices].all():
        return None
    unsimulated_share = allocation[arm_indices[MAX_SIMULATED_ARMS:]].sum()
    arm_indices = arm_indices[:MAX_SIMULATED_ARMS]
    gaps = estimate_gaps(design, evidence, skipped_decisions, arm_indices)
    if not gaps.is_reliable[0, 1:].all():
        return None

    shares = allocation[arm_indices]
    growth_rate = _estimate_growth_rates(design, evidence, moments, gaps, arm_indices, shares)
    time_unit = 1 / growth_rate[0, 1:].min()
    if time_unit > MAX_FORECAST:
        return None
    further_counts = time_unit * TIME_GRID
    growth = growth_rate[..., None] * further_counts
    tolerance = np.asarray(rule.estimate_tolerance(statistics)).item()
    if isinstance(rule, ObjectiveRule):
        tests = rule.evaluate_challengers(evidence, skipped_decisions)
        exit_times = _simulate_objective(rule, tests, gaps, arm_indices, growth[:1], tolerance)
    else:
        if rule.needs_control:
            # At a verdict, the bound on the control's mean is about one tolerance below that mean.
            tolerance /= 1 + rule.relative_tolerance
        future_counts = evidence.reported_counts.sum() + further_counts
        thresholds = _project_thresholds(
            rule, result, gaps, arm_indices, growth, future_counts, tolerance
        )
        exit_times = simulate_exit_times(gaps, growth, thresholds, tolerance)
    # An arm takes its share of the traffic only until it is eliminated.
    durations = shares @ exit_times + unsimulated_share * exit_times.min(axis=0)
    if rule.needs_control:
        is_control = arm_indices == design.control_index
        end_times = exit_times.max(axis=0)
        durations += allocation[design.control_index] * (end_times - is_control @ exit_times)
    quantiles = QUANTILES_WITH_TOLERANCE if rule.has_tolerance else QUANTILES
    counts = np.sort(durations)[(np.array(quantiles) * PATH_COUNT).astype(int)] * time_unit
    return Forecast(*(max(1, round(min(count, MAX_FORECAST))) for count in counts))


def _rank_undecided_arms(result: StoppingResult, reference_index: int) -> Array:
    """Return `reference_index`, then the other remaining arms' by descending evidence deficit."""
    rival_indices = np.flatnonzero(result.active & (result.evidence_deficit > 0))
    rival_indices = rival_indices[rival_indices != reference_index]
    order = np.argsort(-result.evidence_deficit[rival_indices], kind="stable")
    return np.append(reference_index, rival_indices[order])


def _estimate_growth_rates(
    design: Design,
    evidence: Evidence,
    moments: SampleMoments,
    gaps: GapEstimates,
    arm_indices: Array,
    shares: Array,
) -> Array:
    """Return (arms, arms): the fraction by which one more outcome increases pairs' information."""
    settled_counts = evidence.reported_counts + evidence.missing_counts
    count = np.maximum(settled_counts[arm_indices], 1)
    pair_count, pair_share = np.add.outer(count, count), np.add.outer(shares, shares)
    # Information is in outcomes: n_a·n_b / (n_a + n_b) for arms that share all their requests.
    information = np.outer(count, count) / pair_count
    predicted_rate = np.outer(shares, shares) / pair_share
    if isinstance(design.stopping_rule, ChernoffRule):
        return np.asarray(predicted_rate / information)
    variance = (moments.sum_squared_deviations / (moments.count + EPSILON))[arm_indices]
    mean_variance = variance / count
    efficiency = np.add.outer(mean_variance, mean_variance) / gaps.standard_error**2
    information *= efficiency.clip(1e-9, 1)
    if design.has_amended_arms:
        # An added arm was absent from earlier decisions, which does not predict later ones.
        return np.asarray(predicted_rate / information)
    observed_rate = information / pair_count * pair_share
    if (observed_rate[0, 1:] < MIN_OVERLAP * predicted_rate[0, 1:]).any():
        return np.full(predicted_rate.shape, 1 / settled_counts.sum())
    return np.asarray(np.minimum(predicted_rate, observed_rate) / information)


def _project_thresholds(
    rule: StoppingRule,
    result: StoppingResult,
    gaps: GapEstimates,
    arm_indices: Array,
    growth: Array,
    future_counts: Array,
    tolerance: float,
) -> Array:
    """Return (arms, arms, times): the log likelihood ratio at which a row eliminates a column.

    `future_counts` is the total number of reported outcomes at each time. `tolerance` is scaled.
    """
    deficit = result.evidence_deficit[arm_indices]
    leader_thresholds = _compute_current_thresholds(gaps, gaps.estimate[0] + tolerance, deficit)
    thresholds = np.tile(leader_thresholds, (len(arm_indices), 1))
    # The leader has no evidence deficit, so each pair's threshold applies in both directions.
    thresholds[:, 0] = thresholds[0]
    if isinstance(rule, ChernoffRule):
        increase = rule.compute_threshold(future_counts) - result.threshold
        return np.asarray(thresholds[..., None] + increase)
    assert isinstance(rule, BestArmRule)
    # The bets on rivals get no tolerance, so they do not help to end a tie.
    total_weight = rule.pair_weights.max() + (0 if rule.has_tolerance else rule.rival_weight)
    asymptote = result.threshold + MIXTURE_COST_NATS - np.log(total_weight)
    return np.asarray(asymptote + (thresholds[..., None] - asymptote) / (1 + growth))


def _simulate_objective(
    rule: ObjectiveRule,
    tests: ChallengerEvidence,
    gaps: GapEstimates,
    arm_indices: Array,
    growth: Array,
    tolerance: float,
) -> Array:
    """Return the exit times of `arm_indices`. Each array's rows are the elimination and the win."""
    margins = tolerance * np.array([rule.elimination_bound, -rule.win_bound])
    distances = np.outer([1, -1], gaps.estimate[0]) + margins[:, None]
    deficits = np.array([tests.elimination_deficit, tests.win_deficit])[:, arm_indices]
    current = _compute_current_thresholds(gaps, distances, deficits)[..., None]
    asymptote = (
        np.log([rule.elimination_wealth, rule.win_wealth])[:, None, None] + MIXTURE_COST_NATS
    )
    thresholds = asymptote + (current - asymptote) / (1 + growth)
    return simulate_objective_exit_times(gaps, growth, thresholds, margins)


def _compute_current_thresholds(gaps: GapEstimates, distance: Array, deficit: Array) -> Array:
    """Return the log likelihood ratio of a gap at `distance` from the null, plus `deficit`."""
    z_score = distance / gaps.standard_error[0]
    bet = z_score.clip(0, gaps.max_bet[0])
    return np.asarray(bet * (z_score - bet / 2) + deficit)
