"""`armwise simulate` for a trial."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer
from pydantic import ValidationError

from service.cli.rendering.progress import show_progress_bar
from service.cli.rendering.trial import format_results_json, print_results
from service.common.errors import SetupError, build_validation_error
from service.schemas.definition import Definition
from service.simulations import trial_report, trial_study
from service.simulations.trial_study import TrialAssumptions


def simulate_trial(
    experiment: dict[str, Any],
    scenario_means: list[list[float]],
    assumptions: TrialAssumptions,
    *,
    alpha: float,
    calibration_path: Path | None,
    report_path: Path | None,
    as_json: bool,
) -> None:
    """Compare `experiment`, a creation body, with equal randomisation, and print the results.

    With `calibration_path`, first calibrate the design to `alpha` and save it there. With
    `report_path`, also save an HTML report.
    """
    _validate_options(scenario_means, alpha, (calibration_path, report_path))
    try:
        if calibration_path and isinstance(experiment["trial"], dict):
            experiment["trial"].pop("calibration", None)
        definition = Definition.model_validate(experiment)
        for means in scenario_means:
            assumptions.build_scenario(definition, means, has_trend=True)  # Validates `means`.
        control_index = definition.build_design().control_index
        assumptions = replace(assumptions, control_mean=scenario_means[0][control_index])
        if calibration_path:
            definition = trial_study.calibrate_definition(
                definition, assumptions.control_mean, alpha, assumptions, show_progress_bar
            )
            config_json = json.dumps(definition.dump_config(), indent=2, ensure_ascii=False)
            calibration_path.write_text(config_json + "\n", encoding="utf-8")
        equal_definition = trial_study.build_equal_randomisation(
            definition, assumptions, show_progress_bar
        )
    except ValidationError as error:
        problem = build_validation_error(error.errors(), root_name="design")
        raise SetupError(problem.detail) from None
    except ValueError as error:
        raise SetupError(str(error)) from None

    definitions = {
        trial_report.PROPOSED_DESIGN_NAME: definition,
        trial_report.EQUAL_DESIGN_NAME: equal_definition,
    }
    scenario_means = _prepend_null_scenarios(scenario_means, control_index, len(definition.arms))
    results = trial_study.compare_designs(
        definitions, scenario_means, assumptions, show_progress_bar
    )
    if report_path:
        html = trial_report.render_html_report(definitions, results, assumptions)
        report_path.write_text(html, encoding="utf-8")
    if as_json:
        typer.echo(format_results_json(results))
    else:
        print_results(definition, results, assumptions)


def _validate_options(
    scenario_means: list[list[float]], alpha: float, output_paths: tuple[Path | None, ...]
) -> None:
    if not scenario_means:
        raise SetupError("--means is required: set each arm's true mean, as in --means 0.17,0.09")
    if not 0.001 <= alpha < 0.5:
        raise SetupError(f"--alpha is {alpha:g}; expected at least 0.001 and less than 0.5.")
    for path in output_paths:
        if path and not path.parent.is_dir():
            raise SetupError(
                f"Cannot save {path.name}: the directory {path.parent} does not exist."
            )


def _prepend_null_scenarios(
    scenario_means: list[list[float]], control_index: int, arm_count: int
) -> list[list[float]]:
    """Prepend one scenario per distinct control mean, in which every arm has that mean."""
    control_means = dict.fromkeys(means[control_index] for means in scenario_means)
    null_scenarios = [[mean] * arm_count for mean in control_means]
    return [*null_scenarios, *(means for means in scenario_means if means not in null_scenarios)]
