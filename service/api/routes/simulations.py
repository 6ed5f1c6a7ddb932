"""The route that simulates an experiment before it is launched."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from fastapi import APIRouter, Depends, Request, Response

from policies.simulation.characteristics import Characteristics
from policies.simulation.simulate import Simulation
from service.api.access_control import AuthenticatedRoute, require_roles
from service.api.change_log import skip_change_log
from service.api.dependencies import JsonBodyDep, ServiceDep
from service.schemas.api_keys import Role
from service.schemas.fields import encode_payload
from service.simulations.study import Study

router = APIRouter(tags=["Simulations"], route_class=AuthenticatedRoute)


@router.post(
    "/simulations",
    operation_id="simulate",
    summary="Simulate",
    response_model=Simulation | Characteristics,
    dependencies=[
        require_roles(Role.ADMIN, Role.READ, defer_experiment_check=True),
        Depends(skip_change_log),
    ],
)
async def simulate_study(
    study: Study, document: JsonBodyDep, service: ServiceDep, request: Request
) -> Response:
    """Runs the service's own policy and stopping code in a subprocess. Stores nothing."""
    simulation = service.simulation_launcher.run_study(study, encode_payload(document))
    report_json = await _run_until_disconnect(simulation, request)
    return Response(report_json, media_type="application/json")


async def _run_until_disconnect(coroutine: Coroutine[Any, Any, bytes], request: Request) -> bytes:
    """Return the result of `coroutine`, or cancel it and return no bytes if the client leaves."""
    task = asyncio.create_task(coroutine)
    # The body has been read, so the next ASGI message can only be a disconnect.
    disconnect = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((task, disconnect), return_when=asyncio.FIRST_COMPLETED)
        return task.result() if task.done() else b""
    finally:
        task.cancel()
        disconnect.cancel()
