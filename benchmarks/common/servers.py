"""Start Armwise on loopback, pinned to one core. The benchmark itself runs on the other core."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support.client import ApiClient
from tests.support.postgresql import PostgresqlCluster
from tests.support.process import ServerProcess

SERVER_CORE, CLIENT_CORE = 0, 1


@contextmanager
def use_server_core() -> Iterator[None]:
    """Pin the processes that the block starts to `SERVER_CORE`, then move to `CLIENT_CORE`."""
    os.sched_setaffinity(0, {SERVER_CORE})
    try:
        yield
    finally:
        os.sched_setaffinity(0, {CLIENT_CORE})


@contextmanager
def run_server(*, use_postgresql: bool = False) -> Iterator[ServerProcess]:
    """Yield a ready `armwise serve` process with a temporary database."""
    with tempfile.TemporaryDirectory() as directory:
        with use_server_core():
            cluster = PostgresqlCluster() if use_postgresql else None
            url = cluster.create_database() if cluster else f"sqlite:///{directory}/armwise.db"
            server = ServerProcess(Path(directory), url, webhooks_allow_private=True)
        try:
            yield server.wait_until_ready()
        finally:
            server.stop()
            if cluster:
                cluster.remove()


def create_experiments(
    api: ApiClient,
    key_prefix: str = "e",
    experiment_count: int = 1,
    arm_count: int = 10,
    **options: Any,
) -> None:
    """Create unseeded experiments with numbered arms, and the keys PREFIX-1, PREFIX-2 and so on."""
    for suffix in range(1, experiment_count + 1):
        arm_names = map(str, range(arm_count))
        api.create_experiment(f"{key_prefix}-{suffix}", arm_names, seed=None, **options)


def read_peak_megabytes(server: ServerProcess) -> float:
    """Return the peak resident memory of the server's process."""
    status = Path(f"/proc/{server.popen.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
