"""The settings and validation that `Policy` and `ContextualPolicy` share."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from policies.core.arrays import EPSILON, Array, normalize_weights, sum_over_arms
from policies.core.config_model import ConfigModel
from policies.inference.policy_inputs import Priors
from policies.rewards.family import RewardFamily


class PolicyConfig(ConfigModel):
    """The base of both policy interfaces. Its fields come first in every dumped policy."""

    type: str
    burn_in: int = Field(
        0,
        strict=True,
        ge=0,
        le=10**9,
        description="Allocate equally until every arm has this many decisions.",
    )
    min_share: float = Field(
        0, strict=True, ge=0, le=0.5, description="No active arm's probability is less than this."
    )
    half_life: int | None = Field(
        None,
        strict=True,
        ge=20,
        le=10**12,
        description="An outcome's weight halves after this many decisions.",
    )

    stops_by_default: ClassVar[bool] = False
    """Whether an experiment that omits `stopping` gets a stopping rule."""
    follows_objective: ClassVar[bool] = False
    """Whether the shares of an objective other than best_arm replace the policy's own."""

    @property
    def adjusts_baseline(self) -> bool:
        """Whether the policy removes a time-varying base rate from the arms' means."""
        return False

    def selects_single_arm(self, family: RewardFamily, arm_count: int) -> bool:
        """Return whether one arm gets all the probability, apart from ties and `min_share`.

        An override may depend on the reward `family` and on `arm_count`.
        """
        return False

    def is_deterministic(self, family: RewardFamily, arm_count: int) -> bool:
        """Return whether `selects_single_arm(family, arm_count)` holds and `min_share` is 0."""
        return self.selects_single_arm(family, arm_count) and not self.min_share

    def validate_config(self, family: RewardFamily, arm_count: int) -> None:
        """Raise ValueError if these settings are invalid for `family` and `arm_count`."""
        if self.half_life and self.burn_in:
            raise ValueError(
                f"policy.burn_in is {self.burn_in}; expected 0 when policy.half_life is set"
            )

    def build_scaled_priors(self, family: RewardFamily, arm_names: list[str]) -> Priors | None:
        """Return the priors of `arm_names` in the scaled units of `family`, or None if unset."""
        return None

    def apply_min_share(self, probabilities: Array, active: Array) -> Array:
        """Return `probabilities` with every `active` arm at `min_share` or more.

        Only the excess over `min_share` is rescaled, so normalization cannot violate the minimum.
        """
        if not self.min_share:
            return probabilities
        excess = (np.maximum(probabilities - self.min_share, 0) + EPSILON) * active
        remaining_share = 1 - self.min_share * sum_over_arms(active)
        return np.asarray(self.min_share * active + normalize_weights(excess) * remaining_share)
