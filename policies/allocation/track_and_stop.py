"""Track-and-Stop: the shares that minimize the time to find the best arm.

See Garivier and Kaufmann (2016), who call those optimal weights w*.
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from policies.allocation.policy import (
    Policy,
    allocate_to_argmax,
    allocate_to_least_pulled,
    compute_extended_plan_limits,
)
from policies.core.arrays import (
    Array,
    compute_weighted_mean,
    get_tied_max_mask,
    max_over_arms,
    normalize_weights,
    sum_over_arms,
)
from policies.inference.optimal_weights import compute_optimal_weights
from policies.inference.policy_inputs import PolicyInputs
from policies.rewards.family import RewardFamily

SHRINKAGE_OUTCOME_COUNT = 2
"""The number of pseudo-outcomes at the pooled mean that are added to each arm."""
MAX_UNIFORM_SHARE = 0.5
UNIFORM_DECAY_START_STEP = 100_000
"""From this time step t on, the uniform share decays as t^(-1/4)."""


class TrackAndStop(Policy):
    """Allocates to identify the best arm in the fewest samples, and then stops."""

    type: Literal["track_and_stop"] = "track_and_stop"
    tracking: Literal["randomized", "direct"] = Field(
        "randomized", description="direct is the published algorithm, which is deterministic."
    )

    stops_by_default: ClassVar[bool] = True
    follows_objective: ClassVar[bool] = True

    def selects_single_arm(self, family: RewardFamily, arm_count: int) -> bool:
        """Return whether `tracking` is "direct"."""
        return self.tracking == "direct"

    def allocate(self, inputs: PolicyInputs) -> Array:
        """Track the optimal weights for `inputs` with the method that `tracking` names."""
        if self.tracking == "direct":
            return _allocate_by_direct_tracking(inputs)
        return allocate_by_randomized_tracking(inputs)

    def compute_plan_limits(
        self, inputs: PolicyInputs, probabilities: Array
    ) -> tuple[Array, Array]:
        """Return the extended limits for `inputs`, unless `tracking` is "direct".

        Direct tracking uses the standard limits for a plan with these `probabilities`.
        """
        if self.tracking == "direct":
            return super().compute_plan_limits(inputs, probabilities)
        return compute_extended_plan_limits(inputs)


def allocate_by_randomized_tracking(inputs: PolicyInputs) -> Array:
    """Return w* at the shrunken means of `inputs`, mixed with equal shares.

    The equal shares are needed because early means are noisy.
    """
    active, time_step = inputs.active, inputs.time_step
    equal_shares = normalize_weights(active * 1.0)
    if active.shape[-1] == 2:
        return equal_shares
    outcome_counts, score = inputs.moments.count, inputs.observed_score
    pooled_score = compute_weighted_mean(score, outcome_counts * active + 1e-9)
    shrinkage_factor = outcome_counts / (outcome_counts + SHRINKAGE_OUTCOME_COUNT)
    shrunken_score = pooled_score + (score - pooled_score) * shrinkage_factor
    weights = _compute_target_weights(inputs, shrunken_score, iteration_count=2)
    uniform_share = MAX_UNIFORM_SHARE * np.minimum(UNIFORM_DECAY_START_STEP / time_step, 1) ** 0.25
    return np.asarray(uniform_share * equal_shares + (1 - uniform_share) * weights)


def _allocate_by_direct_tracking(inputs: PolicyInputs) -> Array:
    """Allocate to the arm furthest below its target count, unless exploration is forced."""
    pull_counts, active = inputs.pull_counts, inputs.active
    weights = _compute_target_weights(inputs, inputs.observed_score, iteration_count=3)
    total_pull_count = sum_over_arms(pull_counts * active)
    required_pull_count = np.maximum(np.sqrt(total_pull_count) - sum_over_arms(active) / 2, 1)
    min_pull_count = -max_over_arms(-pull_counts, active)
    return np.where(
        min_pull_count < required_pull_count,
        allocate_to_least_pulled(inputs),
        allocate_to_argmax(total_pull_count * weights - pull_counts, active),
    )


def _compute_target_weights(inputs: PolicyInputs, score: Array, iteration_count: int) -> Array:
    """Return w* for `score`, with every gap widened by the tolerance.

    Without the widening, two tied leaders would take all the weight from the other arms.
    """
    active = inputs.active
    if np.any(inputs.tolerance):
        score = score + inputs.tolerance * (get_tied_max_mask(score, active) - 0.5)
    return compute_optimal_weights(
        inputs.score_family,
        score,
        active,
        dispersion=_estimate_pooled_dispersion(inputs),
        iteration_count=iteration_count,
    )[0]


def _estimate_pooled_dispersion(inputs: PolicyInputs) -> Array | float:
    if (known_dispersion := inputs.family.known_dispersion) is not None:
        return known_dispersion
    return compute_weighted_mean(inputs.posterior_fit.dispersion, inputs.posterior_fit.weight)
