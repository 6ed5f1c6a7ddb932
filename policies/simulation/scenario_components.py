"""The nested models of a scenario: distributions of means, drifts, delays, segments and metrics.

Time is measured in decisions.
"""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator
from scipy.special import ndtr

from policies.core.arrays import Array
from policies.core.config_model import ConfigModel, FiniteNumber, PositiveCount, PositiveNumber

Share = Annotated[float, Field(strict=True, ge=0, le=1)]
Factor = Annotated[float, Field(strict=True, ge=0.001, le=1000)]
LogSigma = Annotated[float, Field(strict=True, ge=0, le=5)]
Delay = Annotated[int, Field(strict=True, ge=0, le=10**12)]

MAX_DELAY_STEP_COUNT = 20


class UniformMeans(ConfigModel):
    """Each arm's mean is uniform from `low` to `high`."""

    type: Literal["uniform"]
    low: FiniteNumber = 0
    high: FiniteNumber = 1

    def draw_means(self, rng: np.random.Generator, run_count: int, arm_count: int) -> Array:
        """Draw independent means with `rng`, shaped (`run_count`, `arm_count`)."""
        return self.low + (self.high - self.low) * rng.random((run_count, arm_count))


class NormalMeans(ConfigModel):
    """Each arm's mean is normal, with this `mean` and the standard deviation `sigma`."""

    type: Literal["normal"]
    mean: FiniteNumber = 0
    sigma: PositiveNumber = 1

    def draw_means(self, rng: np.random.Generator, run_count: int, arm_count: int) -> Array:
        """Draw independent means with `rng`, shaped (`run_count`, `arm_count`)."""
        return rng.normal(self.mean, self.sigma, (run_count, arm_count))


class LognormalMeans(ConfigModel):
    """Each arm's mean is median * exp(shared * g + sigma * g_arm), with standard normal g."""

    type: Literal["lognormal"]
    median: PositiveNumber
    sigma: LogSigma
    shared: LogSigma = 0

    def draw_means(self, rng: np.random.Generator, run_count: int, arm_count: int) -> Array:
        """Draw means with `rng`, shaped (`run_count`, `arm_count`), sharing a factor per run."""
        shared_logs = rng.normal(0, self.shared, (run_count, 1))
        arm_logs = rng.normal(0, self.sigma, (run_count, arm_count))
        return self.median * np.exp(shared_logs + arm_logs)


class Cycle(ConfigModel):
    """The factor is a sine wave around 1, with this `amplitude` and `period`."""

    type: Literal["cycle"]
    amplitude: Annotated[Share, Field(lt=1)] = 0.5
    period: PositiveCount = 20_000

    def compute_factor(self, time: Array) -> Array:
        """Return the factor on every mean after `time` decisions."""
        return np.asarray(1 + self.amplitude * np.sin(2 * np.pi * time / self.period))


class Fade(ConfigModel):
    """The factor decays exponentially from `start` to `end`."""

    type: Literal["fade"]
    start: Factor = 2
    end: Factor = 0.4
    time: PositiveCount = Field(3_000, description="The gap shrinks by a factor of e in this time.")

    def compute_factor(self, time: Array) -> Array:
        """Return the factor on every mean after `time` decisions."""
        return np.asarray(self.end + (self.start - self.end) * np.exp(-time / self.time))


class Jump(ConfigModel):
    """The factor changes from `before` to `after` at decision `at`."""

    type: Literal["jump"]
    before: Factor = 0.5
    after: Factor = 1.5
    at: PositiveCount = 3_000

    def compute_factor(self, time: Array) -> Array:
        """Return the factor on every mean after `time` decisions."""
        return np.where(time < self.at, self.before, self.after)


class Ramp(ConfigModel):
    """A linear trend in every mean, which ends after `time` decisions."""

    type: Literal["ramp"]
    end: Factor = 1.5
    time: PositiveCount = Field(
        20_000, description="The factor moves linearly from 1 to `end` in this time."
    )
    shift: FiniteNumber = Field(0, description="Added to every mean, linearly over the same time.")

    def compute_factor(self, time: Array) -> Array:
        """Return the factor on every mean after `time` decisions."""
        return np.asarray(1 + (self.end - 1) * self._compute_elapsed_fraction(time))

    def compute_shift(self, time: Array) -> Array:
        """Return the amount added to every mean after `time` decisions."""
        return self.shift * self._compute_elapsed_fraction(time)

    def _compute_elapsed_fraction(self, time: Array) -> Array:
        return np.asarray(np.minimum(time / self.time, 1))


MeansDistribution = Annotated[
    UniformMeans | NormalMeans | LognormalMeans, Field(discriminator="type")
]
Drift = Annotated[Cycle | Fade | Jump | Ramp, Field(discriminator="type")]


class Change(ConfigModel):
    """From decision `at`, the arms have these true `means`."""

    at: PositiveCount
    means: list[FiniteNumber]


class SlowConversions(ConfigModel):
    """The delay of a conversion is lognormal, truncated at the window."""

    median: PositiveNumber
    sigma: Annotated[LogSigma, Field(gt=0)]

    def discretize_delays(self, window: int) -> tuple[list[int], Array]:
        """Return geometrically spaced delays up to `window`, and the probability of each."""
        edges = np.unique(np.geomspace(1, max(window, 1), MAX_DELAY_STEP_COUNT).round())
        cumulative = ndtr(np.log(edges / self.median) / self.sigma) + 1e-300
        midpoints = np.concatenate(([0], np.sqrt(edges[1:] * edges[:-1])))
        return midpoints.astype(int).tolist(), np.diff(cumulative, prepend=0) / cumulative[-1]


class ReportSchedule(ConfigModel):
    """A job reports each period's conversions together, with the times at which they occurred."""

    period: PositiveCount
    lag: Delay = Field(0, description="Decisions from the end of a period to its report.")
    grace: Delay = Field(0, description="The configured grace, in decisions.")


class Segment(ConfigModel):
    """A share of the requests, with its own eligible arms and base rate."""

    share: Annotated[Share, Field(gt=0)] = Field(description="Of all requests.")
    eligible: list[Annotated[int, Field(strict=True, ge=0)]] | None = Field(
        None, min_length=1, description="Arm indexes, from 0. Default: every arm."
    )
    means: list[FiniteNumber] | None = Field(None, description="Replaces the scenario's means.")
    factor: Factor = Field(1, description="Multiplies every mean.")


class OutcomeShape(ConfigModel):
    """How the outcomes of the reward, or of a metric, are distributed around their true mean."""

    sigma: PositiveNumber | None = Field(
        None, description="One outcome's standard deviation, for gaussian and bounded rewards."
    )
    skew: list[LogSigma] | None = Field(
        None,
        description="Makes gaussian, bounded or exponential rewards lognormal, with this sigma of "
        "the log for each arm.",
    )
    dispersion: Annotated[float, Field(strict=True, ge=1, le=10**6)] = Field(
        1, description="For poisson: the variance as a multiple of the mean (negative binomial)."
    )
    nonzero: Annotated[Share, Field(ge=1e-6)] = Field(
        1, description="With skew: the share of outcomes that are not 0, as with revenue."
    )


class MetricScenario(OutcomeShape):
    """The true means, the outcome distribution and the delay of one named metric."""

    means: list[FiniteNumber] = Field(description="Each arm's true mean, in order.")
    delay: Delay | None = Field(
        None, description="Decisions until an outcome settles. Default: as for the reward."
    )
    drift: Drift | None = Field(
        None,
        description="Null means constant means. If omitted, the scenario's drift applies, without "
        "a ramp's shift, which is in the reward's units.",
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_means_shorthand(cls, value: Any) -> Any:
        return {"means": value} if isinstance(value, list) else value
