"""Render simulation reports as a table with one column per policy."""

from collections.abc import Mapping

from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from policies.simulation.simulate import Simulation
from service.cli.rendering.simulated_metrics import EVENT_NOTE, format_metric_rows, format_rate
from service.cli.rendering.simulated_rollout import (
    format_day_rows,
    format_holdback_rows,
    format_reason_rows,
)

MAX_DISPLAYED_ARMS = 12


def render_comparison(
    arm_names: list[str], control_index: int, reports: Mapping[str, Simulation]
) -> Group:
    """Render `reports`, keyed by column label, and the theoretical bounds of their scenario.

    `arm_names` labels the arms, in the order of the scenario's means. The metrics compare each
    with the arm at `control_index`.
    """
    columns = (Column(Text(label), justify="right", overflow="fold") for label in reports)
    table = Table(Column("", no_wrap=True), *columns, box=None)
    treatment_names = dict(enumerate(arm_names[:MAX_DISPLAYED_ARMS]))
    treatment_names.pop(control_index, None)
    reasons = sorted({reason for report in reports.values() for reason in report.reason_rates})
    rows_by_report = [
        _format_reward_rows(arm_names, reasons, report)
        | format_metric_rows(treatment_names, report)
        | format_holdback_rows(report)
        for report in reports.values()
    ]
    for title in rows_by_report[0]:
        table.add_row(Text(title), *(rows[title] for rows in rows_by_report))
    first_report = next(iter(reports.values()))
    notes = [
        f"\n{first_report.runs:,} runs of {first_report.horizon:,} decisions; "
        "± is a standard error."
    ]
    if first_report.guardrails:
        notes.append(EVENT_NOTE)
    if any(map(_has_some_unfinished_runs, reports.values())):
        notes.append("A run that did not stop counts up to the horizon. Try a longer --horizon.")
    if theory := first_report.theory:
        weights = (f"{weight:.3f}" for weight in theory.optimal_weights[:MAX_DISPLAYED_ARMS])
        notes += [
            f"In theory, any rule needs {_format_number(theory.samples_lower_bound)} samples on "
            f"average (T* = {_format_number(theory.characteristic_time)}, "
            f"w* = {' '.join(weights)}).",
            f"In the long run, regret grows like {_format_number(theory.lai_robbins_rate)} log T "
            f"at best, and like {_format_number(theory.commit_rate)} log T with "
            "explore-then-commit.",
        ]
    return Group(table, *map(Text, notes))


def _has_some_unfinished_runs(report: Simulation) -> bool:
    return 0 < sum(report.reason_rates.values()) < 1 - 1e-9


def _format_reward_rows(
    arm_names: list[str], reasons: list[str], report: Simulation
) -> dict[str, str]:
    regret, samples = report.regret, report.samples
    rows = {
        "Regret": f"{_format_number(regret.mean)} ± {_format_number(regret.standard_error, 2)}",
        "  99th percentile": _format_number(regret.quantiles["p99"]),
        "Names a winner": format_rate(report.stop_rate, report.stop_rate_standard_error),
        "Wrong winner": format_rate(
            report.wrong_winner_rate, report.wrong_winner_rate_standard_error
        ),
    }
    rows |= format_reason_rows(reasons, report)
    stopping_rows = {
        "Samples to stop": f"{samples.mean:,.0f} ± {samples.standard_error:,.0f}",
        "  median": f"{samples.quantiles['p50']:,.0f}",
        "  90th percentile": f"{samples.quantiles['p90']:,.0f}",
    }
    rows |= stopping_rows if report.reason_rates else dict.fromkeys(stopping_rows, "-")
    rows |= format_day_rows(report)
    for name, share in zip(arm_names[:MAX_DISPLAYED_ARMS], report.shares, strict=False):
        rows[f"Share of {name}"] = f"{share.mean:.1%}"
    return rows


def _format_number(value: float, significant_digits: int = 3) -> str:
    if 10 ** (significant_digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.{significant_digits}g}"
