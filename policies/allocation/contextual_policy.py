"""The interface of policies that allocate from a linear model and encoded contexts."""

from abc import abstractmethod

from pydantic import Field

from policies.allocation.policy_config import PolicyConfig
from policies.context.model import LinearModel
from policies.core.arrays import Array
from policies.rewards.family import RewardFamily


class ContextualPolicy(PolicyConfig):
    """A policy that computes probabilities for each context separately. It draws nothing."""

    exploration: float = Field(
        0.6, strict=True, ge=0.01, le=10, description="Scales the posterior standard deviation."
    )

    def validate_config(self, family: RewardFamily, arm_count: int) -> None:
        """Validate for `family` and `arm_count`, and also reject `burn_in` and `half_life`.

        The linear model supports neither setting.
        """
        super().validate_config(family, arm_count)
        if self.burn_in or self.half_life:
            field_name = "burn_in" if self.burn_in else "half_life"
            raise ValueError(f"policy.{field_name} is not supported by {self.type}; omit it")

    def allocate_for_contexts(
        self, model: LinearModel, rows: Array, active: Array, sign: float, decision_count: int
    ) -> Array:
        """Return probabilities (..., n, arms) for the encoded contexts `rows` (..., n, columns).

        They follow the predictions of `model` after `decision_count` decisions, and give each
        `active` arm at least `min_share`. `sign` is 1 to maximize the reward and -1 to minimize it.
        """
        mean, deviation = model.predict_rewards(rows)
        probabilities = self.allocate_from_predictions(
            sign * mean, self.exploration * deviation, active, decision_count
        )
        return self.apply_min_share(probabilities, active)

    @abstractmethod
    def allocate_from_predictions(
        self, score: Array, deviation: Array, active: Array, decision_count: int
    ) -> Array:
        """Return probabilities that sum to 1 over the `active` arms and are 0 for the others.

        `score` and `deviation`, both (..., n, arms), describe normal posteriors; larger is better.
        `decision_count` is the number of decisions made so far.
        """
