"""Estimates of the difference between each pair of arms, from the stopping rule's sums.

Values are scores: scaled rewards, negated where the goal is to minimize.
"""

from dataclasses import dataclass

import numpy as np

from policies.core.arrays import EPSILON, Array
from policies.core.evidence import Evidence
from policies.experiment.design import Design
from policies.inference import e_values, pairs
from policies.stopping.chernoff import ChernoffRule


@dataclass(frozen=True)
class GapEstimates:
    """Matrices over the selected arms, for the row's score minus the column's."""

    estimate: Array
    standard_error: Array
    """The standard error that the stopping rule assumes."""
    noise_ratio: Array
    """The actual standard error divided by `standard_error`."""
    max_bet: Array
    """The rule's largest bet on the z-score `estimate / standard_error`."""
    is_reliable: Array
    """Whether the pair has enough outcomes for a normal approximation."""


def estimate_gaps(
    design: Design,
    evidence: Evidence,
    skipped_decisions: pairs.SkippedDecisions,
    arm_indices: Array,
) -> GapEstimates:
    """Return the gaps between the arms in `arm_indices`, estimated from `evidence`.

    The stopping rule of `design` must be betting or chernoff. Only betting uses
    `skipped_decisions`. If `evidence` has only the control's pairs, the control must be the first
    of `arm_indices`, and the matrices have only its row.
    """
    if isinstance(design.stopping_rule, ChernoffRule):
        return _estimate_from_moments(design.stopping_rule, evidence, arm_indices)
    pair_sums = _select_arm_pairs(design, evidence, skipped_decisions, arm_indices, arm_indices)
    weight = pair_sums.sums[..., pairs.W] + 1e-100
    sum_squares, sum_fourth_powers = pair_sums.sums[..., pairs.S2], pair_sums.sums[..., pairs.S4]
    if design.reward.is_bounded:
        is_reliable = sum_squares**2 > e_values.MIN_EFFECTIVE_SAMPLE_SIZE * sum_fourth_powers
    else:
        is_reliable = e_values.is_approximately_normal(pair_sums, evidence.reported_counts.sum())
    deviation = np.sqrt(np.maximum(sum_squares, 1e-60))
    return GapEstimates(
        estimate=pair_sums.sums[..., pairs.S1] / weight,
        standard_error=deviation / weight,
        noise_ratio=np.ones_like(weight),
        max_bet=e_values.BET_FRACTIONS.max() * deviation,
        is_reliable=is_reliable,
    )


def compute_gap_bounds(
    design: Design,
    evidence: Evidence,
    skipped_decisions: pairs.SkippedDecisions,
    arm_indices: Array,
) -> Array:
    """Return (2, arms): always-valid bounds on the score of `arm_indices[0]` minus each arm's.

    The bounds are from `evidence`, at the delta of the stopping rule of `design`. The chernoff rule
    ignores `skipped_decisions`.
    """
    rule = design.stopping_rule
    assert rule is not None
    if isinstance(rule, ChernoffRule):
        gaps = _estimate_from_moments(rule, evidence, arm_indices)
        threshold = rule.compute_threshold(evidence.reported_counts.sum())
        radius = gaps.standard_error[0] * np.sqrt(2 * threshold)
        return np.array((gaps.estimate[0] - radius, gaps.estimate[0] + radius))
    pair_sums = _select_arm_pairs(design, evidence, skipped_decisions, arm_indices[:1], arm_indices)
    pair_sums.sums[..., pairs.W] += 1e-100
    return np.concatenate(e_values.compute_two_sided_bounds(pair_sums, rule.delta))


def select_pairs(pair_sums: pairs.PairSums, index: Array | tuple[Array, ...]) -> pairs.PairSums:
    """Return a copy of the pairs in `pair_sums` that the mask or index arrays `index` select."""
    skipped_counts = None if pair_sums.skipped_counts is None else pair_sums.skipped_counts[index]
    return pairs.PairSums(pair_sums.sums[index], skipped_counts)


def _select_arm_pairs(
    design: Design,
    evidence: Evidence,
    skipped_decisions: pairs.SkippedDecisions,
    row_indices: Array,
    column_indices: Array,
) -> pairs.PairSums:
    """Return a matrix of pairs. Without the "pairs" part, it has only the control's row."""
    if "pairs" in evidence.parts:
        all_pairs = pairs.compute_all_pair_sums(evidence, skipped_decisions, design.paired_arms)
        rows, columns = map(design.paired_arms.find_rows, (row_indices, column_indices))
        return select_pairs(all_pairs, np.ix_(rows, columns))
    control_pairs = pairs.compute_control_pair_sums(evidence, row_indices[0], skipped_decisions)
    return select_pairs(control_pairs.swap_arms(), column_indices[None])


def _estimate_from_moments(
    rule: ChernoffRule, evidence: Evidence, arm_indices: Array
) -> GapEstimates:
    moments = evidence.moments
    count, score = moments.count[arm_indices], rule.family.sign * moments.mean[arm_indices]
    squared_deviations = moments.sum_squared_deviations[arm_indices]
    pair_count = np.add.outer(count, count) + EPSILON
    pooled_score = np.add.outer(count * score, count * score) / pair_count
    pooled_score = rule.score_family.clip_to_interior(pooled_score)
    variance = rule.dispersion * rule.score_family.compute_variance(pooled_score)
    observed_variance = np.add.outer(squared_deviations, squared_deviations) / pair_count
    inverse_count = 1 / np.maximum(count, 1)
    # For a rate, count × variance approximates the number of outcomes of the rarer kind.
    sample_size = np.minimum.outer(count, count) * (4 * variance if rule.family.is_bounded else 1)
    return GapEstimates(
        estimate=np.subtract.outer(score, score),
        standard_error=np.sqrt(variance * np.add.outer(inverse_count, inverse_count)),
        noise_ratio=np.sqrt(observed_variance / variance),
        max_bet=np.full_like(variance, np.inf),
        is_reliable=sample_size > e_values.MIN_EFFECTIVE_SAMPLE_SIZE,
    )
