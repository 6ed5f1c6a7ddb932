"""Routes that manage API keys and read the installation's audit log."""

from fastapi import APIRouter

from service.api.access_control import AuthenticatedRoute, require_roles
from service.api.dependencies import (
    BodyAuthorDep,
    CallerDep,
    QueryAuthorDep,
    RuntimeDep,
    ServiceDep,
)
from service.api.parameters import (
    DEFAULT_PAGE_SIZE,
    AfterPositionQuery,
    PageSizeQuery,
    ResourceIdPath,
)
from service.auth import api_keys
from service.operations import records
from service.schemas.api_keys import Keys, MadeKey, NewKey, Role
from service.schemas.records import Audit

router = APIRouter(tags=["Access"], route_class=AuthenticatedRoute)

KEY_MANAGERS = require_roles(Role.ADMIN, Role.UNBLINDED, defer_experiment_check=[Role.UNBLINDED])


@router.post(
    "/keys",
    operation_id="make_key",
    summary="Make Key",
    status_code=201,
    dependencies=[KEY_MANAGERS],
)
async def create_key(
    body: NewKey, runtime: RuntimeDep, caller: CallerDep, author: BodyAuthorDep
) -> MadeKey:
    """Only an `unblinded` key can create `unblinded` and `dispenser` keys, for its own trial."""
    return await api_keys.create_api_key(
        runtime=runtime, caller=caller, author=author, new_key=body
    )


@router.get("/keys", operation_id="list_keys", dependencies=[KEY_MANAGERS])
async def list_keys(runtime: RuntimeDep, caller: CallerDep) -> Keys:
    """List the API keys, except the admin key that the service is started with."""
    return await api_keys.list_api_keys(runtime=runtime, caller=caller)


@router.delete(
    "/keys/{id}", operation_id="revoke_key", status_code=204, dependencies=[KEY_MANAGERS]
)
async def revoke_key(
    id: ResourceIdPath, service: ServiceDep, caller: CallerDep, author: QueryAuthorDep
) -> None:
    """Takes effect immediately on this replica, and within about a second on the others."""
    await api_keys.revoke_api_key(
        runtime=service.runtime,
        authenticator=service.authenticator,
        caller=caller,
        author=author,
        key_id=id,
    )


@router.get("/audit", operation_id="installation_audit", summary="Installation Audit")
async def read_installation_audit(
    runtime: RuntimeDep, after: AfterPositionQuery = 0, limit: PageSizeQuery = DEFAULT_PAGE_SIZE
) -> Audit:
    """List changes to keys and webhooks, and deletions of experiments, oldest first."""
    return await records.read_installation_audit(runtime=runtime, after=after, limit=limit)
