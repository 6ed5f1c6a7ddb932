"""`armwise demo`."""

import os
import random
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from service.cli.error_handling import handle_cli_errors
from service.common.errors import ServiceUnreachableError, SetupError

if TYPE_CHECKING:
    from service.cli.http_client import ServiceClient

CONVERSION_RATES = {"control": 0.10, "green": 0.13, "blue": 0.09}
BATCH_DELAY_SECONDS = 0.02
"""Slows the traffic enough for the monitor to record a history."""
STARTUP_POLL_SECONDS = 0.1


def run_demo(
    seed: Annotated[
        int | None, typer.Option("--seed", help="A random seed, to reproduce a run.")
    ] = None,
) -> None:
    """Send simulated traffic until an experiment finds its best arm.

    Starts a service if none is running.
    """
    from rich.console import Console

    from service.cli.rendering.progress import show_progress_bar
    from service.cli.rendering.status import render_status
    from service.cli.traffic import simulate_traffic

    console = Console(highlight=False, markup=False)
    key = f"demo-{secrets.token_hex(3)}"
    rates_text = ", ".join(f"{arm} {rate:.0%}" for arm, rate in CONVERSION_RATES.items())
    body = {
        "key": key,
        "description": f"Simulated visitors. They convert at: {rates_text}.",
        "arms": list(CONVERSION_RATES),
        "policy": "track_and_stop",
        "seed": seed,
    }
    with handle_cli_errors(), _connect_or_start_server() as (client, server_process):
        status = client.send_request("POST", "/experiments", body)
        console.print(f"Created {key}. Unknown to Armwise, visitors convert at: {rates_text}.")
        with show_progress_bar("Evidence") as on_progress:
            for status in simulate_traffic(client, key, CONVERSION_RATES, random.Random(seed)):
                on_progress(status["progress"]["fraction"])
                time.sleep(BATCH_DELAY_SECONDS)
        console.print(render_status(status))
        if sys.stdout.isatty():
            console.print(f"\nSee its charts: {client.create_sign_in_link()}", soft_wrap=True)
            if server_process:
                console.print("The service runs until you press Ctrl-C.")
                with suppress(KeyboardInterrupt):
                    server_process.wait()
        else:
            commands = "`armwise serve` and `armwise open`" if server_process else "`armwise open`"
            console.print(f"\nTo see its charts, run {commands}.")


@contextmanager
def _connect_or_start_server() -> Iterator[tuple["ServiceClient", subprocess.Popen[bytes] | None]]:
    """Yield a client, and the server process if one had to be started. Terminates it on exit."""
    from service.cli.http_client import ServiceClient
    from service.common.settings import load_settings

    settings = load_settings()

    def connect_client() -> ServiceClient:
        client = ServiceClient(settings)
        client.send_request("GET", "/readyz")
        return client

    try:
        client = connect_client()
    except ServiceUnreachableError:
        if settings.url:
            raise
    else:
        yield client, None
        return

    port = _find_free_port()
    settings.url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-P", "-m", "service.cli", "serve", "--port", str(port)]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env={"ARMWISE_LOG_LEVEL": "warning"} | os.environ
    ) as process:
        try:
            while process.poll() is None:
                try:
                    client = connect_client()
                except ServiceUnreachableError:
                    time.sleep(STARTUP_POLL_SECONDS)
                else:
                    yield client, process
                    return
            raise SetupError(f"The service exited during start-up with code {process.returncode}.")
        finally:
            process.terminate()


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
    return port
