"""Start the service: lock and migrate the database, bind the port, and run the workers."""

import atexit
import gc
import logging
import os
import socket
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from service.app import create_app
from service.common.errors import SetupError
from service.common.log_format import build_log_config
from service.common.settings import Settings, load_settings
from service.monitoring.prometheus import MULTIPROCESS_DIRECTORY_VARIABLE
from service.store.database import Database
from service.store.maintenance.migrate import migrate_database

logger = logging.getLogger(__name__)

SHUTDOWN_TIMEOUT_SECONDS = 8
KEEP_ALIVE_TIMEOUT_SECONDS = 75
"""Longer than clients' and proxies' idle timeouts, so they never send on a closing connection."""


def run_server(
    settings: Settings,
    host: str,
    port: int,
    worker_count: int,
    on_start: Callable[[str, str], None],
) -> None:
    """Serve on `host` and `port` with `worker_count` processes until a signal arrives.

    `on_start` is called with the service's base URL and the database's name before serving starts.
    Raises `SetupError` if the settings are inconsistent or the port is unavailable.
    """
    database = Database(settings.resolved_database_url)
    _validate_settings(settings, database, worker_count)
    database.acquire_file_lock()
    atexit.register(database.close)
    listener = _create_listener(host, port)
    is_new_database = migrate_database(database) is None
    database.write_engine.dispose()

    base_url = _format_base_url(host, listener.getsockname()[1])
    if database.sqlite_path and settings.data_directory.is_dir():
        settings.address_file.write_text(base_url)
    config = uvicorn.Config(
        "service.server:create_worker_app",
        factory=True,
        workers=worker_count,
        lifespan="on",
        ws="none",
        log_config=build_log_config(settings.log_level),
        access_log=False,  # URLs can contain unit IDs.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_TIMEOUT_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    _prepare_admin_key(settings)
    on_start(base_url, str(database))
    fields = {"version": version("armwise"), "address": base_url, "new_database": is_new_database}
    logger.info("Started", extra={"fields": fields})
    if worker_count > 1:
        with tempfile.TemporaryDirectory(prefix="armwise-metrics-") as metrics_directory:
            os.environ[MULTIPROCESS_DIRECTORY_VARIABLE] = metrics_directory
            Multiprocess(config, sockets=[listener]).run()
    else:
        uvicorn.Server(config).run(sockets=[listener])


def create_worker_app() -> ASGIApp:
    """Build the application of one worker process from the environment. Uvicorn calls this."""
    settings = load_settings()
    database = Database(settings.resolved_database_url)
    atexit.register(database.close)
    app = create_app(
        database, settings.get_admin_key() or "", private_webhooks=settings.webhooks_allow_private
    )
    # Imported objects are never freed; freezing them keeps full collections from traversing them.
    gc.freeze()
    gc.set_threshold(20_000)
    # The writer thread releases the GIL at every SQL statement, and must reacquire it quickly.
    sys.setswitchinterval(0.001)
    return app


def _validate_settings(settings: Settings, database: Database, worker_count: int) -> None:
    if database.sqlite_path and worker_count > 1:
        raise SetupError(
            f"--workers is {worker_count}, but SQLite allows one serving process. To run several "
            "workers, set ARMWISE_DATABASE_URL to a PostgreSQL database."
        )
    if not database.sqlite_path and not settings.admin_key:
        raise SetupError(
            "ARMWISE_ADMIN_KEY is required with PostgreSQL, because replicas share no directory to "
            "store a generated key in. Set it to the same long random string on every replica."
        )


def _prepare_admin_key(settings: Settings) -> None:
    """Generate a key file if no admin key exists, or delete one that the environment replaces."""
    admin_key = settings.get_admin_key()
    if not admin_key:
        settings.create_key_file()
        logger.info("Generated a new admin key")
    elif not settings.database_url and settings.read_key_file() not in (None, admin_key):
        # Otherwise a later start without ARMWISE_ADMIN_KEY would reactivate the replaced key.
        settings.key_file.unlink()
        logger.info("Removed the generated admin key, which ARMWISE_ADMIN_KEY replaces")


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None


def _format_base_url(host: str, port: int) -> str:
    """Return a URL for local clients. A wildcard `host` becomes the loopback address."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
