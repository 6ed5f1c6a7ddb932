"""The inputs of a sample size plan."""

from dataclasses import dataclass
from math import ceil, exp, log, log1p
from statistics import NormalDist

from policies.rewards.family import RewardFamily
from policies.simulation.rollout.schedule import SECONDS_PER_DAY
from policies.simulation.scenario import MAX_HORIZON
from policies.stopping.rule import DEFAULT_DELTA, Stopping
from service.schemas.definition import Definition
from service.simulations.planned_guardrail import PlannedGuardrail

MAX_DRAWN_VALUE_COUNT = 2 * 10**6
"""Limits a run that draws each value: of every order, or of a metric that is not bernoulli."""


@dataclass(frozen=True)
class OrderValueDistribution:
    """A lognormal order value with `mean` and `standard_deviation`, clipped at `cap`."""

    mean: float
    standard_deviation: float
    cap: float

    @property
    def log_sigma(self) -> float:
        """The standard deviation of the logarithm of an unclipped value."""
        return float(log1p((self.standard_deviation / self.mean) ** 2) ** 0.5)

    def compute_moment(self, order: int, scale: float) -> float:
        """Return E[min(`scale` · X, `cap`) ^ `order`], where X is an unclipped value."""
        normal_cdf = NormalDist().cdf
        log_mean = log(self.mean * scale) - self.log_sigma**2 / 2
        cap_z_score = (log(self.cap) - log_mean) / self.log_sigma
        unclipped_moment = exp(order * log_mean + (order * self.log_sigma) ** 2 / 2)
        below_cap_term = unclipped_moment * normal_cdf(cap_z_score - order * self.log_sigma)
        return below_cap_term + self.cap**order * normal_cdf(-cap_z_score)


@dataclass(frozen=True)
class SampleSizeRequest:
    """The effect that `experiment`, which has a stopping rule, must detect with `power`.

    `base_rate` is the conversion rate without any lift.
    """

    base_rate: float
    lift: float
    """The relative lift of one arm: in order value if `orders` is set, else in conversion rate."""
    experiment: Definition
    power: float
    orders: OrderValueDistribution | None = None
    guardrails: tuple[PlannedGuardrail, ...] = ()
    """One for each guardrail of `experiment`, in its order."""
    visitors_per_day: float | None = None
    """All visitors, inside the traffic or not. It is required for a duration."""
    includes_windows: bool = False
    """Whether the forecast adds the windows of `experiment`, if `visitors_per_day` is known."""

    @property
    def arm_count(self) -> int:
        """The number of arms, including the control."""
        return len(self.experiment.arms)

    @property
    def stopping(self) -> Stopping:
        """The configuration of the stopping rule."""
        assert self.experiment.stopping is not None
        return self.experiment.stopping

    @property
    def delta(self) -> float:
        """The error rate of the stopping rule."""
        return self.stopping.delta or DEFAULT_DELTA

    @property
    def is_non_inferiority(self) -> bool:
        """Whether an arm can win without being better than the control."""
        return self.stopping.objective == "non_inferiority"

    @property
    def tolerance(self) -> float:
        """The absolute or the relative tolerance, in the reward's units."""
        control_mean, _ = self.compute_outcome_moments(0)
        return float(self.stopping.compute_tolerance(control_mean))

    @property
    def max_decision_count(self) -> int:
        """The maximum number of decisions that a simulated run can draw."""
        if any(guardrail.rule.family.type != "bernoulli" for guardrail in self.guardrails):
            return MAX_DRAWN_VALUE_COUNT
        if self.orders is None:
            return MAX_HORIZON
        return min(MAX_HORIZON, ceil(MAX_DRAWN_VALUE_COUNT / self.base_rate))

    @property
    def horizon(self) -> int:
        """The maximum number of visitors in a simulated run."""
        horizon = min(MAX_HORIZON, self.count_visitors(self.max_decision_count))
        if max_seconds := self.stopping.max_duration_seconds:
            # The duration counts from the first decision.
            return min(
                horizon, self.count_visitors(1) - 1 + ceil(self._count_arrivals(max_seconds))
            )
        return horizon

    def count_visitors(self, decision_count: int) -> int:
        """Return the visitors who arrive while `decision_count` of them are inside the traffic."""
        return ceil(decision_count / self.experiment.traffic)

    def _count_arrivals(self, seconds: float) -> float:
        return seconds / SECONDS_PER_DAY * (self.visitors_per_day or 0)

    def compute_settlement_delay(self, family: RewardFamily) -> int:
        """Return the visitors who arrive while an outcome of `family` is pending.

        An outcome that has a default or is a sum is assumed to settle after its window and grace.
        """
        if not self.includes_windows or (family.default is None and family.aggregate == "once"):
            return 0
        seconds = (family.window_seconds or 0) + family.grace_seconds
        return round(self._count_arrivals(seconds))

    def compute_detectable_difference(self) -> float:
        """Return how far the lifted arm's mean is above the lowest mean that may win."""
        control_mean, treatment_mean = (
            self.compute_outcome_moments(lift)[0] for lift in (0, self.lift)
        )
        return treatment_mean - control_mean + self.tolerance * self.is_non_inferiority

    def compute_outcome_moments(self, lift: float) -> tuple[float, float]:
        """Return the first two raw moments of a visitor's outcome on an arm with `lift`."""
        if self.orders is None:
            return (self.base_rate * (1 + lift),) * 2
        mean, second_moment = (
            self.base_rate * self.orders.compute_moment(order, 1 + lift) for order in (1, 2)
        )
        return mean, second_moment
