"""`armwise apply`."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from service.cli.connection import open_client
from service.cli.error_handling import describe_error, handle_cli_errors
from service.cli.options import JsonFlag, ReasonOption
from service.cli.parsing import YAML_SUFFIXES, load_config_file
from service.common.errors import SetupError
from service.common.limits import MAX_APPLIED_FILES

DEFINITION_SUFFIXES = (".json", *YAML_SUFFIXES)
DIFFERENCES_EXIT_CODE = 4
LABELS_BY_ACTION = {"create": "created", "update": "updated", "none": "unchanged"}
DRY_RUN_LABELS_BY_ACTION = LABELS_BY_ACTION | {"create": "to create", "update": "to update"}


def apply_files(
    paths: Annotated[
        list[Path], typer.Argument(help="JSON or YAML definitions, or directories of them.")
    ],
    is_dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the differences, and store nothing.")
    ] = False,
    is_check: Annotated[
        bool, typer.Option("--check", help="As --dry-run, but exit with 4 if anything differs.")
    ] = False,
    reason: ReasonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Create or edit experiments to match their files. Idempotent, and all or nothing."""
    with handle_cli_errors():
        files = _load_files(paths)
    body = {"files": files, "dry_run": is_dry_run or is_check, "reason": reason}
    with open_client() as client:
        result = client.send_idempotent_request("/apply", body)
    typer.echo(json.dumps(result, indent=2) if as_json else "\n".join(_format_result(result)))
    if is_check and any(file["action"] != "none" for file in result["files"]):
        raise typer.Exit(DIFFERENCES_EXIT_CODE)


def _load_files(paths: list[Path]) -> list[dict[str, Any]]:
    """Read each file once, and raise `SetupError` with every path that cannot be read."""
    paths_by_target: dict[str, Path] = {}
    files, messages = [], []
    for path in paths:
        file_paths = list(_find_definition_paths(path)) if path.is_dir() else [path]
        if not file_paths:
            messages.append(f"{path} has no files that end in {', '.join(DEFINITION_SUFFIXES)}.")
        for file_path in file_paths:
            paths_by_target.setdefault(os.path.realpath(file_path), file_path)
    if len(paths_by_target) > MAX_APPLIED_FILES:
        raise SetupError(
            f"The paths hold {len(paths_by_target):,} files; expected at most "
            f"{MAX_APPLIED_FILES:,}. Apply them in several commands."
        )
    for path in paths_by_target.values():
        try:
            files.append(
                {"name": typer.format_filename(path), "definition": load_config_file(path)}
            )
        except (SetupError, OSError) as error:
            messages.append(describe_error(error))
    if messages:
        raise SetupError("\n".join(["Nothing was applied.", *messages]))
    return files


def _find_definition_paths(directory: Path) -> Iterator[Path]:
    """Hidden entries are skipped: editors and Kubernetes volumes keep copies in them."""
    for path in sorted(directory.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _find_definition_paths(path)
        elif path.suffix.lower() in DEFINITION_SUFFIXES:
            yield path


def _format_result(result: dict[str, Any]) -> Iterator[str]:
    labels = DRY_RUN_LABELS_BY_ACTION if result["dry_run"] else LABELS_BY_ACTION
    for file in result["files"]:
        if file["action"] != "none" or file["notes"]:
            yield f"{file['experiment']}: {labels[file['action']]} ({file['file']})"
        for change in file["changes"]:
            before, after = (
                json.dumps(change[name], ensure_ascii=False) for name in ("before", "after")
            )
            yield f"  {change['field']}: {before} -> {after}"
        for note in file["notes"]:
            yield f"  Note: {note}"
    counts = Counter(file["action"] for file in result["files"])
    summary = ", ".join(f"{counts[action]:,} {label}" for action, label in labels.items())
    yield f"Dry run: {summary}. Nothing was stored." if result["dry_run"] else f"{summary}."
