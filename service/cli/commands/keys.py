"""`armwise keys create`, `list` and `revoke`."""

import json
from typing import Annotated
from urllib.parse import urlencode

import typer

from service.cli.connection import build_resource_path, open_client
from service.cli.options import JsonFlag, ReasonOption
from service.cli.rendering.tables import print_table

app = typer.Typer(
    help="Create, list and revoke API keys.", no_args_is_help=True, rich_markup_mode=None
)


@app.command("create")
def create_key(
    name: Annotated[str, typer.Argument(help="The actor name in the audit log.")],
    role: Annotated[
        str, typer.Option("--role", help="serve, read, admin, dispenser or unblinded.")
    ],
    experiment_keys: Annotated[
        list[str] | None,
        typer.Option("--experiment", help="Restrict the key to this experiment. Repeatable."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Create an API key and print its secret, which is shown only once."""
    body = {"name": name, "role": role, "experiments": experiment_keys}
    with open_client() as client:
        response = client.send_request("POST", "/keys", body)
    typer.echo(json.dumps(response, indent=2) if as_json else response["key"])


@app.command("list")
def list_keys(as_json: JsonFlag = False) -> None:
    """List the keys, without their secrets."""
    with open_client() as client:
        keys = client.send_request("GET", "/keys")["keys"]
    if as_json:
        typer.echo(json.dumps(keys, indent=2))
        return
    rows = [
        [key["id"], key["name"], key["role"], ", ".join(key["experiments"] or ["all"])]
        for key in keys
    ]
    print_table(("ID", "Name", "Role", "Experiments"), rows, "There is only the first admin key.")


@app.command("revoke")
def revoke_key(
    id: Annotated[str, typer.Argument(help="The key's ID, from `armwise keys list`.")],
    reason: ReasonOption = None,
) -> None:
    """Revoke a key on every replica."""
    with open_client() as client:
        query_string = f"?{urlencode({'reason': reason})}" if reason else ""
        client.send_request("DELETE", build_resource_path(id, "keys") + query_string)
