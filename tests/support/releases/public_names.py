"""Snapshot the names that callers depend on: python -m tests.support.releases.public_names VERSION

Add a snapshot for each release. Never replace a released one.
"""

import json
import sys
import tempfile
from pathlib import Path

from typer.main import get_command

from service.cli.main import app
from tests.support.server import InProcessServer

SNAPSHOT_DIRECTORY = Path(__file__).parents[2] / "service/api/snapshots"


def list_operation_ids(document):
    return {
        f"{method.upper()} {path}": operation["operationId"]
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }


def list_cli_flags(command=None, path="armwise"):
    """Return the flags of `command` and of each of its subcommands, by command line."""
    command = command or get_command(app)
    options = [parameter for parameter in command.params if parameter.param_type_name == "option"]
    flags = {
        path: sorted(flag for option in options for flag in (*option.opts, *option.secondary_opts))
    }
    for name, subcommand in getattr(command, "commands", {}).items():
        flags |= list_cli_flags(subcommand, f"{path} {name}")
    return flags


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as directory,
        InProcessServer(f"sqlite:///{directory}/armwise.db") as server,
    ):
        openapi = server.api.request_json("GET", "/openapi.json")
    snapshot = {
        "operation_ids": list_operation_ids(openapi),
        "schema_names": sorted(openapi["components"]["schemas"]),
        "cli_flags": list_cli_flags(),
    }
    with (SNAPSHOT_DIRECTORY / f"{sys.argv[1]}.json").open("x") as file:
        file.write(json.dumps(snapshot, indent=2) + "\n")
