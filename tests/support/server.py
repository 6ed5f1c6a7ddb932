"""The real server on a thread of the test process, with a clock that the test controls."""

import asyncio
import socket
import threading
from datetime import UTC, datetime

import uvicorn
from sqlalchemy import update

from service.app import create_app
from service.common.timestamps import SECOND, to_datetime, to_microseconds
from service.domain.state import MONITOR_INTERVAL
from service.monitoring import monitor
from service.store.database import Database
from service.store.maintenance.migrate import migrate_database
from service.store.tables import uptime
from tests.support.client import ADMIN_KEY, ApiClient

START_TIMEOUT_SECONDS = 30


class _EventDrivenServer(uvicorn.Server):
    """Signals start-up and awaits the exit request with events, where uvicorn polls at 10 Hz."""

    def __init__(self, config):
        super().__init__(config)
        self.started_event, self.exit_event = threading.Event(), asyncio.Event()

    async def main_loop(self):
        self.loop = asyncio.get_running_loop()
        await self.on_tick(0)  # Sets the default response headers.
        self.started_event.set()
        await self.exit_event.wait()


class InProcessServer:
    """Starts when constructed. As a context manager, it stops on exit."""

    def __init__(self, url, now=None, **settings):
        self.url = url
        self.settings = settings
        self.clock_error = 0
        """Microseconds added to the wall clock, but not to the monotonic clock."""
        self.now = now or to_microseconds(datetime(2027, 1, 1, 10, tzinfo=UTC))
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.database = Database(self.url, lambda: self.now + self.clock_error, lambda: self.now)
        migrate_database(self.database)
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        app = create_app(self.database, ADMIN_KEY, **self.settings)
        self._server = _EventDrivenServer(uvicorn.Config(app, log_config=None, ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        assert self._server.started_event.wait(START_TIMEOUT_SECONDS), "the server did not start"
        self.service = self._server.lifespan.state["service"]
        self.api = ApiClient(self.address)

    def stop(self):
        self.api.close()
        if self._thread.is_alive():
            self._server.loop.call_soon_threadsafe(self._server.exit_event.set)
        self._thread.join()
        self.database.close()

    def restart(self, down_seconds=0):
        self.stop()
        self.now += round(down_seconds * SECOND)
        self.start()
        self.run_timers()

    def run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._server.loop).result()

    def advance_clock(self, seconds):
        """Advance the clock by `seconds` without an outage, then run the timers."""

        def advance_with_heartbeat(connection, _now):
            self.now += round(seconds * SECOND)
            connection.execute(update(uptime).values(seen_at=self.now))

        self.run_coroutine(self.service.runtime.write(advance_with_heartbeat))
        self.run_timers()

    def run_timers(self):
        """Write a heartbeat and settle the decisions that are due."""
        self.run_coroutine(self.service.runtime.write_heartbeat())
        self.run_coroutine(self.service.runtime.settle_due_experiments())

    def run_monitor(self):
        """Advance the clock by one monitor interval and check the experiments that are due."""
        self.advance_clock(MONITOR_INTERVAL / SECOND)
        self.run_coroutine(monitor.check_due_experiments(self.service.runtime, idle_factor=0))

    def format_time(self, seconds_from_now=0):
        return to_datetime(self.now + round(seconds_from_now * SECOND)).isoformat()
