"""Render an experiment's status response.

User-supplied strings are wrapped in `Text`, so that Rich does not interpret them as markup.
"""

from collections.abc import Iterator
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from service.cli.rendering.arms import create_arm_table, render_arms, render_holdback
from service.cli.rendering.values import format_duration_range, format_interval, format_mean
from service.common.formatting import (
    describe_ending,
    describe_samples_left,
    describe_served_arms,
    describe_traffic,
)


def render_status(status: dict[str, Any]) -> Group:
    """Render `status`, the response body of GET /experiments/{key}."""
    totals = "{decisions:,} decisions, {rewards:,} rewards, {pending:,} pending"
    title = f"{status['key']} is {status['status']}: {totals.format(**status['totals'])}"
    reward_config = status["config"]["reward"]
    if unit_label := reward_config.get("unit_label"):
        title += f". The reward is in {unit_label}"
    if reward_config["goal"] == "minimize":
        title += ". Lower is better"
    title += "."
    sections: list[RenderableType] = [Text(title)]
    if traffic := describe_traffic(status["config"]):
        sections.append(Text(traffic))
    if trial := status["trial"]:
        for look_number, analysis in enumerate(trial["looks"] or (), 1):
            sections.append(render_analysis(f"Look {look_number}", analysis))
        if trial["final"]:
            sections.append(render_analysis("Final analysis", trial["final"]))
    else:
        sections += render_arms(status)
    for warning in status["warnings"]:
        sections.append(Text(f"Warning: {warning['detail']}", style="yellow"))
    sections += _render_result_or_progress(status)
    if holdback := status.get("holdback"):
        sections.append(render_holdback(holdback))
    if trial:
        sections.append(Text(f"Missing outcomes: {trial['missing']:,}"))
        sections.append(Text(f"Commitment: {trial['commitment']}\nHead: {trial['head']}"))
    return Group(*sections)


def render_analysis(title: str, analysis: dict[str, Any]) -> Group:
    """Render one interim or final `analysis` of a trial, with `title` in its heading."""
    table = create_arm_table("Outcomes", "Mean", "P(better)", "Difference (95%)")
    for arm in analysis["arms"]:
        table.add_row(
            Text(arm["name"]),
            "active" if arm["active"] else "dropped",
            f"{arm['outcomes']:,}",
            format_mean(arm["mean"]),
            "" if arm["probability_better"] is None else f"{arm['probability_better']:.5f}",
            format_interval(arm["difference"]),
        )
    finding = analysis["finding"] or "no finding"
    missing_count = analysis["outcomes"] - sum(arm["outcomes"] for arm in analysis["arms"])
    sample_size = f"{analysis['outcomes']:,} outcomes"
    if missing_count:
        sample_size += f" ({missing_count:,} missing)"
    return Group(Text(f"\n{title}, at {sample_size}: {finding}"), table)


def _render_result_or_progress(status: dict[str, Any]) -> Iterator[Text]:
    trial, result = status["trial"], status["result"]
    # In any other status the result has been withdrawn, which a warning reports.
    if result and status["status"] in ("stopped", "archived"):
        if result["reason"] != "manual":
            winner = "No winner" if result["winner"] is None else f"Winner: {result['winner']}"
            caveat = "" if result["supported"] else " The data no longer support this."
            yield Text(f"\n{winner}, after {result['samples']:,} outcomes.{caveat}", style="bold")
        yield Text(result["statement"])
        if served_arms := describe_served_arms(status):
            yield Text(served_arms)
        if wait := status["progress"].get("waiting_for"):
            yield Text(wait["detail"], style="yellow")
    elif trial and trial["next_look"]:
        yield Text(f"The next look comes at {trial['next_look']:,} outcomes.")
    else:
        yield from _render_progress(status)


def _render_progress(status: dict[str, Any]) -> Iterator[Text]:
    progress, warnings = status["progress"], status["warnings"]
    wait = progress.get("waiting_for") or {}
    if wait.get("verdict"):
        yield Text(wait["detail"])
    elif samples_left := progress.get("samples_left"):
        ending = describe_ending(status["config"]).capitalize()
        yield Text(f"{ending} {describe_samples_left(**samples_left)}.")
    if seconds_left := progress.get("seconds_left"):
        yield Text(f"Time left at the recent traffic: {format_duration_range(**seconds_left)}.")
    if wait and not wait.get("verdict"):
        is_repeated = any(warning["detail"] == wait["detail"] for warning in warnings)
        detail = "See the warning above." if is_repeated else wait["detail"]
        yield Text(f"The verdict is waiting: {detail}")
