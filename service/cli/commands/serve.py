"""`armwise serve`."""

import shlex
import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from service.cli.error_handling import handle_cli_errors

if TYPE_CHECKING:
    from service.common.settings import Settings


def start_server(
    host: Annotated[str, typer.Option("--host", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", min=0, max=65535, help="0 selects a free port.")
    ] = 8000,
    worker_count: Annotated[
        int,
        typer.Option("--workers", min=1, help="Worker processes. More than 1 requires PostgreSQL."),
    ] = 1,
) -> None:
    """Migrate the database and serve."""
    from service.common.settings import load_settings
    from service.server import run_server

    with handle_cli_errors():
        settings = load_settings()
        run_server(settings, host, port, worker_count, partial(_print_banner, settings))


def _print_banner(settings: "Settings", base_url: str, database_name: str) -> None:
    key_expression = f"$(cat {shlex.quote(str(settings.key_file))})"
    if settings.admin_key:
        key_expression = '"$ARMWISE_ADMIN_KEY"'
    typer.echo(
        f"Armwise is serving at {base_url} (API docs: {base_url}/docs)\n"
        f"Data: {database_name}\n"
        "To call it with the admin key:\n"
        f"  export ARMWISE_KEY={key_expression}\n"
        f'  curl -H "Authorization: Bearer $ARMWISE_KEY" {base_url}/experiments\n'
        f"Dashboard: {_format_dashboard_link(settings, base_url)}"
    )


def _format_dashboard_link(settings: "Settings", base_url: str) -> str:
    from service.auth.callers import hash_api_key
    from service.auth.tokens import TokenSigner

    # Only a terminal gets a token: in a log, it would authenticate any reader for 15 minutes.
    if not sys.stdout.isatty():
        return f"{base_url} (`armwise open` signs you in)"
    admin_key = settings.get_admin_key() or ""
    token = TokenSigner(admin_key).issue_token("link", hash_api_key(admin_key.encode()))
    return f"{base_url}/sign-in#{token}"
