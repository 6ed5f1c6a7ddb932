"""`armwise plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from service.cli.commands.stopping_options import (
    MaxDaysOption,
    MinDaysOption,
    ObjectiveOption,
    RelativeToleranceOption,
    build_number_option,
    build_stopping_overrides,
)
from service.cli.error_handling import handle_cli_errors
from service.cli.parsing import load_config_file
from service.cli.rendering.progress import show_progress_bar

if TYPE_CHECKING:
    from service.simulations.planning_request import SampleSizeRequest

OrderParameters = tuple[float, float, float]
"""The mean, standard deviation and cap of an order's value."""

MAX_ARM_COUNT = 20
LIFT_MULTIPLIERS = (1, 1.5, 2)
"""The simulated true lifts, relative to --lift."""
TOLERANCE_MULTIPLIERS = (0, 0.5, 1)
"""For non-inferiority: what the simulated true lifts add to --lift, relative to the tolerance."""


def plan_sample_size(
    base_rate: Annotated[
        float, build_number_option("--base-rate", "The control's conversion rate: 0.05 or 5%.")
    ],
    lift: Annotated[
        float | None,
        build_number_option(
            "--lift",
            "The minimum relative lift to detect: 10% is 5% to 5.5%. For non_inferiority, the "
            "expected lift, by default 0.",
        ),
    ] = None,
    visitors_per_day: Annotated[
        float | None,
        typer.Option(
            "--traffic",
            min=0.001,
            max=1e12,
            help="Total visitors per day. Without it, the plan is in visitors.",
        ),
    ] = None,
    file: Annotated[
        Path | None, typer.Argument(help="JSON or YAML: the body of POST /experiments.")
    ] = None,
    arm_count: Annotated[
        int | None,
        typer.Option(
            "--arms",
            min=2,
            max=MAX_ARM_COUNT,
            help="The number of arms, including the control. Default: 2.",
        ),
    ] = None,
    delta: Annotated[
        float | None,
        build_number_option("--delta", "The maximum probability of a wrong winner. Default: 0.05."),
    ] = None,
    objective: ObjectiveOption = None,
    relative_tolerance: RelativeToleranceOption = None,
    min_days: MinDaysOption = None,
    max_days: MaxDaysOption = None,
    traffic_share: Annotated[
        float | None, build_number_option("--traffic-share", "The share of visitors who may enrol.")
    ] = None,
    guardrails: Annotated[
        list[str] | None,
        typer.Option(
            "--guardrail",
            metavar="NAME=MEAN[,KEY=VALUE]",
            help="The control's mean on a guardrail, as in errors=1%,margin=0.2%. The keys are "
            "margin, relative_margin, goal, sigma and treatment. Repeat it for each guardrail.",
        ),
    ] = None,
    power: Annotated[
        float, build_number_option("--power", "The probability of detecting the lift.")
    ] = 0.8,
    orders: Annotated[
        OrderParameters | None,
        typer.Option(
            "--orders",
            metavar="MEAN DEVIATION CAP",
            help="Compare revenue: the mean, standard deviation and cap of an order's value.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
) -> None:
    """Estimate an experiment's duration in days, and compare it with a fixed-size test.

    Flags override the file. No service is needed.
    """
    from service.cli.commands import plan_inputs
    from service.cli.rendering import sample_size
    from service.simulations.planning import forecast_flat_test, forecast_sample_size
    from service.simulations.planning_request import OrderValueDistribution, SampleSizeRequest

    _validate_base_rate_and_orders(base_rate, orders)
    _require_option(
        delta is None or 1e-12 <= delta <= 0.5, "--delta", delta, "a value from 1e-12 to 0.5"
    )
    _require_option(0.5 <= power <= 0.99, "--power", power, "a value from 0.5 to 0.99")
    _require_option(
        visitors_per_day is None or visitors_per_day > 0,
        "--traffic",
        visitors_per_day,
        "a positive number",
    )

    options = plan_inputs.parse_guardrail_options(guardrails or [])
    distribution = OrderValueDistribution(*orders) if orders else None
    with handle_cli_errors():
        config = load_config_file(file) if file else None
        order_cap = distribution.cap if distribution else None
        stopping = build_stopping_overrides(
            delta, objective, relative_tolerance, min_days, max_days
        )
        experiment = plan_inputs.build_experiment(
            config, arm_count, traffic_share, stopping, order_cap, options
        )
    arm_count = len(experiment.arms)
    _require_option(arm_count <= MAX_ARM_COUNT, "arms", arm_count, f"at most {MAX_ARM_COUNT}")
    request = SampleSizeRequest(
        base_rate,
        lift or 0,
        experiment,
        power,
        distribution,
        plan_inputs.list_planned_guardrails(experiment, options),
        visitors_per_day,
        includes_windows=bool(file and visitors_per_day),
    )
    _validate_rollout(request)
    forecasts, flat_forecast = [], None
    for true_lift in _list_true_lifts(request, has_lift_option=lift is not None):
        with show_progress_bar(f"A lift of {sample_size.format_percent(true_lift)}") as on_progress:
            forecasts.append(forecast_sample_size(request, true_lift, on_progress))
    if request.tolerance and not request.is_non_inferiority:
        with show_progress_bar("No lift") as on_progress:
            flat_forecast = forecast_flat_test(request, on_progress)
    if as_json:
        typer.echo(sample_size.format_plan_json(request, forecasts, flat_forecast))
    else:
        sample_size.print_sample_sizes(request, forecasts, flat_forecast)


def _list_true_lifts(request: "SampleSizeRequest", *, has_lift_option: bool) -> list[float]:
    """Validate the lift of `request`, and return the true lifts to simulate, starting with it."""
    lift, orders = request.lift, request.orders
    # A lifted mean cannot exceed the cap on an order's value, or a conversion rate of 100%.
    max_lift = orders.cap / orders.mean - 1 if orders else 1 / request.base_rate - 1
    _require_option(
        lift <= max_lift,
        "--lift",
        lift,
        "a lift that keeps the mean within 100% or the cap; write 10% or 0.1",
    )
    if request.is_non_inferiority:
        control_mean, _ = request.compute_outcome_moments(0)
        tolerance = request.tolerance / control_mean
        is_valid = lift > -1 and request.compute_detectable_difference() > 1e-9 * control_mean
        _require_option(is_valid, "--lift", lift, f"a loss within the tolerance of {tolerance:g}")
        lifts = [lift + multiplier * tolerance for multiplier in TOLERANCE_MULTIPLIERS]
    else:
        _require_option(has_lift_option, "--lift", "no value", "the lift to detect, such as 10%")
        _require_option(lift >= 1e-6, "--lift", lift, "at least 0.000001")
        lifts = [multiplier * lift for multiplier in LIFT_MULTIPLIERS]
    return [true_lift for true_lift in lifts if true_lift <= max_lift]


def _validate_rollout(request: "SampleSizeRequest") -> None:
    share, stopping = request.experiment.traffic, request.stopping
    _require_option(share >= 1e-6, "--traffic-share", share, "a traffic of at least 0.000001")
    has_duration = stopping.min_duration_seconds or stopping.max_duration_seconds
    _require_option(
        bool(request.visitors_per_day) or not has_duration,
        "--traffic",
        "no value",
        "the visitors per day, because the experiment has a minimum or a maximum duration",
    )


def _validate_base_rate_and_orders(base_rate: float, orders: OrderParameters | None) -> None:
    _require_option(
        1e-9 <= base_rate < 1, "--base-rate", base_rate, "a rate between 0 and 1; write 5% or 0.05"
    )
    if orders:
        mean, standard_deviation, cap = orders
        _require_option(
            1e-9 <= mean < cap <= 1e12 and 0.01 <= standard_deviation / mean <= 20,
            "--orders",
            orders,
            "a mean, a standard deviation of 0.01 to 20 times the mean, and a cap above the mean",
        )
        _require_option(
            base_rate >= 1e-6, "--base-rate", base_rate, "at least 0.000001 with --orders"
        )


def _require_option(is_valid: bool, flag: str, value: object, expected: str) -> None:
    if not is_valid:
        raise typer.BadParameter(f"got {value}; expected {expected}.", param_hint=flag)
