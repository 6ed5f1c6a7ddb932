"""The interface of policies that allocate from per-arm statistics, and their plan limits."""

from abc import abstractmethod

import numpy as np

from policies.allocation.policy_config import PolicyConfig
from policies.core.arrays import (
    Array,
    compute_weighted_mean,
    get_tied_max_mask,
    max_over_arms,
    normalize_weights,
    sum_over_arms,
)
from policies.inference.policy_inputs import PolicyInputs
from policies.rewards.family import RewardFamily

PLAN_GROWTH_FRACTION = 0.02
"""A plan expires when the number of decisions or of outcomes has grown by this fraction."""


class Policy(PolicyConfig):
    """A policy that computes one probability per arm from `PolicyInputs`. It draws nothing."""

    @abstractmethod
    def allocate(self, inputs: PolicyInputs) -> Array:
        """Return probabilities (..., arms) that sum to 1 and are 0 outside `inputs.active`."""

    def compute_plan_limits(
        self, inputs: PolicyInputs, probabilities: Array
    ) -> tuple[Array, Array]:
        """Return the decision count and the outcome count, each (..., 1), that expire a plan.

        A plan with these `probabilities` expires at whichever count it reaches first. Both limits
        grow with the counts in `inputs`.
        """
        arm_count = probabilities.shape[-1]
        outcome_growth = PLAN_GROWTH_FRACTION * inputs.observed_outcome_count
        if self.selects_single_arm(inputs.family, arm_count):
            tied_arm_count = sum_over_arms(probabilities > 0)
            pull_count = compute_weighted_mean(inputs.pull_counts, probabilities)
            max_decision_count = np.maximum(PLAN_GROWTH_FRACTION * pull_count, tied_arm_count / 8)
            return max_decision_count, np.maximum(max_decision_count, outcome_growth)
        max_decision_count = np.maximum(PLAN_GROWTH_FRACTION * inputs.time_step, max(16, arm_count))
        return max_decision_count, np.maximum(outcome_growth, arm_count / 8)

    def allocate_with_limits(
        self, inputs: PolicyInputs, target_shares: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Return the probabilities for `inputs`, and the plan limits as integers.

        The probabilities are `target_shares`, by default those of `allocate`, after `burn_in` and
        `min_share` are applied.
        """
        active = inputs.active
        probabilities = self.allocate(inputs) if target_shares is None else target_shares
        if self.burn_in:
            burn_in_deficit = max_over_arms(self.burn_in - inputs.pull_counts, active)
            if self.selects_single_arm(inputs.family, active.shape[-1]):
                burn_in_probabilities = allocate_to_least_pulled(inputs)
            else:
                burn_in_probabilities = normalize_weights(active * 1.0)
            probabilities = np.where(burn_in_deficit > 0, burn_in_probabilities, probabilities)
        max_decision_count, max_outcome_count = self.compute_plan_limits(inputs, probabilities)
        if self.burn_in:
            max_decision_count = limit_to_deficit(max_decision_count, burn_in_deficit)
        return (
            self.apply_min_share(probabilities, active),
            truncate_to_count(max_decision_count),
            truncate_to_count(max_outcome_count),
        )


class IndexPolicy(Policy):
    """A policy that serves the arm with the largest index."""

    def selects_single_arm(self, family: RewardFamily, arm_count: int) -> bool:
        """Return True: only tied arms share the probability."""
        return True


def compute_extended_plan_limits(inputs: PolicyInputs) -> tuple[Array, Array]:
    """Return longer plan limits, for probabilities that a few more outcomes barely change.

    The limits grow with the time step and the outcome count in `inputs`.
    """
    arm_count = inputs.active.shape[-1]
    growth_fraction = 2 * PLAN_GROWTH_FRACTION
    return (
        np.maximum(growth_fraction * inputs.time_step, max(32, arm_count)),
        np.maximum(growth_fraction * inputs.observed_outcome_count, max(8, arm_count)),
    )


def limit_to_deficit(max_decision_count: Array, pull_deficit: Array) -> Array:
    """Return `max_decision_count`, capped at `pull_deficit` where that is positive."""
    capped_count = np.minimum(max_decision_count, pull_deficit)
    return np.where(pull_deficit > 0, capped_count, max_decision_count)


def allocate_to_argmax(index: Array, active: Array) -> Array:
    """Give all the probability to the `active` arm with the largest `index`; ties share equally."""
    return normalize_weights(get_tied_max_mask(index, active) * 1.0)


def allocate_to_unpulled_or_argmax(index: Array, inputs: PolicyInputs) -> Array:
    """Allocate to the active arms in `inputs` with no pulls if any, and otherwise by `index`."""
    return allocate_to_argmax(np.where(inputs.pull_counts > 0, index, np.inf), inputs.active)


def allocate_to_least_pulled(inputs: PolicyInputs) -> Array:
    """Allocate to the active arm in `inputs` with the fewest pulls; ties share equally."""
    return allocate_to_argmax(-inputs.pull_counts, inputs.active)


def truncate_to_count(limit: Array) -> Array:
    """Convert `limit`, floats (..., 1), to integers (...) of at least 1."""
    return np.asarray(np.maximum(limit[..., 0], 1), dtype=np.int64)
