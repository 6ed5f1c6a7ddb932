"""The route that Prometheus scrapes."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from service.api.access_control import AuthenticatedRoute, require_roles
from service.api.dependencies import ServiceDep
from service.monitoring.prometheus import render_metrics
from service.schemas.api_keys import Role

router = APIRouter(tags=["Health"], route_class=AuthenticatedRoute)


@router.get(
    "/metrics",
    operation_id="metrics",
    summary="Metrics",
    response_class=PlainTextResponse,
    dependencies=[require_roles(Role.ADMIN, Role.READ)],
)
async def read_metrics(service: ServiceDep) -> PlainTextResponse:
    """While the database is unavailable, this returns only the replica's own metrics."""
    text = await render_metrics(
        runtime=service.runtime, process_metrics=service.metrics, series_cache=service.series_cache
    )
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
