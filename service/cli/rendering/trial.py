"""Render a trial's simulated operating characteristics."""

import json

from rich.console import Console
from rich.table import Column, Table

from service.schemas.definition import Definition
from service.simulations import trial_report
from service.simulations.trial_study import ScenarioResult, TrialAssumptions


def format_results_json(results: list[ScenarioResult]) -> str:
    """Return `results` in the format of `armwise simulate --json`."""
    documents = [
        {
            "means": result.means,
            "trend": result.has_trend,
            "design": result.design_name,
            "found": result.characteristics.model_dump(),
        }
        for result in results
    ]
    return json.dumps(documents, indent=2)


def print_results(
    definition: Definition, results: list[ScenarioResult], assumptions: TrialAssumptions
) -> None:
    """Print one table per scenario in `results`, followed by `assumptions` and the findings.

    `definition` is the proposed design.
    """
    console = Console(highlight=False, markup=False)
    for proposed, equal in trial_report.pair_results(results):
        console.print(_render_scenario(proposed, equal), "")
    paragraphs = [
        trial_report.describe_assumptions(definition, assumptions),
        *trial_report.describe_findings(definition, results),
    ]
    console.print("\n".join(paragraphs), soft_wrap=True)


def _render_scenario(proposed: ScenarioResult, equal: ScenarioResult) -> Table:
    title = f"Means {trial_report.format_means(proposed.means)}"
    if proposed.has_trend:
        title += ", with the trend"
    columns = (Column(result.design_name, justify="right") for result in (proposed, equal))
    table = Table(Column(title, min_width=36), *columns, box=None)
    for metric_name, proposed_cell, equal_cell in zip(
        trial_report.METRIC_COLUMNS,
        trial_report.format_metrics(proposed),
        trial_report.format_metrics(equal),
        strict=True,
    ):
        if proposed_cell:
            table.add_row(metric_name, proposed_cell, equal_cell)
    return table
