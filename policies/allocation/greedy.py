"""Greedy: each arm once, then the best posterior mean. It can converge to a suboptimal arm."""

from typing import Literal

from policies.allocation.bayesian_policy import BayesianPolicy
from policies.allocation.policy import IndexPolicy, allocate_to_unpulled_or_argmax
from policies.core.arrays import Array
from policies.inference.policy_inputs import PolicyInputs


class Greedy(IndexPolicy, BayesianPolicy):
    """A baseline. With a min_share it is epsilon-greedy."""

    type: Literal["greedy"] = "greedy"

    def allocate(self, inputs: PolicyInputs) -> Array:
        """Allocate to each active arm in `inputs` once, and then to the best posterior mean."""
        return allocate_to_unpulled_or_argmax(inputs.posterior_score, inputs)
