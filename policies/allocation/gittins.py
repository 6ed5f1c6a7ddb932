"""The finite-horizon Gittins index (Gittins 1979; Lattimore 2016).

An arm's index is the constant reward per pull that has the same value as pulling the arm with the
option to switch to that constant reward permanently.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from policies.allocation.bayesian_policy import BayesianPolicy
from policies.allocation.policy import IndexPolicy, allocate_to_argmax
from policies.core.arrays import Array, max_over_arms
from policies.core.config_model import PositiveCount
from policies.inference.policy_inputs import PolicyInputs
from policies.rewards.bernoulli import Bernoulli
from policies.rewards.family import RewardFamily

MAX_EXACT_PULLS = 40
"""Bernoulli indices are exact with at most this many pulls remaining. The cost is quadratic."""
EXPLORATION_DIVISOR = 4.0
"""Divides the argument of the logarithm in the approximate index; larger explores less."""
INDEX_TOLERANCE = 1e-7


class Gittins(IndexPolicy, BayesianPolicy):
    """Maximizes the total reward over a known number of decisions, `horizon`."""

    type: Literal["gittins"] = "gittins"
    horizon: PositiveCount = Field(
        description="The number of decisions to optimize for. It doubles whenever it is exceeded."
    )

    def validate_config(self, family: RewardFamily, arm_count: int) -> None:
        """Validate for `family` and `arm_count`, and also reject `half_life`.

        A half-life is for experiments with no horizon.
        """
        super().validate_config(family, arm_count)
        if self.half_life:
            raise ValueError(
                "policy.half_life is not supported by gittins, which assumes a finite horizon; "
                "omit it"
            )

    def allocate(self, inputs: PolicyInputs) -> Array:
        """Allocate to the active arm in `inputs` with the largest index.

        The index is exact near a Bernoulli horizon, and otherwise approximate.
        """
        remaining_pulls = self._count_remaining_pulls(inputs)
        index = _compute_approximate_index(inputs, remaining_pulls)
        is_exact = remaining_pulls <= MAX_EXACT_PULLS
        if isinstance(inputs.family, Bernoulli) and is_exact.any():
            index = np.where(is_exact, _compute_candidate_index(inputs, remaining_pulls), index)
        return allocate_to_argmax(index, inputs.active)

    def compute_plan_limits(
        self, inputs: PolicyInputs, probabilities: Array
    ) -> tuple[Array, Array]:
        """Return the standard limits for `probabilities`, with a cap on the decision count.

        The cap is a quarter of the pulls that remain at `inputs.time_step`.
        """
        max_decision_count, max_outcome_count = super().compute_plan_limits(inputs, probabilities)
        remaining_pulls = self._count_remaining_pulls(inputs)
        return np.minimum(max_decision_count, remaining_pulls / 4), max_outcome_count

    def _count_remaining_pulls(self, inputs: PolicyInputs) -> Array:
        doubling_count = np.ceil(np.log2(np.maximum(inputs.time_step / self.horizon, 1)))
        return np.asarray(self.horizon * 2**doubling_count - inputs.time_step + 1)


def _compute_approximate_index(inputs: PolicyInputs, remaining_pulls: Array) -> Array:
    """Return an upper confidence bound whose width shrinks with `remaining_pulls`."""
    sample_size = inputs.posterior_fit.weight * inputs.overdispersion + 1
    # Pending outcomes count, because they will be observed before later decisions.
    sample_size = sample_size + inputs.pull_counts - inputs.moments.count
    pull_ratio = remaining_pulls / sample_size
    exploration_value = np.minimum(
        remaining_pulls / np.maximum(np.log(remaining_pulls), 1) ** 1.5,
        pull_ratio / np.maximum(np.log(pull_ratio), 1) ** 0.5,
    )
    divergence = np.log(np.maximum(exploration_value / EXPLORATION_DIVISOR, 1)) / sample_size
    return inputs.compute_upper_bound(inputs.posterior_score, divergence * inputs.overdispersion)


def _compute_candidate_index(inputs: PolicyInputs, remaining_pulls: Array) -> Array:
    """Return the exact index of each arm that could be selected, and a lower bound for the rest."""
    weight, mean = inputs.posterior_fit.weight, inputs.posterior_fit.mean
    if inputs.family.sign < 0:
        mean = 1 - mean
    # No index is more than sqrt(remaining_pulls - 1) / 2 posterior deviations above the mean.
    max_bonus = np.sqrt(mean * (1 - mean) / (weight + 1) * (remaining_pulls - 1)) / 2
    active = inputs.active & (remaining_pulls <= MAX_EXACT_PULLS)
    is_candidate = active & (mean + max_bonus >= max_over_arms(mean, active))
    is_candidate &= is_candidate.sum(axis=-1, keepdims=True) > 1
    index = mean.copy()
    for pull_count in np.unique(np.broadcast_to(remaining_pulls, mean.shape)[is_candidate]):
        in_group = is_candidate & (remaining_pulls == pull_count)
        # A complex number packs (mean, weight), so that each distinct posterior is solved once.
        states, inverse = np.unique(mean[in_group] + 1j * weight[in_group], return_inverse=True)
        exact_index = compute_exact_index(states.real * states.imag, states.imag, int(pull_count))
        index[in_group] = exact_index[inverse]
    return index


def compute_exact_index(alpha: Array, weight: Array, remaining_pulls: int) -> Array:
    """Return the index of Beta(`alpha`, `weight` - `alpha`) with `remaining_pulls` to go.

    The index is the highest ratio of expected successes to expected pulls over all stopping times.
    It is found by dynamic programming and Dinkelbach's iteration.
    """
    index = alpha / weight
    posterior_alpha = alpha + np.arange(remaining_pulls)[:, None]
    while True:
        # By success count, under optimal stopping: the gain over `index`, and the pull count.
        expected = np.zeros((2, remaining_pulls + 1, len(index)))
        for pull_count in reversed(range(remaining_pulls)):
            success_probability = posterior_alpha[: pull_count + 1] / (weight + pull_count)
            expected = expected[:, :-1] + success_probability * (expected[:, 1:] - expected[:, :-1])
            expected[0] += success_probability - index
            expected[1] += 1
            if pull_count:
                expected *= expected[0] > 0
        step = expected[0, 0] / expected[1, 0]
        index = index + step
        if step.max() < INDEX_TOLERANCE:
            return np.asarray(index)
