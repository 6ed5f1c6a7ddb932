"""Fixed shares: the classic A/B test."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from policies.allocation.policy import Policy, compute_extended_plan_limits
from policies.core.arrays import Array, normalize_weights
from policies.inference.policy_inputs import PolicyInputs
from policies.rewards.family import RewardFamily


class Uniform(Policy):
    """Equal shares, or shares in proportion to `weights`."""

    type: Literal["uniform"] = "uniform"
    weights: list[Annotated[float, Field(strict=True, ge=1e-6, le=1e9)]] | None = Field(
        None, description="One weight per arm, in order."
    )

    stops_by_default: ClassVar[bool] = True

    def validate_config(self, family: RewardFamily, arm_count: int) -> None:
        """Validate for `family`, and also require any `weights` to have `arm_count` entries."""
        super().validate_config(family, arm_count)
        if self.weights is not None and len(self.weights) != arm_count:
            raise ValueError(
                f"policy.weights has length {len(self.weights)}; expected {arm_count}, one per arm"
            )

    def allocate(self, inputs: PolicyInputs) -> Array:
        """Return `weights`, normalized over the active arms in `inputs`."""
        return normalize_weights(inputs.active * np.array(self.weights or 1.0))

    def compute_plan_limits(
        self, inputs: PolicyInputs, probabilities: Array
    ) -> tuple[Array, Array]:
        """Return the extended limits for `inputs`: only the evidence terms depend on outcomes."""
        return compute_extended_plan_limits(inputs)
