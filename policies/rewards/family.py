"""The base class of reward families."""

from abc import abstractmethod
from dataclasses import dataclass
from math import ceil
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from policies.core.arrays import Array
from policies.core.config_model import MAX_MAGNITUDE, ConfigModel, FiniteNumber, Label, is_none
from policies.core.statistics import SampleMoments
from policies.rewards.posteriors import Posterior

YEAR_SECONDS = 366 * 86_400
Seconds = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=0, le=10 * YEAR_SECONDS)]


@dataclass(frozen=True)
class PosteriorFit:
    """The posterior of each arm's scaled mean, and its summary statistics."""

    mean: Array
    weight: Array
    """The effective sample size of `mean`, including the prior's weight."""
    dispersion: Array
    """An outcome's variance, as a multiple of `RewardFamily.compute_variance`."""
    posterior: Posterior


class RewardFamily(ConfigModel):
    """The configuration and the probability model of a reward.

    The statistical methods take scaled rewards, (value - origin) / scale, and ignore `goal`.
    """

    type: str
    goal: Literal["maximize", "minimize"] = "maximize"
    window_seconds: Annotated[Seconds, Field(ge=0.001)] | None = Field(
        86_400,
        description="How long after a decision a reward counts. In a trial, null by default.",
    )
    grace_seconds: Seconds = Field(
        0,
        description="The wait for reports after the window. Default: a tenth of the window.",
    )
    default: FiniteNumber | None = Field(
        None, description="The outcome of a decision with no reward; null means missing."
    )

    aggregate: Literal["once", "sum"] = Field(
        "once", description="With sum, a decision's events in the window add up to its outcome."
    )
    event: Label | None = Field(
        None, exclude_if=is_none, description="The name in POST /events that reports this outcome."
    )
    unit_label: Label | None = Field(
        None, exclude_if=is_none, description="The unit of measurement, for display only."
    )

    field_prefix: ClassVar[str] = "reward."
    """What precedes the name of a field in an error message."""
    is_bounded: ClassVar[bool] = False
    """Whether scaled rewards lie in [0, 1]."""
    interior: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    """The range of scaled means in which the divergence is finite."""

    @model_validator(mode="after")
    def _resolve_defaults(self) -> Self:
        self.validate_fields()
        prefix = self.field_prefix
        if self.aggregate == "sum" and self.type in ("bernoulli", "exponential"):
            raise ValueError(
                f"aggregate 'sum' is not supported for type {self.type!r}; "
                "expected type 'bounded', 'poisson' or 'gaussian'"
            )
        self.resolve_grace()
        if "default" not in self.model_fields_set and self.defaults_to_zero:
            if self.goal == "minimize":
                raise ValueError(
                    f"{prefix}default is required when {prefix}goal is 'minimize', because 0 "
                    "would be the best outcome: set the value of an unreported outcome, or null "
                    "to treat it as missing"
                )
            self.default = 0.0
        if self.default is not None:
            try:
                validated_default = self.validate_reward(self.default)
            except ValueError as error:
                raise ValueError(f"{prefix}default must be a valid reward: {error}") from None
            if validated_default != self.default:
                raise ValueError(
                    f"{prefix}default must be from low to high; {self.default:g} is out of range"
                )
            self.default = validated_default
        return self

    def resolve_grace(self) -> None:
        """Set `grace_seconds` to `default_grace_seconds`, unless it was given."""
        if "grace_seconds" not in self.model_fields_set:
            self.grace_seconds = self.default_grace_seconds

    @property
    def default_grace_seconds(self) -> float:
        """A tenth of the window."""
        return (self.window_seconds or 0) / 10

    def validate_fields(self) -> None:
        """Raise ValueError if the fields that the subclass adds are inconsistent."""

    @property
    def defaults_to_zero(self) -> bool:
        """Whether an unreported outcome is 0 unless `default` is set."""
        return False

    @property
    def origin(self) -> float:
        """The reward whose scaled value is 0."""
        return 0.0

    @property
    def scale(self) -> float:
        """The difference in rewards that corresponds to a scaled difference of 1."""
        return 1.0

    @property
    def value_range(self) -> tuple[float, float]:
        """The minimum and maximum reward in the user's units. Either can be infinite."""
        if self.is_bounded:
            return self.origin, self.origin + self.scale
        return (0.0 if self.interior[0] > 0 else -np.inf), np.inf

    @property
    def sign(self) -> float:
        """1 if the goal is to maximize, and -1 if it is to minimize."""
        return 1.0 if self.goal == "maximize" else -1.0

    @property
    def known_dispersion(self) -> float | None:
        """An upper bound on the dispersion, or None if it must be estimated."""
        return 1.0

    def scale_moments(self, moments: SampleMoments) -> SampleMoments:
        """Convert `moments` from the user's units to scaled rewards."""
        mean = np.where(moments.count > 0, (moments.mean - self.origin) / self.scale, 0.0)
        return SampleMoments(moments.count, mean, moments.sum_squared_deviations / self.scale**2)

    def validate_reward(self, value: float) -> float:
        """Return the value to store for `value`. Raises ValueError if it is not a valid reward."""
        if abs(value) > MAX_MAGNITUDE:
            raise ValueError(f"a reward value must be within ±{MAX_MAGNITUDE:g}, not {value:g}")
        return value

    def find_nearest_reward(self, value: float) -> float:
        """Clip a rejected `value` to the valid range, and round it up for an integer family."""
        low, high = (0 if self.interior[0] > 0 else -MAX_MAGNITUDE), MAX_MAGNITUDE
        if self.is_bounded:
            low, high = self.origin, self.origin + self.scale
        value = min(max(value, low), high)
        return float(ceil(value) if self.type in ("bernoulli", "poisson") else value)

    @abstractmethod
    def compute_variance(self, mean: Array) -> Array:
        """Return the variance of one outcome with this `mean`, for a dispersion of 1."""

    @abstractmethod
    def compute_divergence(self, mean: Array, other_mean: Array) -> Array:
        """Return the Kullback-Leibler divergence d(`mean`, `other_mean`), for a dispersion of 1.

        `other_mean` must be in `interior`.
        """

    @abstractmethod
    def compute_confidence_bound(self, mean: Array, divergence: Array, direction: float) -> Array:
        """Return the q with d(`mean`, q) = `divergence`: above for `direction` 1, below for -1."""

    @abstractmethod
    def compute_default_prior(self, moments: SampleMoments) -> tuple[Array | float, Array | float]:
        """Return the mean and weight of the weak prior of an arm with no configured prior.

        A family may derive it from the scaled `moments` of all arms.
        """

    @abstractmethod
    def fit_posterior(
        self, moments: SampleMoments, prior_mean: Array | float, prior_weight: Array | float
    ) -> PosteriorFit:
        """Return the posterior of each arm's mean, given its scaled `moments`.

        The prior counts as `prior_weight` outcomes with mean `prior_mean`. A scale may be pooled
        across arms, but must not depend on the unit of measurement.
        """
