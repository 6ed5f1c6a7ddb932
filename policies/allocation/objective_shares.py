"""The shares for an objective that compares each challenger with the control only.

A pair gains information at the rate p_a p_c / (p_a + p_c). The challengers need the fewest samples
to reach given rates when p_c**2 is the sum of their p_a**2: the control gets sqrt(K - 1) times a
challenger's share if they are equal, and half of the traffic if one has all the rest.
"""

import numpy as np

from policies.core.arrays import EPSILON, Array, max_over_arms, normalize_weights, sum_over_arms
from policies.inference.policy_inputs import PolicyInputs

UNIFORM_WEIGHT = 0.15
"""The part of the challengers' traffic that they share equally, because early means are noisy."""
LOG_WEIGHT_PER_Z_SCORE = 1.5
"""Set by simulation, with `UNIFORM_WEIGHT`, over flat tests and tests with better challengers."""


def allocate_for_objective(inputs: PolicyInputs, control_index: int, bound: Array | float) -> Array:
    """Return probabilities for the comparisons of the arms in `inputs` with arm `control_index`.

    A challenger's weight is a softmax of the z-score of its gap to the control minus `bound`, the
    scaled gap above which a win is the nearer verdict. That serves both verdicts: the challenger
    with the highest z-score is the nearest to a win, and also the last to be eliminated.
    """
    active = inputs.active
    if active.shape[-1] == 2:
        return normalize_weights(active * 1.0)
    is_control = np.arange(active.shape[-1]) == control_index
    is_challenger = active & ~is_control
    score, fit = inputs.posterior_score, inputs.posterior_fit
    variance = inputs.score_family.compute_variance(score) * fit.dispersion / fit.weight
    gap = score - score[..., control_index, None]
    z_score = (gap - bound) / np.sqrt(variance + variance[..., control_index, None] + EPSILON)
    z_difference = np.minimum(z_score - max_over_arms(z_score, is_challenger), 0)
    softmax = normalize_weights(
        np.exp(LOG_WEIGHT_PER_Z_SCORE * z_difference) * is_challenger + 1e-100
    )
    equal_share = 1 / np.maximum(sum_over_arms(is_challenger), 1)
    weights = (UNIFORM_WEIGHT * equal_share + (1 - UNIFORM_WEIGHT) * softmax) * is_challenger
    control_weight = np.sqrt(sum_over_arms(weights**2)) + 1e-100
    return normalize_weights(weights + control_weight * (is_control & active))
