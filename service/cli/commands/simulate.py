"""`armwise simulate`: parses the options, and dispatches to the policy or trial simulation."""

from pathlib import Path
from typing import Annotated, Any

import typer

from service.cli import parsing
from service.cli.commands import stopping_options
from service.cli.commands.stopping_options import (
    MaxDaysOption,
    MinDaysOption,
    ObjectiveOption,
    RelativeToleranceOption,
    build_number_option,
)
from service.cli.error_handling import handle_cli_errors
from service.common.errors import SetupError

DEFAULT_TRIAL_RUNS = 10_000


def _build_option(flag: str, help_text: str, metavar: str) -> Any:
    return typer.Option(flag, help=help_text, metavar=metavar)


def run_simulation(
    file: Annotated[
        Path | None,
        typer.Argument(
            help="JSON or YAML: the body of POST /experiments, or of POST /simulations."
        ),
    ] = None,
    means: Annotated[
        list[str] | None,
        _build_option(
            "--means", "Each arm's true mean. For a trial, repeat it for each scenario.", "0.1,0.12"
        ),
    ] = None,
    metrics: Annotated[
        list[str] | None,
        _build_option(
            "--metric",
            "A metric of the file: each arm's true mean, or a JSON object. Repeat it for each.",
            "NAME=0.01,0.02",
        ),
    ] = None,
    policies: Annotated[
        list[str] | None,
        _build_option("--policy", "A type or a JSON object. Repeat it to compare.", "POLICY"),
    ] = None,
    reward: Annotated[
        str | None, _build_option("--reward", "A type or a JSON object.", "REWARD")
    ] = None,
    delta: Annotated[
        float | None,
        build_number_option("--delta", "Stop every policy at this error rate.", "0.05"),
    ] = None,
    objective: ObjectiveOption = None,
    relative_tolerance: RelativeToleranceOption = None,
    min_days: MinDaysOption = None,
    max_days: MaxDaysOption = None,
    decisions_per_day: Annotated[
        float | None, build_number_option("--decisions-per-day", "The requests on each day.", "N")
    ] = None,
    traffic_shares: Annotated[
        str | None,
        _build_option("--traffic-share", "The share that may enrol, or a ramp by day.", "1%,50%"),
    ] = None,
    lifts_by_day: Annotated[
        list[str] | None,
        _build_option(
            "--lifts-by-day",
            "Each challenger's lift on day 1, day 2 and so on; the last persists. Give it once for "
            "all challengers, or once for each.",
            "15%,-5%",
        ),
    ] = None,
    lifts_by_weekday: Annotated[
        list[str] | None,
        _build_option(
            "--lifts-by-weekday", "Likewise, seven lifts from Monday, which repeat.", "LIFTS"
        ),
    ] = None,
    start_weekday: Annotated[
        str | None, _build_option("--start-weekday", "The weekday of day 1.", "monday")
    ] = None,
    sigma: Annotated[
        float | None, _build_option("--sigma", "One outcome's standard deviation.", "NUMBER")
    ] = None,
    drift: Annotated[
        str | None, _build_option("--drift", "cycle, fade, jump, or a JSON object.", "DRIFT")
    ] = None,
    horizon: Annotated[
        int | None,
        _build_option(
            "--horizon", "Decisions in a run. Default: 100000, or eight weeks of a daily rate.", "N"
        ),
    ] = None,
    run_count: Annotated[
        int | None,
        _build_option("--runs", "The number of runs. Default: 1000; for a trial, 10000.", "N"),
    ] = None,
    seed: Annotated[
        int | None, _build_option("--seed", "The random seed. Default: 0.", "N")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole report.")] = False,
    plot_path: Annotated[
        Path | None, _build_option("--plot", "Save plots as .png, .svg or .pdf.", "FILE")
    ] = None,
    calibration_path: Annotated[
        Path | None, _build_option("--calibrate", "Trial: save a calibrated design.", "FILE")
    ] = None,
    alpha: Annotated[
        str, _build_option("--alpha", "Trial: the type I error to calibrate to.", "SHARE")
    ] = "0.025",
    lag: Annotated[
        int, _build_option("--lag", "Trial: the outcome delay, in enrolled participants.", "N")
    ] = 0,
    trend: Annotated[
        float | None, _build_option("--trend", "Trial: the final factor on all means.", "X")
    ] = None,
    report_path: Annotated[
        Path | None, _build_option("--report", "Trial: save the report as HTML.", "FILE")
    ] = None,
) -> None:
    """Simulate an experiment's sample size, regret and error rate.

    Flags override the file. No service is needed.
    """
    with handle_cli_errors():
        config = parsing.load_config_file(file) if file else {}
        body = config if isinstance(config.get("experiment"), dict) else {"experiment": config}
        scenario_means = [parsing.parse_number_list(text) for text in means or ()]
        stopping = stopping_options.build_stopping_overrides(
            delta, objective, relative_tolerance, min_days, max_days
        )
        option_values = {
            "drift": drift and parsing.parse_type_or_object(drift),
            "horizon": horizon,
            "decisions_per_day": decisions_per_day,
            "traffic_by_day": traffic_shares and parsing.parse_number_list(traffic_shares),
            "start_weekday": start_weekday,
        }
        lift_texts = {"lifts_by_day": lifts_by_day, "lifts_by_weekday": lifts_by_weekday}
        if body["experiment"].get("trial") is not None:
            from service.cli.commands.simulate_trial import simulate_trial
            from service.simulations.trial_study import TrialAssumptions

            scenario_fields = body.keys() - {"experiment"}
            values = (policies, reward, metrics, stopping, plot_path, scenario_fields)
            if any((*values, *option_values.values(), *lift_texts.values())):
                raise SetupError(
                    "A trial is simulated from its creation body alone. --policy, --reward, "
                    "--metric, --delta, --drift, --horizon, --plot, the flags for objectives, days "
                    "and traffic, and scenario fields do not apply."
                )
            simulate_trial(
                body["experiment"],
                scenario_means,
                TrialAssumptions(lag, trend, run_count or DEFAULT_TRIAL_RUNS, seed or 0, sigma),
                alpha=parsing.parse_number(alpha),
                calibration_path=calibration_path,
                report_path=report_path,
                as_json=as_json,
            )
            return
        if calibration_path or report_path or lag or trend or len(scenario_means) > 1:
            raise SetupError(
                "--calibrate, --report, --lag, --trend and repeated --means apply only to trials."
            )
        from service.cli.commands.simulate_policies import simulate_policies

        option_values |= {
            "means": scenario_means[0] if scenario_means else None,
            "sigma": sigma,
            "runs": run_count,
            "seed": seed,
        }
        overrides = {name: value for name, value in option_values.items() if value is not None}
        simulate_policies(
            body | overrides,
            policies or [],
            reward=reward,
            metrics=metrics or [],
            stopping=stopping,
            lift_texts={name: texts for name, texts in lift_texts.items() if texts},
            plot_path=plot_path,
            as_json=as_json,
        )
