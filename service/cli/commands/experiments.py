"""`armwise create`, `list`, `status`, `edit`, `pause`, `resume`, `stop`, `export` and `open`."""

import json
import sys
import time
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import typer

from service.cli.connection import build_resource_path, open_client
from service.cli.options import JsonFlag, ReasonOption
from service.cli.parsing import load_config_file, parse_number
from service.cli.rendering.tables import print_table

KeyArgument = Annotated[str, typer.Argument(help="The experiment's key.")]

WATCH_INTERVAL_SECONDS = 2


def _parse_share(text: str) -> float:
    if not 0 <= (share := parse_number(text)) <= 1:
        raise typer.BadParameter(f"got {text!r}; expected 0 to 1, or a percentage such as 5%.")
    return share


def _build_share_option(flag: str, description: str) -> Any:
    help_text = f"{description}. For example 0.05 or 5%."
    return typer.Option(flag, parser=_parse_share, metavar="SHARE", help=help_text)


def create_experiment(
    file: Annotated[Path, typer.Argument(help="The definition, as JSON or YAML.")],
    as_json: JsonFlag = False,
) -> None:
    """Create the experiment that a file describes. Idempotent."""
    with open_client() as client:
        status = client.send_request("POST", "/experiments", load_config_file(file))
    _print_status(status, as_json)
    if not as_json and (custodian_key := status.get("custodian_key")):
        typer.echo(f"\nThe custodian's key, shown only this once: {custodian_key}")


def list_experiments(
    archived: Annotated[
        bool, typer.Option("--archived", help="List archived experiments instead.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the experiments."""
    summaries, query = [], {"archived": archived, "limit": 1_000}
    with open_client() as client:
        while True:
            page = client.send_request("GET", f"/experiments?{urlencode(query)}")
            summaries += page["experiments"]
            if page["next"] is None:
                break
            query["after"] = page["next"]
    if as_json:
        typer.echo(json.dumps(summaries, indent=2))
        return
    rows = [
        [
            summary["key"],
            summary["status"],
            f"{summary['totals']['decisions']:,}",
            f"{summary['totals']['rewards']:,}",
            _describe_winner(summary["result"]),
        ]
        for summary in summaries
    ]
    print_table(
        ("Key", "Status", "Decisions", "Rewards", "Winner"), rows, "There are no experiments."
    )


def show_status(
    key: KeyArgument,
    watch: Annotated[
        bool, typer.Option("--watch", help="Poll until the experiment stops.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show an experiment's status. With --watch and --json, print one line per poll."""
    from rich.live import Live

    from service.cli.rendering.status import render_status

    path = build_resource_path(key)
    with open_client() as client:
        if not watch:
            _print_status(client.send_request("GET", path), as_json)
            return
        printed_text = None
        with Live(redirect_stdout=False, transient=as_json) as display:
            while True:
                status = client.send_request("GET", path)
                if as_json:
                    typer.echo(json.dumps(status))
                elif display.console.is_terminal:
                    display.update(render_status(status))
                # `seconds_left` changes between any two polls, so compare the rendered text.
                elif (text := _format_status(status)) != printed_text:
                    typer.echo(text, nl=False)
                    printed_text = text
                if status["status"] in ("stopped", "archived"):
                    return
                time.sleep(WATCH_INTERVAL_SECONDS)


def edit_experiment(
    key: KeyArgument,
    traffic: Annotated[
        float | None, _build_share_option("--traffic", "The share of units that may enrol")
    ] = None,
    holdback: Annotated[
        float | None,
        _build_share_option("--holdback", "The share to enrol after the stop; 0 ends a holdback"),
    ] = None,
    serve: Annotated[
        str | None, typer.Option("--serve", metavar="ARM", help="After a stop: the arm to serve.")
    ] = None,
    reason: ReasonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Set an experiment's traffic, its holdback, or the arm that it serves after a stop."""
    if traffic is None and holdback is None and serve is None:
        raise typer.BadParameter("expected at least one of --traffic, --holdback and --serve.")
    body = {"traffic": traffic, "holdback": holdback, "serve": serve, "reason": reason}
    with open_client() as client:
        _print_status(client.send_request("PATCH", build_resource_path(key), body), as_json)


def pause_experiment(
    key: KeyArgument, reason: ReasonOption = None, as_json: JsonFlag = False
) -> None:
    """Pause enrolment: new units get the fallback arm."""
    _post_action(key, "pause", {"reason": reason}, as_json)


def resume_experiment(
    key: KeyArgument, reason: ReasonOption = None, as_json: JsonFlag = False
) -> None:
    """Resume enrolment."""
    _post_action(key, "resume", {"reason": reason}, as_json)


def stop_experiment(
    key: KeyArgument,
    winner: Annotated[
        str | None, typer.Option("--winner", help="The arm to serve from now on.")
    ] = None,
    reason: ReasonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Stop an experiment permanently, with no error guarantee."""
    _post_action(key, "stop", {"winner": winner, "reason": reason}, as_json)


def export_decisions(
    key: KeyArgument,
    export_format: Annotated[
        Literal["csv", "jsonl", "bundle"], typer.Option("--format", help="bundle requires a trial.")
    ] = "csv",
    output_path: Annotated[
        Path | None,
        typer.Option("--output", "-o", dir_okay=False, help="The output file. Default: stdout."),
    ] = None,
) -> None:
    """Export an experiment's decisions."""
    endpoint = "bundle" if export_format == "bundle" else f"export?format={export_format}"
    url_path = f"{build_resource_path(key)}/{endpoint}"
    with open_client() as client:
        if output_path is None:
            client.download_to_file(url_path, sys.stdout.buffer)
            return
        # Write atomically, so that a failed download leaves no partial file and overwrites nothing.
        temporary_path = output_path.with_name(f"{output_path.name}.part")
        try:
            with temporary_path.open("wb") as file:
                client.download_to_file(url_path, file)
            temporary_path.replace(output_path)
        finally:
            temporary_path.unlink(missing_ok=True)


def open_dashboard() -> None:
    """Sign in to the dashboard, with a link that works for 15 minutes."""
    with open_client() as client:
        link = client.create_sign_in_link()
    typer.echo(link)
    if sys.stdout.isatty():
        typer.launch(link)


def _post_action(key: str, action: str, body: dict[str, Any], as_json: bool) -> None:
    with open_client() as client:
        status = client.send_request("POST", f"{build_resource_path(key)}/{action}", body)
        _print_status(status, as_json)


def _print_status(status: dict[str, Any], as_json: bool) -> None:
    from rich.console import Console

    from service.cli.rendering.status import render_status

    if as_json:
        typer.echo(json.dumps(status, indent=2))
    else:
        Console(highlight=False).print(render_status(status))


def _format_status(status: dict[str, Any]) -> str:
    from rich.console import Console

    from service.cli.rendering.status import render_status

    console = Console(highlight=False)
    with console.capture() as capture:
        console.print(render_status(status))
    return capture.get()


def _describe_winner(result: dict[str, Any] | None) -> str:
    if result is None or result["winner"] is None:
        return ""
    return f"{result['winner']}{'' if result['supported'] else ' (unsupported)'}"
