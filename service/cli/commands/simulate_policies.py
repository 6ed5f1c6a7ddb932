"""`armwise simulate` for an experiment that is not a trial."""

import json
from math import ceil
from pathlib import Path
from typing import Any

import typer
from pydantic import ValidationError
from rich.console import Console

from policies.rewards.family import RewardFamily
from policies.simulation.metric_scenarios import list_simulated_metrics
from policies.simulation.scenario import MAX_HORIZON, Scenario
from service.cli.commands.stopping_options import override_stopping
from service.cli.parsing import (
    parse_named_values,
    parse_number_list,
    parse_type_or_object,
)
from service.cli.rendering.comparison import render_comparison
from service.cli.rendering.plots import save_plots, validate_plot_path
from service.cli.rendering.progress import show_progress_bar
from service.common.errors import SetupError, build_validation_error
from service.simulations.study import Study

DEFAULT_HORIZON = 100_000
DEFAULT_HORIZON_DAYS = 56
POLICIES_WITH_HORIZON = ("gittins", "explore_then_commit")
DEFAULT_SIGMA_DESCRIPTIONS = {
    "gaussian": "1",
    "bounded": "half the largest that its mean and range allow",
}


def simulate_policies(
    body: dict[str, Any],
    policies: list[str],
    *,
    reward: str | None,
    metrics: list[str],
    stopping: dict[str, Any],
    lift_texts: dict[str, list[str]],
    plot_path: Path | None,
    as_json: bool,
) -> None:
    """Simulate `body`, a request to POST /simulations, under each of `policies`, and print it.

    `policies`, `reward` and `metrics` are unparsed option values that override `body`, as are
    `lift_texts`, by scenario field. `stopping` overrides fields of the stopping rule.
    """
    if "means" not in body and "draw_means" not in body:
        raise SetupError("--means is required: set each arm's true mean, as in --means 0.10,0.12")
    experiment = body["experiment"]
    if not experiment and isinstance(body.get("means"), list):
        experiment["arms"] = [f"arm {index + 1}" for index in range(len(body["means"]))]
        policies = policies or ["track_and_stop"]
    if reward:
        experiment["reward"] = parse_type_or_object(reward)
    if metrics:
        body = _override_metrics(body, metrics)
    if stopping:
        body = body | {"experiment": override_stopping(experiment, stopping)}
    body = {"horizon": _compute_default_horizon(body.get("decisions_per_day"))} | body

    try:
        studies = {
            policy: _build_study(_override_policy(body, policy), lift_texts)
            for policy in policies or [""]
        }
    except ValidationError as error:
        problem = build_validation_error(error.errors(), root_name="scenario")
        raise SetupError(problem.detail) from None
    if plot_path:
        validate_plot_path(plot_path)
    reports = {}
    for policy, study in studies.items():
        label = policy or study.experiment.policy.type
        with show_progress_bar(label) as on_progress:
            reports[label] = study.run_simulation(on_progress)

    if as_json:
        documents = {label: report.model_dump() for label, report in reports.items()}
        typer.echo(json.dumps(documents, indent=2))
    else:
        # The studies differ only in their policy, so the last one represents all of them.
        design = study.experiment.build_design()
        table = render_comparison(design.arm_names, design.control_index, reports)
        Console(highlight=False).print(table)
        _print_default_sigma_note(study)
    if plot_path:
        save_plots(plot_path, reports)


def _compute_default_horizon(decisions_per_day: object) -> int:
    if isinstance(decisions_per_day, int | float) and decisions_per_day > 0:
        return ceil(min(DEFAULT_HORIZON_DAYS * decisions_per_day, MAX_HORIZON))
    return DEFAULT_HORIZON


def _build_study(body: dict[str, Any], lift_texts: dict[str, list[str]]) -> Study:
    """Validate `body`, with the challengers' lifts in `lift_texts`, by scenario field."""
    study = Study.model_validate(body)
    design = study.experiment.build_design()
    challenger_count = design.arm_count - 1
    for field_name, texts in lift_texts.items():
        if len(texts) not in (1, challenger_count):
            raise SetupError(
                f"--{field_name.replace('_', '-')} is given {len(texts)} times; expected once, or "
                f"once for each of the {challenger_count} arms other than the control."
            )
        lifts = [parse_number_list(text) for text in texts] * (challenger_count // len(texts))
        lifts.insert(design.control_index, [])
        body = body | {field_name: lifts}
    return Study.model_validate(body) if lift_texts else study


def _override_metrics(body: dict[str, Any], metric_texts: list[str]) -> dict[str, Any]:
    """Return `body` with the fields from `metric_texts`, the values of --metric."""
    metrics = body.get("metrics") or {}
    if not isinstance(metrics, dict):
        return body  # Validation reports this field.
    for name, text in parse_named_values("--metric", metric_texts, "errors=0.01,0.02").items():
        is_object = text.lstrip().startswith("{")
        fields = parse_type_or_object(text) if is_object else {"means": parse_number_list(text)}
        existing = metrics.get(name)
        existing = existing if isinstance(existing, dict) else {"means": existing}
        metrics = metrics | {name: existing | fields}
    return body | {"metrics": metrics}


def _override_policy(body: dict[str, Any], policy_text: str) -> dict[str, Any]:
    if not policy_text:
        return body
    policy = parse_type_or_object(policy_text)
    if policy.get("type") in POLICIES_WITH_HORIZON:
        policy.setdefault("horizon", body["horizon"])
    return body | {"experiment": body["experiment"] | {"policy": policy}}


def _print_default_sigma_note(study: Study) -> None:
    if description := _describe_default_sigma(study, study.experiment.reward):
        typer.echo(f"With no --sigma, one outcome's deviation is {description}.")
    for metric in list_simulated_metrics(study.experiment.build_design(), study):
        if description := _describe_default_sigma(metric.scenario, metric.design.reward):
            typer.echo(f"With no sigma for {metric.name}, its deviation is {description}.")


def _describe_default_sigma(scenario: Scenario, family: RewardFamily) -> str | None:
    has_explicit_sigma = scenario.sigma or scenario.skew or getattr(family, "sigma", None)
    return None if has_explicit_sigma else DEFAULT_SIGMA_DESCRIPTIONS.get(family.type)
