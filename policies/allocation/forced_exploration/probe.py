"""Serve the other arms while it is plausible that only the leader's mean has dropped.

While only the leader is served, a drop in its mean is indistinguishable from one in the base rate.
"""

import numpy as np
from scipy.special import expit

from policies.core.arrays import EPSILON, Array, get_argmax_mask, sum_over_arms
from policies.inference.policy_inputs import PolicyInputs

MIN_DROP_Z_SCORE = 4.0
PRIOR_LOG_ODDS = -1.0
"""The log odds that only the leader dropped, and not the base rate."""
MAX_DRIFT_PENALTY = 4.0
"""The largest reduction of `PRIOR_LOG_ODDS`, for a leader whose mean was already varying."""
MAX_PROBE_SHARE = 0.5


def add_probe(probabilities: Array, inputs: PolicyInputs) -> Array:
    """Return `probabilities` with a share for the arms that now lead unless they dropped too.

    They are unchanged unless the periods in `inputs` show a significant drop in the leader's mean.
    """
    periods = inputs.statistics.periods
    if periods is None or len(periods.ages) < 2:
        return probabilities
    count, score_sum = inputs.get_period_scores()
    is_leader = get_argmax_mask(probabilities, inputs.active)
    variance = sum_over_arms(inputs.outcome_variance * is_leader) + 1e-200
    period_sums = np.array((count, score_sum, count * (1 - inputs.reported_share)))
    leader_sums = (period_sums @ is_leader[..., None])[..., 0]
    is_recent, past_mean, recent_mean, z_score = _find_largest_drop(leader_sums, variance)
    if not (has_dropped := z_score > MIN_DROP_Z_SCORE).any():
        return probabilities

    # The gaps are corrected for the base rate, which the other arms' own past means are not.
    gap = np.maximum(sum_over_arms(inputs.posterior_score * is_leader) - inputs.posterior_score, 0)
    mean_if_stable = past_mean - gap
    # A base rate that multiplies positive means shrinks the gaps too.
    gap_factor = np.divide(
        recent_mean, past_mean, np.ones_like(past_mean), where=has_dropped & (recent_mean >= 0)
    )
    mean_if_dropped = recent_mean - gap * gap_factor
    is_candidate = has_dropped & inputs.active & ~is_leader & (mean_if_stable > recent_mean)
    recent_count, recent_sum = (
        (is_recent[..., None, :] @ sums)[..., 0, :] for sums in (count, score_sum)
    )
    # Divided by `variance`, this is each arm's normal log likelihood ratio of stable to dropped.
    log_ratio = (mean_if_stable - mean_if_dropped) * (
        recent_sum - recent_count * (mean_if_stable + mean_if_dropped) / 2
    )
    prior_log_odds = _compute_prior_log_odds(leader_sums, is_recent, variance)
    probability_stable = expit(prior_log_odds + sum_over_arms(log_ratio * is_candidate) / variance)
    # An arm's share grows with its possible gain over the leader, relative to its gap.
    gain = (mean_if_stable - recent_mean) * is_candidate
    weight = gain / (gain + gap + EPSILON)
    shares = MAX_PROBE_SHARE * probability_stable * weight / np.maximum(sum_over_arms(weight), 1)
    return np.asarray(probabilities * (1 - sum_over_arms(shares)) + shares)


def _compute_prior_log_odds(leader_sums: Array, is_recent: Array, variance: Array) -> Array:
    """Return `PRIOR_LOG_ODDS`, reduced if the leader's mean varied between the earlier periods.

    Such variation suggests a time-varying base rate. The reduction is the excess over 2 of the
    z-score of those periods' chi-square statistic.
    """
    # The last period before the boundary is excluded, because the drop may have begun within it.
    count, score_sum = leader_sums[:2, ..., :-1] * ~is_recent[..., 1:]
    past_mean = sum_over_arms(score_sum) / (sum_over_arms(count) + 1e-9)
    residuals = score_sum - count * past_mean
    chi_square = sum_over_arms(residuals**2 / np.maximum(count, 1)) / variance
    degrees_of_freedom = np.maximum(sum_over_arms(count >= 1) - 1, 1)
    z_score = (chi_square - degrees_of_freedom) / np.sqrt(2 * degrees_of_freedom)
    return np.asarray(PRIOR_LOG_ODDS - (z_score - 2).clip(0, MAX_DRIFT_PENALTY))


def _find_largest_drop(sums: Array, variance: Array) -> tuple[Array, Array, Array, Array]:
    """Find the period boundary at which the drop in an arm's mean has the largest z-score.

    `sums` is (3, ..., periods): the arm's count, its sum of scores, and the part of the count that
    is uncertain because rewards are pending. A drop that this part could explain is discounted.
    Returns a mask of the later periods, the means before and after the boundary, and the z-score.
    """
    past_count, past_sum = sums[:2].cumsum(axis=-1)[..., :-1]
    recent_count, recent_sum, uncertain_count = sums[..., ::-1].cumsum(axis=-1)[..., -2::-1]
    past_mean, recent_mean = past_sum / (past_count + 1e-9), recent_sum / (recent_count + 1e-9)
    drop = past_mean - recent_mean - np.abs(past_mean) * uncertain_count / (recent_count + 1e-9)
    effective_count = past_count * recent_count / (past_count + recent_count + EPSILON)
    z_score = drop * np.sqrt(effective_count / variance)
    boundary_index = z_score.argmax(axis=-1, keepdims=True)
    past_mean, recent_mean, z_score = np.take_along_axis(
        np.array((past_mean, recent_mean, z_score)), boundary_index[None], -1
    )
    return np.arange(sums.shape[-1]) > boundary_index, past_mean, recent_mean, z_score
