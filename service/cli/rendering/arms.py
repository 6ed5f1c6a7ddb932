"""Render the arms' estimates on the reward and on each metric.

User-supplied strings are wrapped in `Text`, so that Rich does not interpret them as markup.
"""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from service.cli.rendering.values import format_interval, format_mean

Json = dict[str, Any]

LIFT_HEADER = "Lift over control"
INTERIM_MARK = "*"
INTERIM_NOTE = f"{INTERIM_MARK} Interim lift, from the outcomes so far. It carries no guarantee."
MAX_INTERIM_WIDTH_RATIO = 0.5
"""Next to a settled lift, an interim lift is shown only if its interval is this much narrower."""
STATE_STYLES = {"blocked": "bold red", "breached": "bold red", "passed": "green"}


def render_arms(status: Json) -> Iterator[RenderableType]:
    """Yield the table of the reward and the table of each metric in `status`."""
    arms = status["arms"]
    yield _render_reward(arms)
    estimates = list(arms)
    for name, metric_config in status["config"].get("metrics", {}).items():
        yield Text(f"\n{_describe_metric(name, metric_config)}")
        yield _render_metric(arms, name, metric_config.get("guardrail"))
        estimates += (arm["metrics"][name] for arm in arms)
    if any(map(_select_interim_lift, estimates)):
        yield Text(f"\n{INTERIM_NOTE}", style="dim")


def render_holdback(holdback: Json) -> Text:
    """Render `holdback`, the field of that name in a status."""
    stage, lift = "running" if holdback["active"] else "ended", _format_lifts(holdback)
    return Text(
        f"\nHoldback of {holdback['arm']}: {stage}, with {holdback['decisions']:,} decisions.\n"
        + (f"{LIFT_HEADER} in the holdback: {lift}" if lift else "It has no lift estimate.")
    )


def create_arm_table(*numeric_headers: str, state_header: str = "State") -> Table:
    """Create a table with the columns Arm, `state_header` and `numeric_headers`.

    In a narrow terminal the widest cells wrap, and none is truncated.
    """
    return Table(
        *(Column(header, overflow="fold") for header in ("Arm", state_header)),
        *(Column(header, justify="right", overflow="fold") for header in numeric_headers),
        box=None,
        padding=(0, 1, 0, 0),
    )


def _render_reward(arms: list[Json]) -> Table:
    table = create_arm_table("Decisions", "Mean", "Adjusted", "P(best)", LIFT_HEADER)
    for arm in arms:
        table.add_row(
            Text(arm["name"]),
            _render_state(arm["state"]),
            f"{arm['decisions']:,}",
            format_mean(arm["mean"]),
            format_mean(arm.get("adjusted_mean")),
            f"{arm['probability_best']:.1%}",
            _format_lifts(arm),
        )
    return table


def _render_metric(arms: list[Json], name: str, guardrail: Json | None) -> Table:
    table = create_arm_table("Mean", LIFT_HEADER, state_header="Guardrail" if guardrail else "")
    has_absolute_margin = bool(guardrail and guardrail.get("margin"))
    for arm in arms:
        estimates = arm["metrics"][name]
        table.add_row(
            Text(arm["name"]),
            _render_state(estimates["guardrail"] or ""),
            format_mean(estimates["mean"]),
            _format_lifts(estimates, includes_difference=has_absolute_margin),
        )
    return table


def _describe_metric(name: str, config: Json) -> str:
    unit_label = config.get("unit_label")
    text = f"Metric {name}, in {unit_label}." if unit_label else f"Metric {name}."
    if config["goal"] == "minimize":
        text += " Lower is better."
    if guardrail := config.get("guardrail"):
        if (relative_margin := guardrail.get("relative_margin")) is not None:
            margin = f"{100 * relative_margin:g}%"
        else:
            margin = f"{guardrail.get('margin') or 0:g}"
        text += f" Guardrail: {guardrail['action']}, with a margin of {margin}."
    return text


def _render_state(state: str) -> Text:
    return Text(state, style=STATE_STYLES.get(state, ""))


def _format_lifts(estimates: Json, *, includes_difference: bool = False) -> str:
    """Format the settled and the interim lift in `estimates`, with one interval on each line.

    The absolute difference is shown with `includes_difference`, or if there is no relative lift.
    """
    lines = []
    for lift, mark in ((estimates["lift"], ""), (_select_interim_lift(estimates), INTERIM_MARK)):
        if lift is None:
            continue
        if relative := lift.get("relative"):
            lines.append(format_interval(relative, as_percent=True) + mark)
        if includes_difference or not relative:
            lines.append(format_interval(lift) + mark)
    return "\n".join(lines)


def _select_interim_lift(estimates: Json) -> Json | None:
    """Return the interim lift in `estimates`, unless the settled lift is about as informative."""
    lift = estimates["lift"]
    interim: Json | None = estimates.get("interim_lift")
    if interim is None or lift is None:
        return interim
    max_width = MAX_INTERIM_WIDTH_RATIO * (lift["high"] - lift["low"])
    return interim if interim["high"] - interim["low"] < max_width else None
