"""Reward families, one per module, and their posterior distributions."""

from typing import Annotated

from pydantic import Field

from policies.rewards.bernoulli import Bernoulli
from policies.rewards.bounded import Bounded
from policies.rewards.exponential import Exponential
from policies.rewards.gaussian import Gaussian
from policies.rewards.poisson import Poisson

AnyRewardFamily = Annotated[
    Bernoulli | Bounded | Gaussian | Poisson | Exponential, Field(discriminator="type")
]
