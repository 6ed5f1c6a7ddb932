"""The terms of a plan that standardise outcomes for the pairwise sums.

They are computed before the draw, so they are independent of the outcomes that they apply to.
"""

from dataclasses import dataclass

import numpy as np

from policies.core.arrays import Array, compute_weighted_mean, get_argmax_mask, sum_over_arms
from policies.core.statistics import SampleMoments
from policies.inference.policy_inputs import PolicyInputs
from policies.rewards.family import RewardFamily

MIN_OUTCOMES_FOR_SPREAD = 20


@dataclass(frozen=True)
class EvidenceTerms:
    """A view of `Plan.evidence_terms`: the centre, 1 / spread, and optionally each arm's rival."""

    values: Array

    @property
    def centre(self) -> Array:
        """(..., 1): the value subtracted from a scaled outcome."""
        return self.values[..., :1]

    @property
    def inverse_spread(self) -> Array:
        """(..., 1): the factor applied to a centred outcome; 0 if the spread is not yet known."""
        return self.values[..., 1:2]

    @property
    def rival_indices(self) -> Array:
        """(..., arms): the runner-up's index for the leader, and the leader's for other arms."""
        return self.values[..., 2:].astype(np.intp)


def compute_standardisation(family: RewardFamily, moments: SampleMoments, shares: Array) -> Array:
    """Return (..., 2): the centre and the inverse spread of an outcome of `family`.

    The outcome is from a mixture of the arms, in proportion to `shares`, with the scaled `moments`.
    """
    weights = shares * (moments.count > 0)
    centre = compute_weighted_mean(moments.mean, weights)
    if family.is_bounded:
        default = family.default
        initial_centre = 0.5 if default is None else (default - family.origin) / family.scale
        centre = np.where(sum_over_arms(weights) > 0, centre, initial_centre)
        inverse_spread = 1 / np.maximum(centre, 1 - centre)
    else:
        arm_variance = moments.sum_squared_deviations / np.maximum(moments.count - 1, 1)
        variance = compute_weighted_mean(arm_variance + (moments.mean - centre) ** 2, weights)
        # Until the spread can be estimated, the factor is 0 and outcomes add no evidence.
        has_enough_outcomes = sum_over_arms(moments.count) >= MIN_OUTCOMES_FOR_SPREAD
        has_spread = has_enough_outcomes & (variance > 1e-28 * centre**2)
        inverse_spread = has_spread / np.sqrt(variance + 1e-80)
    return np.concatenate((centre, inverse_spread), axis=-1)


def compute_evidence_terms(
    inputs: PolicyInputs, probabilities: Array, *, includes_rivals: bool
) -> Array:
    """Return `Plan.evidence_terms` for a plan with these `probabilities`.

    The centre and the spread are from the moments in `inputs`. With `includes_rivals`, the index of
    each arm's rival follows them.
    """
    standardisation = compute_standardisation(inputs.family, inputs.moments, probabilities)
    if not includes_rivals:
        return standardisation
    score = np.where(inputs.active, inputs.posterior_score, -np.inf)
    is_leader = get_argmax_mask(score, inputs.active)
    runner_up_index = np.where(is_leader, -np.inf, score).argmax(axis=-1, keepdims=True)
    rival_indices = np.where(is_leader, runner_up_index, is_leader.argmax(axis=-1, keepdims=True))
    return np.concatenate((standardisation, rival_indices), axis=-1)
