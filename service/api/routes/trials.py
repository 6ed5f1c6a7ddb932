"""The routes that only trials have."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from fastapi.responses import StreamingResponse

from service.api.access_control import AuthenticatedRoute, require_roles
from service.api.dependencies import BodyAuthorDep, CallerDep, RuntimeDep
from service.api.parameters import ExperimentKeyPath
from service.operations import trials
from service.schemas.api_keys import Role
from service.schemas.fields import Reason
from service.schemas.requests import Author
from service.schemas.responses import StatusDocument
from service.schemas.trials import Kit, Withdrawal

router = APIRouter(prefix="/experiments/{key}", tags=["Trials"], route_class=AuthenticatedRoute)

BUNDLE_MEDIA_TYPE = "application/x-ndjson"


@router.post("/withdrawals", operation_id="withdraw", summary="Withdraw")
async def withdraw_participant(
    key: ExperimentKeyPath, body: Withdrawal, runtime: RuntimeDep, author: BodyAuthorDep
) -> StatusDocument:
    """The participant stays randomised. An outcome that is not yet reported becomes missing."""
    return await trials.withdraw_participant(
        runtime=runtime, author=author, key=key, unit=body.unit
    )


@router.get(
    "/kits/{code}",
    operation_id="resolve_kit",
    dependencies=[require_roles(Role.DISPENSER, Role.UNBLINDED)],
)
async def resolve_kit(
    key: ExperimentKeyPath,
    code: Annotated[str, Path(max_length=40)],
    reason: Annotated[
        Reason, Query(description="The reason to record in the audit log. Do not name the arm.")
    ],
    runtime: RuntimeDep,
    caller: CallerDep,
) -> Kit:
    """Return one participant's arm, for the pharmacy or an emergency. It is audited first."""
    author = Author(caller.name, reason)
    return await trials.resolve_kit(runtime=runtime, author=author, key=key, kit_code=code)


@router.get(
    "/bundle",
    operation_id="export_bundle",
    response_class=StreamingResponse,
    responses={200: {"content": {BUNDLE_MEDIA_TYPE: {}}}},
    dependencies=[require_roles(Role.UNBLINDED)],
)
async def export_bundle(
    key: ExperimentKeyPath, runtime: RuntimeDep, caller: CallerDep
) -> StreamingResponse:
    """After the final analysis: the design, the secret and every record, for `armwise verify`."""
    return StreamingResponse(
        await trials.export_bundle(runtime=runtime, caller=caller, key=key),
        media_type=BUNDLE_MEDIA_TYPE,
        headers={"Content-Disposition": f'attachment; filename="{key}.bundle.jsonl"'},
    )
