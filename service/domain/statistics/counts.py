"""Each arm's counts and reward sums. They are lists, since numpy is slow at changing one entry."""

from typing import Any, Self

import numpy as np
from msgspec import field
from msgspec.structs import astuple

from policies.core.statistics import ArmStatistics
from service.domain.decision import Decision, EventKind
from service.domain.stored_struct import StoredStruct


class RewardSums(StoredStruct):
    """The count, sum and sum of squared deviations of each arm's rewards."""

    rewards: list[int]
    reward_sums: list[float] = field(name="total")
    squared_deviations: list[float] = field(name="squares")

    @classmethod
    def create_empty(cls, arm_count: int) -> Self:
        """Return zeros for `arm_count` arms."""
        zeros: list[Any] = [[0] * arm_count for _ in cls.__struct_fields__]
        return cls(*zeros)

    def add_arm(self) -> None:
        """Append a zero to every field."""
        for values in astuple(self):
            values.append(0)

    def copy_reward_sums(self) -> "RewardSums":
        """Return a copy of the three fields of this class."""
        return RewardSums(
            self.rewards.copy(), self.reward_sums.copy(), self.squared_deviations.copy()
        )

    def add_reward(self, arm: int, value: float) -> None:
        """Add the reward `value` to the arm at index `arm`, by Welford's update.

        Raw squares would lose the variance of large values.
        """
        count = self.rewards[arm]
        if count:
            deviation = value - self.reward_sums[arm] / count
            self.squared_deviations[arm] += deviation**2 * count / (count + 1)
        self.rewards[arm] = count + 1
        self.reward_sums[arm] += value

    def remove_reward(self, arm: int, value: float) -> None:
        """Remove the reward `value` from the arm at index `arm`, reversing `add_reward`."""
        count = self.rewards[arm] = self.rewards[arm] - 1
        self.reward_sums[arm] = self.reward_sums[arm] - value if count else 0.0
        if count > 1:
            removed = (value - self.reward_sums[arm] / count) ** 2 * count / (count + 1)
            self.squared_deviations[arm] = max(self.squared_deviations[arm] - removed, 0.0)
        else:
            self.squared_deviations[arm] = 0.0


class ArmCounts(RewardSums):
    """Each arm's reward sums and decision counts. Void decisions are excluded."""

    decisions: list[int]
    expired: list[int]
    """Decisions that settled without a reward."""
    unsettled_rewards: list[int] = field(name="waiting")
    """Rewarded decisions that have yet to settle."""
    expected_decisions: list[float] = field(name="expected")
    """The sum of the arm's logged probabilities over all decisions."""
    rejected: list[int] = field(default_factory=list, name="refused")
    """Decisions with a rejected reward that no valid one has replaced."""

    def __post_init__(self) -> None:
        self.rejected = self.rejected or [0] * len(self.decisions)

    def add_decision(self, decision: Decision, sign: int, is_unsettled: bool) -> None:
        """Add `decision` if `sign` is 1, or remove it if `sign` is -1.

        If it has no reward, it counts as expired unless it `is_unsettled`.
        """
        arm = decision.arm
        self.decisions[arm] += sign
        if decision.uncounted and EventKind.REJECTED in decision.uncounted.values():
            self.rejected[arm] += sign
        if decision.value is not None:
            self.unsettled_rewards[arm] += sign * is_unsettled
            (self.add_reward if sign > 0 else self.remove_reward)(arm, decision.value)
        elif not is_unsettled:
            self.expired[arm] += sign

    def to_arm_statistics(self, sums: RewardSums | None = None) -> ArmStatistics:
        """Convert to arrays. If `sums` is given, the means and deviations come from it."""
        sums = sums or self
        counts = (self.decisions, self.rewards, self.expired)
        decisions, rewards, expired, sum_count, reward_sum, squared_deviations = np.array(
            (*counts, sums.rewards, sums.reward_sums, sums.squared_deviations), dtype=float
        )
        mean = reward_sum / np.maximum(sum_count, 1)
        return ArmStatistics(decisions, rewards, mean, squared_deviations, expired)
