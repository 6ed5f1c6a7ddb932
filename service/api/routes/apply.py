"""The route behind `armwise apply`."""

from fastapi import APIRouter, Request

from service.api.access_control import AuthenticatedRoute, require_roles
from service.api.change_log import skip_change_log
from service.api.dependencies import BodyAuthorDep, CallerDep, RuntimeDep
from service.operations import apply
from service.schemas.api_keys import Role
from service.schemas.apply import Applied, Apply, ApplyAction

router = APIRouter(tags=["Experiments"], route_class=AuthenticatedRoute)


@router.post(
    "/apply",
    operation_id="apply_files",
    dependencies=[require_roles(Role.ADMIN, defer_experiment_check=True)],
)
async def apply_files(
    body: Apply, request: Request, runtime: RuntimeDep, caller: CallerDep, author: BodyAuthorDep
) -> Applied:
    """Create each experiment, or edit its editable fields. Idempotent, and all or nothing.

    If files are at fault, the problem document has `errors`: a list of objects with `file`,
    `experiment`, `field`, `status`, `code` and `detail`.
    """
    result = await apply.apply_files(runtime=runtime, caller=caller, author=author, request=body)
    if body.dry_run or all(file.action is ApplyAction.NONE for file in result.files):
        await skip_change_log(request)
    return result
