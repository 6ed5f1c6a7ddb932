"""User-specified priors, and the base class of the policies that accept them."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from policies.allocation.policy import Policy
from policies.core.config_model import ConfigModel, FiniteNumber
from policies.inference.policy_inputs import Priors
from policies.rewards.family import RewardFamily

PriorWeight = Annotated[float, Field(strict=True, ge=0.1, le=1e9)]


class Prior(ConfigModel):
    """A prior equal to `weight` outcomes with this `mean`; or for bernoulli, Beta(alpha, beta)."""

    mean: FiniteNumber | None = None
    weight: PriorWeight | None = None
    alpha: PriorWeight | None = Field(None, exclude=True)
    beta: PriorWeight | None = Field(None, exclude=True)

    @model_validator(mode="after")
    def _convert_beta_parameters(self) -> Self:
        if self.alpha and self.beta and self.mean is self.weight is None:
            self.weight = self.alpha + self.beta
            self.mean = self.alpha / self.weight
            self.alpha = self.beta = None
        if self.mean is None or self.weight is None or self.alpha or self.beta:
            raise ValueError("a prior must set either mean and weight, or alpha and beta")
        return self


class BayesianPolicy(Policy):
    """A policy that accepts a prior for all arms and priors for individual arms."""

    prior: Prior | None = Field(None, description="The prior of every arm. Default: a weak prior.")
    priors: dict[str, Prior] = Field({}, description="Priors of individual arms, by name.")

    def build_scaled_priors(self, family: RewardFamily, arm_names: list[str]) -> Priors | None:
        """Return the configured priors in scaled units, or None if there are none.

        Raises ValueError for a name outside `arm_names` or a mean outside the range of `family`.
        """
        if unknown_names := self.priors.keys() - set(arm_names):
            raise ValueError(
                f"policy.priors has the key {min(unknown_names)!r}, which is not one of the arms"
            )
        arm_priors = [self.priors.get(name, self.prior) for name in arm_names]
        if not any(arm_priors):
            return None
        parameters = [(prior.mean, prior.weight) if prior else (None, None) for prior in arm_priors]
        mean, weight = np.array(parameters, dtype=float).T
        scaled_mean = (mean - family.origin) / family.scale
        low, high = family.interior
        if (is_out_of_range := (scaled_mean < low) | (scaled_mean > high)).any():
            raise ValueError(
                f"a prior's mean is {mean[is_out_of_range][0]:g}; expected a value strictly inside "
                f"the range of a {family.type} reward"
            )
        return Priors(scaled_mean, weight)
