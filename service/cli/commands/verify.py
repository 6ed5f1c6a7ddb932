"""`armwise verify`."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli.connection import build_resource_path, open_client
from service.cli.error_handling import FAILURE_EXIT_CODE, handle_cli_errors
from service.common.errors import SetupError


def verify_target(
    target: Annotated[str, typer.Argument(help="An experiment's key, or a trial's bundle file.")],
    head_hash: Annotated[
        str | None,
        typer.Option("--head", help="An earlier trial.head that the bundle must contain."),
    ] = None,
) -> None:
    """Rebuild an experiment from its log, or replay a trial. Exits with 1 if anything differs."""
    with handle_cli_errors():
        if Path(target).is_file() or target.endswith(".jsonl") or head_hash is not None:
            _verify_bundle(Path(target), head_hash)
        else:
            _verify_experiment(target)


def _verify_experiment(key: str) -> None:
    with open_client() as client:
        path = f"{build_resource_path(key)}/verification"
        response = client.send_request("GET", path, timeout=None)
    for difference in response["differences"]:
        typer.echo(f"Differs: {difference}")
    if response["differences"]:
        raise typer.Exit(FAILURE_EXIT_CODE)
    typer.echo(
        f"The statistics and draws of {key} match its log of {response['decisions']:,} decisions."
    )


def _verify_bundle(path: Path, head_hash: str | None) -> None:
    from msgspec import to_builtins
    from rich.console import Console

    from service.cli.rendering.progress import show_progress_bar
    from service.cli.rendering.status import render_analysis
    from service.trials import verification
    from service.trials.analyses import FINAL_DIFFERS_TEXT

    try:
        with show_progress_bar("Replaying") as on_progress:
            bundle = verification.verify_bundle(path, on_progress)
    except verification.BundleVerificationError as error:
        typer.echo(f"Altered: {error}")
        raise typer.Exit(FAILURE_EXIT_CODE) from None
    head_position = None
    if head_hash is not None:
        head_position = bundle.positions_by_hash.get(head_hash.strip().lower())
        if head_position is None:
            raise SetupError(
                f"No record has the --head hash {head_hash[:100]!r}. If that hash is correct and "
                "predates the export, the bundle was altered."
            )
    header, result = bundle.header, bundle.result
    typer.echo(
        f"All {header['records']:,} records match their hashes, and a replay gives the same "
        f"{bundle.participant_count:,} allocations and the same result.\n{result.statement}"
    )
    if not bundle.is_supported:
        typer.echo(
            "Warning: The data was repaired after the stop, and no longer gives this result."
        )
    if bundle.has_differing_final_analysis:
        typer.echo(f"Warning: {FINAL_DIFFERS_TEXT}")
    final_analysis = to_builtins(bundle.final_analysis)
    Console(highlight=False).print(render_analysis("Final analysis", final_analysis))
    typer.echo(
        f"\nCompare the commitment with the one that was published: {header['commitment']}\n"
        "It covers the design, but not its description."
    )
    if head_position:
        typer.echo(f"The head that you noted is that of record {head_position:,}.")
    else:
        typer.echo(f"Its head is {header['head']}. Check an earlier one with --head.")
