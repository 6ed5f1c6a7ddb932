"""Liveness and readiness probes for supervisors and load balancers. They need no API key."""

from fastapi import APIRouter

from service.api.dependencies import RuntimeDep
from service.common.errors import Problem
from service.schemas.transport import Health

router = APIRouter(tags=["Health"])


@router.get("/healthz", operation_id="is_alive", summary="Is Alive", openapi_extra={"security": []})
async def check_liveness() -> Health:
    """Succeeds while the process responds, whatever the state of the database."""
    return Health(status="ok")


@router.get("/readyz", operation_id="is_ready", summary="Is Ready", openapi_extra={"security": []})
async def check_readiness(runtime: RuntimeDep) -> Health:
    """Succeeds if the process's last heartbeat, attempted every second, reached the database."""
    if not runtime.is_ready:
        raise Problem(503, "database_unavailable", "The database is not accepting writes.")
    return Health(status="ok")
