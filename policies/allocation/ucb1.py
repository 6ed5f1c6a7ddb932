"""UCB1: the mean plus sqrt(2 log t / N) (Auer, Cesa-Bianchi, Fischer 2002).

N is the arm's pull count, and t the time step.
"""

from typing import Literal

import numpy as np

from policies.allocation.policy import IndexPolicy, allocate_to_unpulled_or_argmax
from policies.core.arrays import Array
from policies.inference.policy_inputs import PolicyInputs
from policies.rewards.family import RewardFamily


class Ucb1(IndexPolicy):
    """A baseline, for rewards in a known range."""

    type: Literal["ucb1"] = "ucb1"

    def validate_config(self, family: RewardFamily, arm_count: int) -> None:
        """Validate for `arm_count` arms, and also reject an unbounded `family`.

        The confidence bound holds only for rewards in a known range.
        """
        super().validate_config(family, arm_count)
        if not family.is_bounded:
            raise ValueError(
                f"policy 'ucb1' requires rewards in a known range; reward.type is {family.type!r}: "
                "use 'kl_ucb'"
            )

    def allocate(self, inputs: PolicyInputs) -> Array:
        """Allocate to each active arm in `inputs` once, then to the largest upper bound."""
        bonus = np.sqrt(2 * np.log(inputs.time_step) / np.maximum(inputs.pull_counts, 1))
        return allocate_to_unpulled_or_argmax(inputs.observed_score + bonus, inputs)
