"""KL-UCB: the largest q with N d(mean, q) <= log t + c log log t (Garivier, Cappé 2011).

N is the arm's pull count, d the reward family's divergence, and t the time step.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from policies.allocation.policy import IndexPolicy, allocate_to_unpulled_or_argmax
from policies.core.arrays import Array
from policies.inference.policy_inputs import PolicyInputs


class KlUcb(IndexPolicy):
    """The arm with the highest upper confidence bound."""

    type: Literal["kl_ucb"] = "kl_ucb"
    variant: Literal["plain", "plus"] = Field(
        "plain", description="plus replaces log t with log(t/N)."
    )
    c: float = Field(0, strict=True, ge=0, le=100, description="The weight of log log t.")

    def compute_index(self, inputs: PolicyInputs) -> Array:
        """Return the upper confidence bound on each arm's observed score in `inputs`."""
        pull_counts, time_step = np.maximum(inputs.pull_counts, 1), inputs.time_step
        exploration_rate = np.log(time_step / pull_counts if self.variant == "plus" else time_step)
        if self.c:
            exploration_rate = exploration_rate + self.c * np.log(np.maximum(exploration_rate, 1))
        return inputs.compute_upper_bound(inputs.observed_score, exploration_rate / pull_counts)

    def allocate(self, inputs: PolicyInputs) -> Array:
        """Allocate to each active arm in `inputs` once, and then to the largest index."""
        return allocate_to_unpulled_or_argmax(self.compute_index(inputs), inputs)
