"""Find the arms whose outcomes so far are far worse than the control's, before any has settled.

The test is the conditional score test for a ratio k of two rates (Mantel and Haenszel 1959), with
one stratum for each period and eligible set. If the arm's mean is k times the control's, it expects
the share p = k n_arm / (k n_arm + n_control) of the stratum's total outcome T. The score is the sum
of its outcomes minus p T, with variance phi * sum(T p (1 - p)), where phi = E[x**2] / E[x].

It cannot distinguish fewer rewards from later ones, so no verdict depends on it.
"""

import numpy as np

from policies.core.arrays import EPSILON, Array
from policies.core.statistics import ArmStatistics
from policies.rewards.family import RewardFamily

HARM_RATIO = 2.0
"""An arm is harmful if its mean is worse than the control's by more than this factor."""
HARM_Z_SCORE = 2.5


def find_harmful_arms(family: RewardFamily, statistics: ArmStatistics, control_index: int) -> Array:
    """Return a mask, (..., arms), of the arms that are harmful relative to arm `control_index`.

    Outcomes are from the period sums in `statistics`, measured from the origin of `family`, with
    pending ones at its default. An arm has recovered if its most recent periods, however many, are
    significantly on the good side of `HARM_RATIO`. Recent periods alone never mark an arm, because
    an arm with slow rewards always trails in them.
    """
    periods = statistics.periods
    if periods is None or not periods.count.size:
        return np.zeros(statistics.decision_counts.shape, dtype=bool)
    count, excess = periods.get_strata()
    total = excess + count * ((family.default or 0) - family.origin)
    weighted_count = count * HARM_RATIO**-family.sign
    share = weighted_count / (weighted_count + count[..., control_index, None] + EPSILON)
    pair_total = total + total[..., control_index, None]
    variance_terms = np.maximum(pair_total, 0) * share * (1 - share)
    terms = (total - share * pair_total, variance_terms, variance_terms * (1 - 2 * share))
    # Row i sums the newest i + 1 periods.
    score, variance, third_cumulant = np.array(terms).sum(axis=-3)[..., ::-1, :].cumsum(axis=-2)

    pair_moments = statistics.compute_moments(family.default).merge_with_arm(control_index)
    outcome_sum, square_sum = pair_moments.compute_power_sums(family.origin)
    has_positive_mean = outcome_sum > 1e-100
    dispersion = square_sum / np.where(has_positive_mean, outcome_sum, 1)
    # Bernstein's correction: at unequal shares, one event of the rarer arm is not significant.
    skew_term = np.maximum(score * third_cumulant, 0) / (3 * variance + EPSILON)
    threshold = HARM_Z_SCORE**2 * dispersion[..., None, :] * (variance + skew_term)
    direction = np.sign(family.sign * score) * ((score * score > threshold) & (variance > 0))
    is_treatment = np.arange(count.shape[-1]) != control_index
    has_recovered = (direction > 0).any(axis=-2)
    is_harmful = (direction[..., -1, :] < 0) & ~has_recovered
    return np.asarray(is_harmful & has_positive_mean & is_treatment)
