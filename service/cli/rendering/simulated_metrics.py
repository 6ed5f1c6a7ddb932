"""Format the rows of a simulation's table that describe its metrics and guardrails."""

from policies.simulation.metric_summary import SimulatedEvent
from policies.simulation.simulate import Simulation

EVENT_NOTE = '"90% at 4,000" means in 90% of the runs, after a median of 4,000 decisions.'


def format_metric_rows(treatment_names: dict[int, str], report: Simulation) -> dict[str, str]:
    """Return the cells of `report` by row title, for the arms in `treatment_names`, by index."""
    rows = {}
    if guardrails := report.guardrails:
        rows["Harmful winner"] = format_rate(
            guardrails.harmful_winner_rate, guardrails.harmful_winner_rate_standard_error
        )
        rows["Blocks a harmless arm"] = format_rate(
            guardrails.false_block_rate, guardrails.false_block_rate_standard_error
        )
        rows["Stops with only the control"] = f"{guardrails.guardrail_stop_rate:.1%}"
        for index, arm_name in treatment_names.items():
            suffix = " (harmful)" if guardrails.is_harmful[index] else ""
            rows[f"Blocks {arm_name}{suffix}"] = _format_event(guardrails.blocked[index])
    for metric_name, metric in (report.metrics or {}).items():
        for index, arm_name in treatment_names.items():
            title = f"{metric_name}: {arm_name}"
            if metric.passed and metric.breached:
                rows[f"{title} passes"] = _format_event(metric.passed[index])
                rows[f"{title} breaches"] = _format_event(metric.breached[index])
            else:
                rows[f"{title} shown better"] = f"{metric.better_rates[index]:.1%}"
                rows[f"{title} shown worse"] = f"{metric.worse_rates[index]:.1%}"
    return rows


def format_rate(rate: float, standard_error: float) -> str:
    """Format `rate` and its `standard_error` as percentages."""
    return f"{rate:.1%} ± {standard_error:.1%}"


def _format_event(event: SimulatedEvent) -> str:
    time = f" at {event.decisions.quantiles['p50']:,.0f}" if event.decisions else ""
    return f"{event.rate:.1%}{time}"
