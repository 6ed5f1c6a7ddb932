"""Routes that read what an experiment has recorded."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from service.api.access_control import STATUS_READER_ROLES, AuthenticatedRoute, require_roles
from service.api.dependencies import CallerDep, RuntimeDep
from service.api.parameters import (
    DEFAULT_PAGE_SIZE,
    AfterPositionQuery,
    ExperimentKeyPath,
    PageSizeQuery,
)
from service.operations import records
from service.queries.export import ExportFormat
from service.schemas.api_keys import Role
from service.schemas.fields import Name
from service.schemas.records import Assignment, Assignments, Audit, History, Verification

router = APIRouter(tags=["Records"], route_class=AuthenticatedRoute)

EXPORT_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}


@router.get(
    "/assignments",
    operation_id="list_assignments",
    dependencies=[require_roles(Role.ADMIN, Role.SERVE, Role.READ, defer_experiment_check=True)],
    response_model_exclude_unset=True,
)
async def list_assignments(
    unit: Annotated[Name, Query()], runtime: RuntimeDep, caller: CallerDep
) -> Assignments:
    """List a unit's decisions, under any of its names, in all experiments except trials."""
    return await records.list_assignments(runtime=runtime, caller=caller, unit=unit)


@router.get(
    "/experiments/{key}/assignment",
    operation_id="look_up",
    summary="Look Up",
    response_model_exclude_unset=True,
    dependencies=[require_roles(Role.ADMIN, Role.SERVE, Role.READ, Role.UNBLINDED, Role.DISPENSER)],
)
async def read_assignment(
    key: ExperimentKeyPath, unit: Annotated[Name, Query()], runtime: RuntimeDep
) -> Assignment:
    """Return a unit's decision without enrolling it. A unit that is not enrolled returns 404."""
    return await records.read_assignment(runtime=runtime, key=key, unit=unit)


@router.get(
    "/experiments/{key}/history",
    operation_id="history",
    summary="History",
    dependencies=[require_roles(Role.ADMIN, Role.READ)],
)
async def read_history(key: ExperimentKeyPath, runtime: RuntimeDep) -> History:
    """Return the allocation, means, lift and evidence as they were observed over time."""
    return await records.read_history(runtime=runtime, key=key)


@router.get(
    "/experiments/{key}/audit",
    operation_id="audit",
    summary="Audit",
    dependencies=[require_roles(*STATUS_READER_ROLES)],
)
async def read_audit(
    key: ExperimentKeyPath,
    runtime: RuntimeDep,
    after: AfterPositionQuery = 0,
    limit: PageSizeQuery = DEFAULT_PAGE_SIZE,
) -> Audit:
    """List each change with its actor, time and reason, oldest first."""
    return await records.read_experiment_audit(runtime=runtime, key=key, after=after, limit=limit)


@router.get(
    "/experiments/{key}/export",
    operation_id="export_log",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in EXPORT_MEDIA_TYPES.values()}}},
    dependencies=[require_roles(*STATUS_READER_ROLES)],
)
async def export_log(
    key: ExperimentKeyPath, runtime: RuntimeDep, caller: CallerDep, format: ExportFormat = "csv"
) -> StreamingResponse:
    """Export every decision, with its probabilities and outcome."""
    chunks = await records.export_decisions(
        runtime=runtime, caller=caller, key=key, export_format=format
    )
    return StreamingResponse(
        chunks,
        media_type=EXPORT_MEDIA_TYPES[format],
        headers={"Content-Disposition": f'attachment; filename="{key}.{format}"'},
    )


@router.get(
    "/experiments/{key}/verification",
    operation_id="verify",
    summary="Verify",
    dependencies=[require_roles(Role.ADMIN, Role.READ)],
)
async def verify_statistics(key: ExperimentKeyPath, runtime: RuntimeDep) -> Verification:
    """Rebuild the statistics and replay the draws from the whole log, and list any mismatches."""
    return await records.verify_statistics(runtime=runtime, key=key)
