"""Bayes-UCB: the quantile of order 1 - 1/(t (log t)^c) (Kaufmann, Cappé, Garivier 2012)."""

from typing import Literal

import numpy as np
from pydantic import Field

from policies.allocation.bayesian_policy import BayesianPolicy
from policies.allocation.policy import IndexPolicy, allocate_to_argmax
from policies.core.arrays import Array
from policies.inference.policy_inputs import PolicyInputs

MIN_TAIL_PROBABILITY = 1e-15
"""Keeps the order of the quantile below 1 in floating point."""


class BayesUcb(IndexPolicy, BayesianPolicy):
    """The arm with the highest posterior quantile."""

    type: Literal["bayes_ucb"] = "bayes_ucb"
    c: float = Field(
        0,
        strict=True,
        ge=0,
        le=10,
        description="The exponent of log t in the quantile. The regret bound requires 5 or more.",
    )

    def compute_index(self, inputs: PolicyInputs) -> Array:
        """Return the posterior quantile of each arm's score, with t = `inputs.time_step`."""
        time_step = np.maximum(inputs.time_step, 2)
        tail_probability = 1 / (time_step * np.maximum(np.log(time_step), 1) ** self.c)
        return inputs.compute_quantile(1 - np.maximum(tail_probability, MIN_TAIL_PROBABILITY))

    def allocate(self, inputs: PolicyInputs) -> Array:
        """Allocate to the active arm in `inputs` with the largest index."""
        return allocate_to_argmax(self.compute_index(inputs), inputs.active)
