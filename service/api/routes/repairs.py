"""Routes that correct outcomes, void decisions and erase units."""

from fastapi import APIRouter, Depends

from service.api.access_control import AuthenticatedRoute
from service.api.change_log import skip_change_log_for_dry_run
from service.api.dependencies import BodyAuthorDep, RuntimeDep
from service.api.parameters import ExperimentKeyPath
from service.operations import repairs
from service.schemas.repairs import Correction, Erased, Erasure, Repaired, Void

router = APIRouter(
    prefix="/experiments/{key}",
    tags=["Repairs"],
    route_class=AuthenticatedRoute,
    dependencies=[Depends(skip_change_log_for_dry_run)],
)


@router.post("/corrections", operation_id="correct", summary="Correct")
async def correct_outcome(
    key: ExperimentKeyPath, body: Correction, runtime: RuntimeDep, author: BodyAuthorDep
) -> Repaired:
    """Set one decision's outcome, even after its window. The earlier reward stays in the log."""
    return await repairs.correct_outcome(runtime=runtime, author=author, key=key, correction=body)


@router.post("/voids", operation_id="void", summary="Void")
async def void_decisions(
    key: ExperimentKeyPath, body: Void, runtime: RuntimeDep, author: BodyAuthorDep
) -> Repaired:
    """Permanently remove decisions from every statistic. They stay in the log."""
    return await repairs.void_decisions(runtime=runtime, author=author, key=key, void=body)


@router.post("/erasures", operation_id="erase", summary="Erase")
async def erase_units(
    key: ExperimentKeyPath, body: Erasure, runtime: RuntimeDep, author: BodyAuthorDep
) -> Erased:
    """Erase the identifiers of `units`. No count changes, and a unit that returns is new."""
    return await repairs.erase_units(runtime=runtime, author=author, key=key, units=body.units)
