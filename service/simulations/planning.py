"""Sample size planning: the visitors that Armwise and a fixed-size test each need."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, inf
from statistics import NormalDist
from typing import Any

import numpy as np

from policies.core.arrays import Array
from policies.experiment.durations import WEEK_SECONDS
from policies.experiment.fallback import NO_ARM
from policies.simulation.results import RunResults
from policies.simulation.rollout.schedule import DAYS_PER_WEEK
from policies.simulation.scenario import MAX_HORIZON
from policies.simulation.simulate import run_simulations
from service.simulations.planning_request import SampleSizeRequest
from service.simulations.study import Study

RUN_COUNT = 1_000


@dataclass(frozen=True)
class Requirement:
    """What a winner needs: to pass the guardrail `metric_name`, or for None, the verdict."""

    metric_name: str | None
    fixed_size: int
    """The visitors that a fixed-size test of this requirement enrols."""
    delay: int
    """The visitors who arrive while an outcome is pending."""

    @property
    def config_path(self) -> str:
        """Where the outcome is in the configuration."""
        return "reward" if self.metric_name is None else f"metrics.{self.metric_name}"


@dataclass(frozen=True)
class VisitorQuantiles:
    """Quantiles of the visitors needed, over the runs; None if beyond the horizon."""

    median: int | None
    at_power: int | None
    """The quantile at the requested power."""


@dataclass(frozen=True)
class SampleSizeForecast:
    """The visitors needed to name the better arm if the true lift is `lift`."""

    lift: float
    total: VisitorQuantiles
    requirements: dict[str, VisitorQuantiles]
    """For each requirement alone, by its `config_path`."""
    success_rate: float
    """The share of runs that named that arm within the horizon."""

    def find_bottleneck(self) -> str:
        """Return the key in `requirements` that needs the most visitors at the requested power."""
        sizes = {
            path: (quantiles.at_power or inf, quantiles.median or inf)
            for path, quantiles in self.requirements.items()
        }
        return max(sizes, key=sizes.__getitem__)


def compute_fixed_sample_size(request: SampleSizeRequest) -> int:
    """Return the total sample size for a two-sided z-test of each arm against the control.

    The significance level is `request.delta`, with the Bonferroni correction. For non-inferiority,
    the test is one-sided.
    """
    normal_quantile = NormalDist().inv_cdf
    control_mean, control_moment = request.compute_outcome_moments(0)
    treatment_mean, treatment_moment = request.compute_outcome_moments(request.lift)
    pooled_mean = (control_mean + treatment_mean) / 2
    pooled_variance = (control_moment + treatment_moment) / 2 - pooled_mean**2
    variance_sum = control_moment - control_mean**2 + treatment_moment - treatment_mean**2
    side_count, null_variance = 2, 2 * pooled_variance
    if request.is_non_inferiority:
        # With a relative tolerance r, the statistic is mean_a - (1 - r) mean_c.
        control_factor = 1 - (request.stopping.relative_tolerance or 0)
        variance_sum -= (1 - control_factor**2) * (control_moment - control_mean**2)
        side_count, null_variance = 1, variance_sum
    z_alpha = -normal_quantile(request.delta / side_count / (request.arm_count - 1))
    z_power = normal_quantile(request.power)
    margin = z_alpha * null_variance**0.5 + z_power * variance_sum**0.5
    size_per_arm: int = max(1, ceil((margin / request.compute_detectable_difference()) ** 2))
    return request.arm_count * size_per_arm


def list_requirements(request: SampleSizeRequest) -> list[Requirement]:
    """Return what a winner needs: the verdict on the reward, and each guardrail that holds it."""
    reward_delay = request.compute_settlement_delay(request.experiment.reward)
    return [
        Requirement(None, compute_fixed_sample_size(request), reward_delay),
        *(
            Requirement(
                guardrail.name,
                guardrail.compute_fixed_sample_size(request.power),
                request.compute_settlement_delay(guardrail.rule.family),
            )
            for guardrail in request.guardrails
            if guardrail.rule.holds_winner
        ),
    ]


def forecast_sample_size(
    request: SampleSizeRequest, true_lift: float, on_progress: Callable[[float], None]
) -> SampleSizeForecast:
    """Simulate the experiment of `request`, with `true_lift` on its last arm that is no control.

    A run that names another winner, or none, counts as never stopping; for non-inferiority, any
    winner counts. Outcomes are simulated without delay, and each requirement's delay is added
    afterwards. `on_progress` receives the completed fraction.
    """
    results, treatment_index = _simulate_lift(request, true_lift, on_progress)
    expected_winners = np.full(len(results.winner), treatment_index)
    if request.is_non_inferiority:
        expected_winners = np.where(results.winner == NO_ARM, treatment_index, results.winner)
    requirements = list_requirements(request)
    delays = np.array([requirement.delay for requirement in requirements])
    met_at = _find_completion_times(request, results, expected_winners) + delays
    finished_at = np.maximum(met_at.max(axis=-1), results.stopped_at + delays.min())
    finished_at[results.winner != expected_winners] = np.inf
    forecasts = {
        requirement.config_path: _compute_quantiles(times, request.power)
        for requirement, times in zip(requirements, met_at.T, strict=True)
    }
    total = _compute_quantiles(finished_at, request.power)
    return SampleSizeForecast(true_lift, total, forecasts, float(np.isfinite(finished_at).mean()))


def forecast_flat_test(
    request: SampleSizeRequest, on_progress: Callable[[float], None]
) -> VisitorQuantiles:
    """Return the visitors until any verdict in the experiment of `request`, if all arms are equal.

    `on_progress` receives the completed fraction.
    """
    results, _ = _simulate_lift(request, 0, on_progress)
    stopped_at = np.where(results.reason == "max_duration", np.inf, results.stopped_at)
    delay = request.compute_settlement_delay(request.experiment.reward)
    return _compute_quantiles(stopped_at + delay, request.power)


def recommend_min_duration(
    request: SampleSizeRequest, forecasts: list[SampleSizeForecast]
) -> int | None:
    """Return a week in seconds if a median in `forecasts` rests on less than a week of visitors.

    Returns None if `request` has that minimum already, or no daily rate.
    """
    if (request.stopping.min_duration_seconds or 0) >= WEEK_SECONDS:
        return None
    week_size = DAYS_PER_WEEK * (request.visitors_per_day or 0)
    # A verdict covers the visitors whose rewards have settled, so their window does not count.
    delay = request.compute_settlement_delay(request.experiment.reward)
    is_short = any((forecast.total.median or inf) - delay < week_size for forecast in forecasts)
    return WEEK_SECONDS if is_short else None


def _simulate_lift(
    request: SampleSizeRequest, true_lift: float, on_progress: Callable[[float], None]
) -> tuple[RunResults, int]:
    """Return the runs of `request` at `true_lift`, and the index of the arm with that lift."""
    design = request.experiment.build_design()
    treatment_index = max(set(range(design.arm_count)) - {design.control_index})
    study = _build_study(request, true_lift, treatment_index)
    return run_simulations(design, study, on_progress), treatment_index


def _find_completion_times(
    request: SampleSizeRequest, results: RunResults, expected_winners: Array
) -> Array:
    """Return (runs, requirements): when the arm in `expected_winners` met each, or infinity."""
    is_expected = results.winner == expected_winners
    if (guardrails := results.guardrails) is None:
        return np.where(is_expected, results.stopped_at, np.inf)[:, None]
    holds_winner = [guardrail.rule.holds_winner for guardrail in request.guardrails]
    has_no_other_verdict = is_expected | np.isin(results.reason, ("", "guardrail", "max_duration"))
    verdict_due_at = np.where(has_no_other_verdict, guardrails.verdict_due_at, np.inf)
    passed_at = guardrails.passed_at[np.arange(len(is_expected)), :, expected_winners]
    return np.column_stack((verdict_due_at, passed_at[:, holds_winner]))


def _compute_quantiles(visitor_counts: Array, power: float) -> VisitorQuantiles:
    quantiles = np.quantile(visitor_counts, (0.5, power), method="inverted_cdf")
    return VisitorQuantiles(*(int(size) if np.isfinite(size) else None for size in quantiles))


def _build_study(request: SampleSizeRequest, true_lift: float, treatment_index: int) -> Study:
    control_mean, arm_count = request.base_rate, request.arm_count
    fields: dict[str, Any] = {"experiment": request.experiment, "horizon": request.horizon}
    fields["decisions_per_day"] = request.visitors_per_day
    if orders := request.orders:
        fields |= {"skew": [orders.log_sigma] * arm_count, "nonzero": request.base_rate}
        control_mean = request.base_rate * orders.mean
    fields["means"] = [control_mean] * arm_count
    fields["means"][treatment_index] *= 1 + true_lift
    fields["metrics"] = {
        guardrail.name: guardrail.build_scenario_fields(treatment_index)
        for guardrail in request.guardrails
    }
    run_count = RUN_COUNT // 2 if request.max_decision_count < MAX_HORIZON or orders else RUN_COUNT
    fields["runs"] = run_count if true_lift == request.lift else run_count // 4
    return Study.model_validate(fields)
