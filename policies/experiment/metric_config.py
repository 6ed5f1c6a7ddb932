"""The configuration of a named metric: the fields of a reward family, and a guardrail."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from policies.core.config_model import is_none
from policies.rewards.bernoulli import Bernoulli
from policies.rewards.bounded import Bounded
from policies.rewards.exponential import Exponential
from policies.rewards.family import RewardFamily
from policies.rewards.gaussian import Gaussian
from policies.rewards.poisson import Poisson
from policies.stopping.guardrail import Guardrail

MetricName = Annotated[str, Field(strict=True, pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")]


class MetricConfig(RewardFamily):
    """What a metric adds to its reward family."""

    guardrail: Guardrail | None = Field(
        None, exclude_if=is_none, description="Limits how much worse than the control an arm is."
    )

    field_prefix: ClassVar[str] = ""

    @model_validator(mode="after")
    def _validate_guardrail(self) -> Self:
        if self.guardrail:
            self.guardrail.validate_margin(self)
        return self

    def resolve_grace(self) -> None:
        """Do nothing: `inherit_deadlines` sets the grace, which depends on the reward."""

    def inherit_deadlines(self, reward: RewardFamily) -> None:
        """Set `window_seconds` and `grace_seconds` from `reward`, unless they were given.

        A customised grace describes the caller's reporting lag, so it applies to any window. The
        default grace is reduced for a shorter window.
        """
        if "window_seconds" not in self.model_fields_set:
            self.window_seconds = reward.window_seconds
        if "grace_seconds" not in self.model_fields_set:
            self.grace_seconds = reward.grace_seconds
            if reward.grace_seconds == reward.default_grace_seconds:
                self.grace_seconds = min(self.grace_seconds, self.default_grace_seconds)


class BernoulliMetric(Bernoulli, MetricConfig):
    """0 or 1. The window and the grace default to the reward's."""


class BoundedMetric(Bounded, MetricConfig):
    """Any number from `low` to `high`. The window and the grace default to the reward's."""


class GaussianMetric(Gaussian, MetricConfig):
    """Any number. The window and the grace default to the reward's."""


class PoissonMetric(Poisson, MetricConfig):
    """An integer, 0 or more. The window and the grace default to the reward's."""


class ExponentialMetric(Exponential, MetricConfig):
    """Any number, 0 or more. The window and the grace default to the reward's."""


AnyMetricConfig = Annotated[
    BernoulliMetric | BoundedMetric | GaussianMetric | PoissonMetric | ExponentialMetric,
    Field(discriminator="type"),
]
