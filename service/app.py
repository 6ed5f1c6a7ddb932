"""The composition root: builds the ASGI application and the components that it runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_swagger import patch_fastapi
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from service.api.body import BodyReader
from service.api.container import Service
from service.api.errors import register_error_handlers
from service.api.fast_path import FAST_PATH_ROUTES, FastPathMiddleware
from service.api.openapi import complete_openapi_document
from service.api.routes import (
    apply,
    experiments,
    health,
    keys,
    lifecycle,
    metrics,
    ofrep,
    records,
    repairs,
    simulations,
    trials,
    webhooks,
)
from service.auth.callers import Authenticator
from service.dashboard import pages, sessions
from service.dashboard.rendering import STATIC_DIRECTORY
from service.monitoring import monitor
from service.monitoring.prometheus import ProcessMetrics
from service.monitoring.series_cache import SeriesCache
from service.runtime.runtime import TICK_SECONDS, Runtime
from service.simulations.launcher import SimulationLauncher
from service.store.database import Database
from service.webhooks.delivery import WebhookDispatcher

API_DESCRIPTION = """
Create an experiment, call `/choose` for an arm and `/reward` with the outcome, and read the
experiment to learn when the best arm is known. Press **Authorize** and paste a key to try it here.
"""
KEY_REFRESH_INTERVAL_SECONDS = 1
OUTBOX_POLL_INTERVAL_SECONDS = 1
ROUTERS = (
    experiments.router,
    apply.router,
    lifecycle.router,
    records.router,
    repairs.router,
    simulations.router,
    keys.router,
    trials.router,
    ofrep.router,
    pages.router,
    sessions.router,
    webhooks.router,
    metrics.router,
    health.router,
)


class _ArmwiseApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Return the completed OpenAPI document, which is built once."""
        if self.openapi_schema is None:
            self.openapi_schema = complete_openapi_document(super().openapi())
        return self.openapi_schema


def create_app(database: Database, admin_key: str, *, private_webhooks: bool = False) -> ASGIApp:
    """Return the ASGI application. The caller migrates `database` first and closes it afterwards.

    `admin_key` is the bootstrap admin's API key, and also signs dashboard tokens.
    `private_webhooks` allows webhook URLs that resolve to private addresses.
    """

    @asynccontextmanager
    async def run_lifespan(_: FastAPI) -> AsyncIterator[dict[str, Service]]:
        service = await _start_service(database, admin_key, private_webhooks)
        yield {"service": service}
        service.webhook_dispatcher.cancel_deliveries()
        await service.runtime.stop()

    api = _ArmwiseApi(
        title="Armwise",
        version=version("armwise"),
        description=API_DESCRIPTION,
        lifespan=run_lifespan,
        docs_url=None,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        redirect_slashes=False,
    )
    # Serve Swagger UI from a package and disable its online validator, so /docs works offline.
    patch_fastapi(
        api,
        redirect_from_root_to_docs=False,
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    register_error_handlers(api)
    for router in ROUTERS:
        api.include_router(router)
    api.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    return FastPathMiddleware(api)


async def _start_service(database: Database, admin_key: str, private_webhooks: bool) -> Service:
    process_metrics = ProcessMetrics(FAST_PATH_ROUTES)
    runtime = Runtime(
        database, process_metrics.write_latency.observe, process_metrics.outage_duration.observe
    )
    database.steady_clock.on_jump = process_metrics.clock_jumps.inc
    authenticator = Authenticator(runtime, admin_key)
    webhook_dispatcher = WebhookDispatcher(runtime, allow_private=private_webhooks)
    await runtime.start()
    runtime.schedule_task(KEY_REFRESH_INTERVAL_SECONDS, authenticator.refresh_keys)
    runtime.schedule_task(OUTBOX_POLL_INTERVAL_SECONDS, webhook_dispatcher.start_deliveries)
    runtime.schedule_task(TICK_SECONDS, partial(monitor.check_due_experiments, runtime))
    return Service(
        runtime=runtime,
        authenticator=authenticator,
        body_reader=BodyReader(),
        simulation_launcher=SimulationLauncher(),
        webhook_dispatcher=webhook_dispatcher,
        metrics=process_metrics,
        series_cache=SeriesCache(),
    )
