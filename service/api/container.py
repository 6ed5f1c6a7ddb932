"""The objects that all requests of a process share."""

from dataclasses import dataclass

from service.api.body import BodyReader
from service.auth.callers import Authenticator
from service.monitoring.prometheus import ProcessMetrics
from service.monitoring.series_cache import SeriesCache
from service.runtime.runtime import Runtime
from service.simulations.launcher import SimulationLauncher
from service.webhooks.delivery import WebhookDispatcher


@dataclass(frozen=True)
class Service:
    """The process-wide components. The app's lifespan stores this in each request's state."""

    runtime: Runtime
    authenticator: Authenticator
    body_reader: BodyReader
    simulation_launcher: SimulationLauncher
    webhook_dispatcher: WebhookDispatcher
    metrics: ProcessMetrics
    series_cache: SeriesCache
