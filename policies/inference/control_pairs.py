"""Test each arm's difference from the control against an absolute or a relative margin.

In the notation of `policies.inference.pairs`, z = v - u, where v is the term of the arm's outcomes
and u that of the control's. Their means are w (mean_arm - centre) and w (mean_control - centre). So
v - (1 + m) u - m w centre has the mean w (mean_arm - (1 + m) mean_control) at any base rate, and a
bet on it tests the relative margin m without an estimate of the control's mean.
"""

import numpy as np

from policies.core.arrays import Array, sum_over_arms
from policies.core.evidence import Evidence
from policies.inference import e_values, pairs
from policies.inference.control_mean import estimate_control_means, sum_centres
from policies.inference.pairs import S1, S2, S3, S4, PairSums, V, W
from policies.rewards.family import RewardFamily

POSITIVE_MEAN_WEIGHT = 0.9
"""If a mean can have either sign, the share of the initial wealth that assumes a positive one."""


def get_mean_sign_weights(family: RewardFamily) -> dict[int, float]:
    """Return each sign that a mean of `family` can have, with its share of the initial wealth."""
    low, high = family.value_range
    if low < 0 < high:
        return {1: POSITIVE_MEAN_WEIGHT, -1: 1 - POSITIVE_MEAN_WEIGHT}
    return {1 if low >= 0 else -1: 1.0}


class ControlPairs:
    """The pair of each arm with arm `control_index`, in `evidence` of outcomes of `family`.

    `skipped_decisions` count at their worst case. Results have the shape (..., arms). A gap is the
    arm's score minus the control's, in scaled units.
    """

    def __init__(
        self,
        family: RewardFamily,
        evidence: Evidence,
        control_index: int,
        skipped_decisions: pairs.SkippedDecisions = (),
    ) -> None:
        self._family, self._evidence, self._control_index = family, evidence, control_index
        self._skipped_decisions = skipped_decisions
        self.pair_sums = pairs.compute_control_pair_sums(evidence, control_index, skipped_decisions)

    def find_testable_arms(self) -> Array:
        """Return a mask of the arms, other than the control, whose pair has enough outcomes."""
        evidence, control_index = self._evidence, self._control_index
        counts = evidence.reported_counts
        is_treatment = np.arange(counts.shape[-1]) != control_index
        has_data = is_treatment & (self.pair_sums.sums[..., W] > 1e-100)
        if self._family.is_bounded:
            return np.asarray(has_data)
        # The counts include outcomes from before the spread was known, which are in no sum. The V
        # of the more frequent arm estimates the standardised outcomes of the less frequent one.
        from_arm, from_control = pairs.get_control_contributions(evidence, control_index)
        standardised_counts = np.maximum(from_arm[..., V], from_control[..., V])
        pair_counts = np.minimum(counts, counts[..., control_index, None])
        is_sampled = np.minimum(pair_counts, standardised_counts) >= e_values.MIN_ARM_OUTCOMES - 0.5
        is_normal = e_values.is_approximately_normal(self.pair_sums, sum_over_arms(counts))
        return np.asarray(has_data & is_sampled & is_normal)

    def estimate_gaps(self) -> Array:
        """Return the point estimate of each gap; 0 for a pair with no weight."""
        sums = self.pair_sums.sums
        return np.asarray(sums[..., S1] / (sums[..., W] + 1e-100))

    def bound_control_magnitudes(self, delta: float) -> tuple[Array, Array, Array]:
        """Return the estimate, low and high of the control's absolute mean, divided by the scale.

        The interval is always valid at `delta`, and entry a weights the decisions as arm a's gap.
        """
        family = self._family
        estimate, low, high = estimate_control_means(
            family, self._evidence, self._control_index, self._skipped_decisions, delta
        )
        min_magnitude, max_magnitude = np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)
        scale = family.scale
        return np.abs(estimate) / scale, min_magnitude / scale, max_magnitude / scale

    def compute_wealth(self, direction: int, bound: float, relative_bound: float = 0) -> Array:
        """Return the evidence that each gap is above a bound if `direction` is 1, or below if -1.

        The bound is `relative_bound` times the control's absolute mean or, if that is 0, `bound`.
        """
        if not relative_bound:
            pair_sums = self.pair_sums if direction > 0 else self.pair_sums.swap_arms()
            return e_values.compute_wealth(pair_sums, -direction * bound)
        sign_weights, wealths = get_mean_sign_weights(self._family), []
        for mean_sign in sign_weights:
            pair_sums = self._subtract_control_mean(relative_bound * mean_sign)
            wealths.append(
                e_values.compute_wealth(pair_sums if direction > 0 else pair_sums.swap_arms())
            )
        if direction * relative_bound > 0:
            # The null hypothesis holds for only one of the signs, so both must be rejected.
            return np.asarray(np.minimum.reduce(wealths))
        # The null hypothesis holds for both signs, so any fixed mixture of the bets is valid.
        return np.asarray(sum(map(np.multiply, sign_weights.values(), wealths)))

    def _subtract_control_mean(self, multiple: float) -> PairSums:
        """Return the sums of a bet on the gap minus `multiple` times the control's mean."""
        family, evidence, control_index = self._family, self._evidence, self._control_index
        from_arm, from_control = pairs.get_control_contributions(evidence, control_index)
        control_factor = 1 + family.sign * multiple
        divisor = max(1, abs(control_factor))  # It keeps |z| at 1 or less.
        sums = self.pair_sums.sums.copy()
        for power, index in enumerate((S1, S2, S3, S4), start=1):
            control_sum = (-control_factor) ** power * from_control[..., index]
            sums[..., index] = (from_arm[..., index] + control_sum) / divisor**power
        # The log wealth is linear in S1, so the term that is known before the draw is added there.
        centre_sums = sum_centres(family, evidence, control_index, self._skipped_decisions)
        mean_sums = centre_sums + sums[..., W] * (family.origin / family.scale)
        sums[..., S1] -= multiple * mean_sums / divisor
        if not family.is_bounded:
            # The expected square of the control's term is the V of the other arm, and vice versa.
            variance = control_factor**2 * from_arm[..., V] + from_control[..., V]
            sums[..., V] = variance / divisor**2
        return PairSums(sums, self.pair_sums.skipped_counts)
