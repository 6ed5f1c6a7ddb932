"""Detect that the leading arms differ too little to justify waiting for a verdict."""

from dataclasses import dataclass

import numpy as np

from policies.core.arrays import Array
from policies.core.evidence import Evidence
from policies.core.statistics import ArmStatistics, SampleMoments
from policies.experiment.design import Design
from policies.inference.pairs import SkippedDecisions
from policies.reporting.diagnostics import find_min_stopping_tolerance
from policies.reporting.forecast import Forecast
from policies.reporting.gaps import compute_gap_bounds
from policies.rewards.family import RewardFamily
from policies.stopping.objective import ObjectiveRule

MIN_USEFUL_RELATIVE_LIFT = 0.075
"""As a fraction of the result of `_get_lift_scale`."""
MIN_SETTLED_OUTCOMES = 10_000
MIN_FORECAST_RATIO = 3
"""A tie is reported only if the median forecast is at least this multiple of the settled count."""
MIN_MEAN_Z_SCORE = 4
"""A mean within this many standard errors of 0 gives no scale for a relative lift."""


@dataclass(frozen=True)
class Tie:
    """Two leading arms whose difference is shown to be smaller than a useful lift."""

    leader_index: int
    runner_up_index: int
    useful_lift: float
    """The difference that is ruled out, in the user's units."""
    tolerance: float
    """The tolerance at which the evidence would give a verdict."""


def find_tie(
    design: Design,
    statistics: ArmStatistics,
    evidence: Evidence,
    active: Array,
    skipped_decisions: SkippedDecisions,
    forecast: Forecast | None,
) -> Tie | None:
    """Return the tie between the leading `active` arms, or None if there is none.

    It is also None if `forecast` is None or predicts a verdict soon. The useful lift is relative to
    the runner-up's mean in `statistics`. Under an objective other than best_arm, the control takes
    the role of the leader.

    Always-valid bounds from `evidence` and `skipped_decisions` must show that the leader has no
    useful lift over some arm, and that no arm has one over the leader. So if one arm has a useful
    lift over all others, the probability of ever finding a tie is about half the `delta` of
    `design`.
    """
    settled_count = evidence.parts["counts"].sum()
    if settled_count < MIN_SETTLED_OUTCOMES:
        return None
    if forecast is None or forecast.median < MIN_FORECAST_RATIO * settled_count:
        return None
    leader_index = design.control_index
    if not isinstance(design.stopping_rule, ObjectiveRule):
        leader_index = int(design.evaluate_stopping(evidence, active, skipped_decisions).winner)
    rival_indices = np.flatnonzero(active & (np.arange(design.arm_count) != leader_index))
    arm_indices = np.append(leader_index, rival_indices)
    bounds = compute_gap_bounds(design, evidence, skipped_decisions, arm_indices)
    low, high = bounds[:, 1:] * design.reward.scale
    runner_up_index = int(rival_indices[high.argmin()])
    moments = statistics.compute_moments(design.reward.default)
    lift_scale = _get_lift_scale(design.reward, moments, runner_up_index)
    useful_lift = MIN_USEFUL_RELATIVE_LIFT * lift_scale
    if max(high.min(), -low.min()) >= useful_lift:
        return None
    tolerance = find_min_stopping_tolerance(design, evidence, active, skipped_decisions)
    return None if tolerance is None else Tie(leader_index, runner_up_index, useful_lift, tolerance)


def _get_lift_scale(family: RewardFamily, moments: SampleMoments, arm_index: int) -> float:
    """Return the arm's absolute mean, or its distance to an end of the reward's range if less.

    Where rewards have both signs and the mean may be 0, the standard deviation replaces the mean.
    """
    low, high = family.value_range
    mean, count = moments.mean[arm_index], max(moments.count[arm_index], 1)
    deviation = np.sqrt(moments.sum_squared_deviations[arm_index] / count)
    may_be_zero = low < 0 < high and abs(mean) < MIN_MEAN_Z_SCORE * deviation / np.sqrt(count)
    return float(min(deviation if may_be_zero else abs(mean), mean - low, high - mean))
