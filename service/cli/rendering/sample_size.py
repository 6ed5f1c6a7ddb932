"""Render the output of `armwise plan`."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from math import ceil
from typing import Any

from rich.console import Console
from rich.table import Column, Table

from service.simulations.planning import (
    SampleSizeForecast,
    VisitorQuantiles,
    list_requirements,
    recommend_min_duration,
)
from service.simulations.planning_request import SampleSizeRequest

OBJECTIVE_DESCRIPTIONS = {
    "best_arm": "tell the better arm from every other",
    "superiority": "show an arm to be better than the control",
    "non_inferiority": "show an arm to trail the control by less than the tolerance",
}


def format_plan_json(
    request: SampleSizeRequest,
    forecasts: list[SampleSizeForecast],
    flat_forecast: VisitorQuantiles | None,
) -> str:
    """Return `forecasts`, any `flat_forecast` and the fixed sample size for `request`, as JSON."""
    documents: list[dict[str, Any]] = []
    for forecast in forecasts:
        documents.append({"lift": forecast.lift} | _dump_quantiles(request, forecast.total))
        documents[-1]["success_rate"] = forecast.success_rate
        if request.guardrails:
            documents[-1]["requirements"] = asdict(forecast)["requirements"]
            documents[-1]["bottleneck"] = forecast.find_bottleneck()
    fixed_size = max(requirement.fixed_size for requirement in list_requirements(request))
    report = {"fixed_size": fixed_size, request.experiment.policy.type: documents}
    if flat_forecast:
        report["flat"] = _dump_quantiles(request, flat_forecast)
    if seconds := recommend_min_duration(request, forecasts):
        report["recommended_min_duration_seconds"] = seconds
    return json.dumps(report, indent=2)


def print_sample_sizes(
    request: SampleSizeRequest,
    forecasts: list[SampleSizeForecast],
    flat_forecast: VisitorQuantiles | None,
) -> None:
    """Print `forecasts` and any `flat_forecast`: in days, if `request` has a daily rate.

    The first forecast is for `request.lift`.
    """
    power, requirements = format_percent(request.power), list_requirements(request)
    fixed_durations = [request.count_visitors(one.fixed_size) + one.delay for one in requirements]

    def build_table(title: str, rows: Iterable[tuple[str, VisitorQuantiles, int]]) -> Table:
        headers = ("Armwise, median", f"Armwise, {power} done", "Fixed size")
        table = Table(title, *(Column(header, justify="right") for header in headers), box=None)
        for label, quantiles, fixed_duration in rows:
            counts = (quantiles.median, quantiles.at_power, fixed_duration)
            table.add_row(label, *(_format_duration(request, count) for count in counts))
        return table

    console = Console(highlight=False, markup=False)
    lift_rows = [
        (_describe_lift(request, forecast.lift), forecast.total, max(fixed_durations))
        for forecast in forecasts
    ]
    if flat_forecast:
        lift_rows.append(("0% (a flat test)", flat_forecast, max(fixed_durations)))
    console.print(build_table("If the true lift is", lift_rows))
    if request.guardrails:
        labels = [
            f"Pass {requirement.metric_name}" if requirement.metric_name else "Lead on the reward"
            for requirement in requirements
        ]
        rows = zip(labels, forecasts[0].requirements.values(), fixed_durations, strict=True)
        console.print()
        console.print(build_table(f"At {format_percent(request.lift)}, the time to", rows))
        console.print(f"\n{_describe_bottleneck(request, forecasts[0])}")
    console.print(f"\n{_describe_tests(request)}")
    for note in _list_stopping_notes(request, forecasts):
        console.print(note)


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage with up to four significant digits."""
    return f"{fraction * 100:.4g}%"


def _dump_quantiles(request: SampleSizeRequest, quantiles: VisitorQuantiles) -> dict[str, Any]:
    counts = asdict(quantiles)
    if not (daily_rate := request.visitors_per_day):
        return counts
    return counts | {f"{name}_days": count and count / daily_rate for name, count in counts.items()}


def _format_duration(request: SampleSizeRequest, visitor_count: int | None) -> str:
    """Format `visitor_count` as days, if possible. None means beyond the horizon of `request`."""
    count = visitor_count or request.horizon
    text = f"{count:,} visitors"
    if request.visitors_per_day:
        # A duration counts from the first decision, and earlier visitors must not round it up.
        days = max(count - request.count_visitors(1) + 1, 1) / request.visitors_per_day
        text = f"{ceil(days):,} days" if days >= 10 else f"{ceil(days * 10) / 10:g} days"
    return text if visitor_count else f"over {text}"


def _describe_tests(request: SampleSizeRequest) -> str:
    requirements, share = list_requirements(request), request.experiment.traffic
    fixed_size = max(requirement.fixed_size for requirement in requirements)
    sides = "one-sided" if request.is_non_inferiority else "two-sided"
    guardrail_level = ", one-sided for a guardrail" if len(requirements) > 1 else ""
    goal = OBJECTIVE_DESCRIPTIONS[request.stopping.objective]
    delay_note = "Add the time that outcomes take to arrive."
    if request.includes_windows:
        delay_note = "The days include the window and grace of each sum or outcome with a default."
    share_note = f" The table allows for enrolling {format_percent(share)}." if share < 1 else ""
    return (
        f"The fixed-size test needs {fixed_size:,} visitors, for {format_percent(request.power)} "
        f"power at a {sides} level of {format_percent(request.delta)}{guardrail_level}, and may be "
        f"read only once, at its end. Armwise ({request.experiment.policy.type}) may be watched, "
        f"and must {goal}. {delay_note}{share_note}"
    )


def _list_stopping_notes(
    request: SampleSizeRequest, forecasts: list[SampleSizeForecast]
) -> Iterator[str]:
    stopping, forecast = request.stopping, forecasts[0]
    if stopping.max_duration_seconds or (request.tolerance and not forecast.total.at_power):
        limit = " by the maximum duration" if stopping.max_duration_seconds else ""
        yield (
            f"At a lift of {format_percent(forecast.lift)}, {forecast.success_rate:.0%} of the "
            f"runs name that arm{limit}."
        )
    elif stopping.objective == "superiority" and not request.tolerance:
        yield (
            "With no tolerance, a flat test does not end. --relative-tolerance "
            f"{format_percent(request.lift)} shows how long it takes with one."
        )
    elif not request.tolerance and (visitor_count := forecast.total.at_power):
        max_samples = ceil(visitor_count * request.experiment.traffic)
        yield (
            f'If no arm is better, Armwise runs on. "stopping": {{"max_samples": {max_samples}}} '
            f"ends it after {_format_duration(request, visitor_count)}, with the same power."
        )
    if seconds := recommend_min_duration(request, forecasts):
        yield (
            "A verdict may rest on under a week of visitors, so a novelty or a weekend effect "
            f'could decide it. Set "stopping": {{"min_duration_seconds": {seconds}}}.'
        )


def _describe_lift(request: SampleSizeRequest, lift: float) -> str:
    means = (request.compute_outcome_moments(arm_lift)[0] for arm_lift in (0, lift))
    texts = (f"{mean:.4g}" if request.orders else format_percent(mean) for mean in means)
    return f"{format_percent(lift)} ({' to '.join(texts)})"


def _describe_bottleneck(request: SampleSizeRequest, forecast: SampleSizeForecast) -> str:
    requirements = {
        requirement.config_path: requirement for requirement in list_requirements(request)
    }
    text = "The bottleneck is the reward."
    if name := requirements[forecast.find_bottleneck()].metric_name:
        text = f"The bottleneck is the guardrail {name}. A wider margin is passed sooner."
    if names := [one.name for one in request.guardrails if not one.rule.holds_winner]:
        text += f" A winner need not pass {', '.join(names)} (action warn, or a margin of 0)."
    return text
