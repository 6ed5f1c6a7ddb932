"""The conditions under which an experiment is simulated. Time is measured in requests."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from policies.core.arrays import Array
from policies.core.config_model import FiniteNumber, PositiveCount
from policies.rewards.family import RewardFamily
from policies.simulation.rollout.schedule import DAYS_PER_WEEK, MAX_LISTED_DAYS, DailySchedule
from policies.simulation.scenario_components import (
    Change,
    Delay,
    Drift,
    MeansDistribution,
    MetricScenario,
    OutcomeShape,
    Ramp,
    ReportSchedule,
    Segment,
    Share,
    SlowConversions,
)

MAX_HORIZON = 10**9
MAX_UNBOUNDED_MEAN = 1e20
MAX_POISSON_MEAN = 1e9


class Scenario(DailySchedule, OutcomeShape):
    """The true means, the outcome distribution and the reporting behaviour of a simulation."""

    means: list[FiniteNumber] | None = Field(None, description="Each arm's true mean, in order.")
    draw_means: MeansDistribution | None = Field(
        None, description="Or draw new means for each run."
    )
    horizon: Annotated[PositiveCount, Field(le=MAX_HORIZON)] = Field(
        description="Decisions in one run, including those outside the traffic or after the stop."
    )
    runs: Annotated[PositiveCount, Field(le=10**7)] = 1_000
    seed: int = Field(0, strict=True, ge=0)

    metrics: dict[str, MetricScenario] | None = Field(
        None,
        description="By the experiment's metric names: an object, or only the list of true means. "
        "Every metric with a guardrail is required; another is simulated only if it is given.",
    )

    context_effect: Annotated[FiniteNumber, Field(ge=0)] = Field(
        0, description="With features: the deviation over users of each arm's own effect."
    )
    shared_context_effect: Annotated[FiniteNumber, Field(ge=0)] = Field(
        0, description="With features: the deviation of the effect that all arms share."
    )

    segments: list[Segment] | None = Field(
        None,
        min_length=1,
        max_length=32,
        description="Regret is against each request's best eligible arm. A winner is judged by "
        "the scenario's own means.",
    )
    drift: Drift | None = Field(None, description="A time-dependent factor on every mean.")
    change: Change | None = Field(
        None, description="Replaces the true means from a given decision on."
    )
    conversion_delay: SlowConversions | None = Field(
        None,
        description="For bernoulli. Requires a window, and that only conversions are reported.",
    )
    report_schedule: ReportSchedule | None = Field(
        None, description="For bernoulli. Requires that only conversions are reported."
    )
    delays: list[Delay] | None = Field(None, description="Each arm's reward delay, in decisions.")
    unreported: list[Share] | None = Field(None, description="Each arm's share of lost outcomes.")
    report: Literal["all", "conversions"] = Field(
        "all", description="With conversions, an outcome equal to the default is not reported."
    )
    window: Delay | None = Field(
        None, description="Decisions until an unreported one settles. Default: the longest delay."
    )
    threshold: Literal["proven", "published"] = Field(
        "proven", description="published gives chernoff log((1 + log t) / delta), with no proof."
    )

    @property
    def lag(self) -> int:
        """The number of decisions until a decision settles, excluding any grace."""
        max_delay = max(self.delays or [0])
        has_unreported = self.report == "conversions" or any(self.unreported or ())
        return max(max_delay, self.window or 0) if has_unreported else max_delay

    def draw_true_means(
        self, rng: np.random.Generator, family: RewardFamily, run_count: int, arm_count: int
    ) -> Array:
        """Return the true means, shaped (`run_count`, `arm_count`).

        They repeat `means`, or are drawn from `draw_means` with `rng` and clipped to the bounds of
        `family`.
        """
        if self.draw_means is None:
            return np.tile(np.array(self.means, dtype=float), (run_count, 1))
        means = self.draw_means.draw_means(rng, run_count, arm_count)
        return means.clip(*get_mean_bounds(family))

    def compute_means_at(self, family: RewardFamily, means: Array, time: Array) -> Array:
        """Return the true means at `time`: `means` with `change`, the daily lifts and `drift`.

        Lifted and drifted means are clipped to the bounds of `family`.
        """
        means = self._apply_change(means, time)
        if self.has_daily_lifts:
            factors = self.compute_daily_factors(self.find_day_index(time))
            means = (means * factors).clip(*get_mean_bounds(family))
        if self.drift is None:
            return means
        means = means * self.drift.compute_factor(time)
        if isinstance(self.drift, Ramp):
            means = means + self.drift.compute_shift(time)
        return np.asarray(means).clip(*get_mean_bounds(family))

    def compute_long_run_means(self, family: RewardFamily, means: Array, time: Array) -> Array:
        """Return (days, runs, arms): the true means on each day of the cycle that persists.

        They are `means` with any `change` up to `time` and no drift, within the bounds of `family`.
        """
        means = self._apply_change(means, time)[None]
        if not self.has_daily_lifts:
            return means
        factors = self.compute_long_run_factors()[:, None]
        return np.asarray((means * factors).clip(*get_mean_bounds(family)))

    def _apply_change(self, means: Array, time: Array) -> Array:
        return np.where(time < self.change.at, means, self.change.means) if self.change else means

    def validate_for_experiment(self, family: RewardFamily, arm_count: int) -> None:
        """Raise ValueError if the fields conflict with each other, `family` or `arm_count`."""
        if (self.means is None) == (self.draw_means is None):
            actual = "neither" if self.means is None else "both"
            raise ValueError(f"expected either means or draw_means, got {actual}")
        for field_name in (
            "means",
            "skew",
            "delays",
            "unreported",
            "lifts_by_day",
            "lifts_by_weekday",
        ):
            _validate_length(field_name, getattr(self, field_name), arm_count)
        self.validate_schedule(self.horizon)
        self._validate_distribution(family)
        self._validate_segments(arm_count)
        self._validate_reporting(family)
        self._validate_means(family, arm_count)

    def _validate_distribution(self, family: RewardFamily) -> None:
        for field_name, is_set, supported_types in (
            ("sigma", self.sigma, ("gaussian", "bounded")),
            ("skew", self.skew, ("gaussian", "bounded", "exponential")),
            ("dispersion", self.dispersion > 1, ("poisson",)),
        ):
            if is_set and family.type not in supported_types:
                raise ValueError(
                    f"{field_name} is for {' or '.join(supported_types)} rewards, and the reward "
                    f"type is {family.type}"
                )
        if self.sigma and self.skew:
            raise ValueError("expected either sigma or skew, got both")
        if self.nonzero < 1 and not self.skew:
            raise ValueError(f"nonzero is {self.nonzero:g}, which requires skew")

    def _validate_segments(self, arm_count: int) -> None:
        if self.segments is None:
            return
        if abs((share_sum := sum(segment.share for segment in self.segments)) - 1) > 1e-6:
            raise ValueError(f"the shares of segments must sum to 1, not {share_sum:g}")
        for index, segment in enumerate(self.segments):
            if (arm_index := max(segment.eligible or [0])) >= arm_count:
                raise ValueError(
                    f"segments[{index}].eligible has index {arm_index}, and there are "
                    f"{arm_count} arms"
                )
            _validate_length(f"segments[{index}].means", segment.means, arm_count)
            if segment.means and (self.change or self.draw_means):
                raise ValueError(
                    f"segments[{index}].means excludes change and draw_means; use factor"
                )

    def _validate_reporting(self, family: RewardFamily) -> None:
        max_delay = max(self.delays or [0])
        if self.window is not None and self.window < max_delay:
            raise ValueError(
                f"window is {self.window}; expected at least the longest delay, {max_delay}"
            )
        if self.report == "conversions" and family.default is None:
            raise ValueError('"report": "conversions" requires reward.default, which is null')
        has_only_conversions = family.type == "bernoulli" and self.report == "conversions"
        if self.conversion_delay and not (has_only_conversions and self.window and not self.delays):
            raise ValueError(
                "conversion_delay requires a bernoulli reward, a window, no delays, and "
                '"report": "conversions"'
            )
        if self.report_schedule and not (has_only_conversions and family.default == 0):
            raise ValueError(
                "report_schedule requires a bernoulli reward with a default of 0, and "
                '"report": "conversions"'
            )

    def _validate_means(self, family: RewardFamily, arm_count: int) -> None:
        means_by_field = {"means": self.means}
        if self.change:
            _validate_length("change.means", self.change.means, arm_count)
            means_by_field["change.means"] = self.change.means
        for index, segment in enumerate(self.segments or []):
            means_by_field[f"segments[{index}].means"] = segment.means
        if self.means and self.has_daily_lifts:
            factors = self.compute_daily_factors(
                np.arange(MAX_LISTED_DAYS + DAYS_PER_WEEK)[:, None]
            )
            means_by_field["means with their daily lifts"] = (factors * self.means).ravel().tolist()
        low, high = get_mean_bounds(family)
        for field_name, means in means_by_field.items():
            for mean in means or []:
                if not low <= mean <= high:
                    raise ValueError(
                        f"{field_name} must lie from {low:g} to {high:g} for this {family.type} "
                        f"reward, not {mean:g}"
                    )


def get_mean_bounds(family: RewardFamily) -> tuple[float, float]:
    """Return the lowest and the highest true mean that can be simulated for `family`."""
    if family.is_bounded:
        return family.origin, family.origin + family.scale
    low = -MAX_UNBOUNDED_MEAN if family.type == "gaussian" else 0.0
    return low, MAX_POISSON_MEAN if family.type == "poisson" else MAX_UNBOUNDED_MEAN


def _validate_length(field_name: str, values: list[float] | None, arm_count: int) -> None:
    if values is not None and len(values) != arm_count:
        raise ValueError(f"{field_name} has {len(values)} entries, and there are {arm_count} arms")
