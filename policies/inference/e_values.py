"""Convert a pair's sums to an e-value: the wealth of a mixture of bets that one arm is better.

Under the null hypothesis the wealth is a supermartingale, so by Ville's inequality it ever reaches
1/delta with probability at most delta. See `policies.inference.pairs` for z, W, S1 to S4 and V.
"""

import numpy as np

from policies.core.arrays import EPSILON, Array
from policies.inference.pairs import S1, S2, S3, S4, PairSums, V, W

BET_FRACTIONS = 0.6 / 2.0 ** np.arange(14)
MIXTURE_WEIGHTS = np.array([2, 3, 3, 3, 3, 2, 1, 0.5, 0.5, 0.2, 0.2, 0.2, 0.2, 0.2]) / 19
"""The initial wealth of each bet. Neither the bets nor the weights may depend on the data."""

# For |z| <= 1, log(1 + bet z) is at least this polynomial in z, with equality at 0 and -1.
_TAYLOR_REMAINDER = (
    -np.log1p(-BET_FRACTIONS) - BET_FRACTIONS - BET_FRACTIONS**2 / 2 - BET_FRACTIONS**3 / 3
)
_LOG_BOUND_COEFFICIENTS = np.array(
    [
        0 * BET_FRACTIONS,
        BET_FRACTIONS,
        -(BET_FRACTIONS**2) / 2,
        BET_FRACTIONS**3 / 3,
        -np.abs(_TAYLOR_REMAINDER),
    ]
)

SKEW_PENALTY = 8
"""Calibrated by simulation; see benchmarks/statistics/error_rates.py."""
BURN_IN_OUTCOME_COUNT = 1_000
MIN_EFFECTIVE_SAMPLE_SIZE = 12
"""Unbounded rewards give no verdict while fewer outcomes than this hold most of the variance."""
MIN_ARM_OUTCOMES = 500
"""For unbounded rewards. A sample of this size includes a 1% tail with probability 99%."""
NEWTON_STEP_COUNT = 4


def compute_log_wealth(pair_sums: PairSums) -> Array:
    """Return the log wealth of each bet on `pair_sums`, on a new last axis, at a margin of 0."""
    sums = pair_sums.sums
    if sums.shape[-1] > V:
        # A rare large outcome that has not been observed yet is absent from S2, but not from V.
        variance = np.maximum(sums[..., S2], (sums[..., S2] + 2 * sums[..., V]) / 3)
        # The sample underestimates a tail on the losing side, so negative skew is penalised.
        negative_skew = np.maximum(-sums[..., S3], 0) / (sums[..., S2] ** 1.5 + EPSILON)
        variance = variance * (1 + SKEW_PENALTY * negative_skew) ** 2
        variance_term = variance[..., None] * (BET_FRACTIONS**2 / 2)
        return np.asarray(sums[..., S1, None] * BET_FRACTIONS - variance_term)
    log_wealth = (sums.reshape(-1, V) @ _LOG_BOUND_COEFFICIENTS).reshape(*sums.shape[:-1], -1)
    if pair_sums.skipped_counts is not None:
        # A skipped decision counts at its worst case, z = -1.
        log_wealth += pair_sums.skipped_counts[..., None] * np.log1p(-BET_FRACTIONS)
    return np.asarray(log_wealth)


def compute_wealth(pair_sums: PairSums, margin: Array | float = 0) -> Array:
    """Return the evidence that the first arm's mean exceeds the second arm's minus `margin`.

    The result has one e-value for each pair in `pair_sums`. `margin` may be negative, and may have
    one entry for each pair.
    """
    log_wealth = compute_log_wealth(pair_sums)
    if isinstance(margin, np.ndarray) or margin:
        log_wealth += pair_sums.sums[..., W, None] * np.multiply.outer(margin, BET_FRACTIONS)
    bet_wealth = np.exp(log_wealth.clip(-100, 100, out=log_wealth), out=log_wealth)
    wealth = bet_wealth.reshape(-1, len(BET_FRACTIONS)) @ MIXTURE_WEIGHTS
    return np.asarray(wealth.reshape(bet_wealth.shape[:-1]))


def is_approximately_normal(pair_sums: PairSums, outcome_count: Array) -> Array:
    """Return whether the normal approximation applies to `pair_sums` of unbounded rewards.

    `outcome_count`, the total over all arms, must be at least `BURN_IN_OUTCOME_COUNT`.
    """
    sums = pair_sums.sums
    has_enough_effective_outcomes = sums[..., S2] ** 2 > MIN_EFFECTIVE_SAMPLE_SIZE * sums[..., S4]
    return np.asarray((outcome_count >= BURN_IN_OUTCOME_COUNT) & has_enough_effective_outcomes)


def compute_lower_bound(pair_sums: PairSums, min_wealth: float) -> Array:
    """Return a lower confidence bound on the first arm's mean minus the second arm's.

    It is the largest difference against which the wealth reaches `min_wealth`. Every pair in
    `pair_sums` must have W > 0.
    """
    log_wealth = compute_log_wealth(pair_sums) + np.log(MIXTURE_WEIGHTS / min_wealth)
    shift = (log_wealth / BET_FRACTIONS).max(axis=-1, keepdims=True)
    # The log of the wealth is convex in the shift, so every Newton iterate is conservative.
    for _ in range(NEWTON_STEP_COUNT):
        bet_wealth = np.exp(np.minimum(log_wealth - shift * BET_FRACTIONS, 0))
        wealth = bet_wealth.sum(axis=-1, keepdims=True) + EPSILON
        slope = (bet_wealth @ BET_FRACTIONS + EPSILON)[..., None]
        shift = shift + np.maximum(np.log(wealth), 0) * wealth / slope
    return np.asarray(shift[..., 0] / pair_sums.sums[..., W])


def compute_two_sided_bounds(pair_sums: PairSums, delta: float) -> tuple[Array, Array]:
    """Return always-valid lower and upper bounds on the gap of each pair in `pair_sums`.

    Each bound has the error rate `delta` / 2.
    """
    wealth_threshold = 2 / delta
    return (
        compute_lower_bound(pair_sums, wealth_threshold),
        -compute_lower_bound(pair_sums.swap_arms(), wealth_threshold),
    )
