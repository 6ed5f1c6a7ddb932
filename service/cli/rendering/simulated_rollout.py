"""Format the rows of a simulation's table that describe its stop reasons, days and holdback."""

from collections.abc import Collection

from policies.simulation.simulate import Simulation
from policies.simulation.spread import Spread
from service.cli.rendering.simulated_metrics import format_rate

NO_WINNER_VERDICTS = ("no_difference", "inferior")


def format_reason_rows(reasons: Collection[str], report: Simulation) -> dict[str, str]:
    """Return the cells of `report` by row title, for the stop `reasons` of all compared reports."""
    if set(reasons) <= {"best_arm", "committed"}:
        return {}
    rows = {f"Stops: {reason}": f"{report.reason_rates.get(reason, 0):.1%}" for reason in reasons}
    if any(reason in reasons for reason in NO_WINNER_VERDICTS):
        rows["Missed winner"] = format_rate(
            report.missed_winner_rate, report.missed_winner_rate_standard_error
        )
    return rows


def format_day_rows(report: Simulation) -> dict[str, str]:
    """Return the cells for the days to the stop in `report`; none without a daily rate."""
    if (days := report.days) is None:
        return {}
    rows = {
        "Days to stop": f"{days.mean:,.1f} ± {days.standard_error:,.1f}",
        "  median days": f"{days.quantiles['p50']:,.1f}",
        "  90th percentile days": f"{days.quantiles['p90']:,.1f}",
    }
    return rows if report.reason_rates else dict.fromkeys(rows, "-")


def format_holdback_rows(report: Simulation) -> dict[str, str]:
    """Return the cells for the holdback in `report`; none if it has no holdback."""
    if (holdback := report.holdback) is None:
        return {}
    lifts = holdback.lifts
    contradictions = format_rate(
        holdback.contradiction_rate, holdback.contradiction_rate_standard_error
    )
    return {
        "Starts a holdback": f"{holdback.start_rate:.1%}",
        "  true lift": _format_lift(lifts.true if lifts else None),
        "  lift at the stop": _format_lift(lifts.at_stop if lifts else None),
        "  lift in the holdback": _format_lift(lifts.in_holdback if lifts else None),
        "  contradicts the winner": contradictions if holdback.start_rate else "-",
    }


def _format_lift(lift: Spread | None) -> str:
    return f"{lift.mean:+.3g} ± {round(lift.standard_error, 12):.2g}" if lift else "-"
