"""Routes that create, clone, list and read experiments."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from service.api.access_control import STATUS_READER_ROLES, AuthenticatedRoute, require_roles
from service.api.dependencies import BodyAuthorDep, CallerDep, JsonBodyDep, RuntimeDep
from service.api.parameters import (
    DEFAULT_PAGE_SIZE,
    AfterKeyQuery,
    ExperimentKeyPath,
    PageSizeQuery,
)
from service.operations import experiments
from service.schemas.api_keys import Role
from service.schemas.definition import Definition
from service.schemas.management import Clone
from service.schemas.responses import Created, Page, StatusDocument

router = APIRouter(prefix="/experiments", tags=["Experiments"], route_class=AuthenticatedRoute)

ALREADY_EXISTS_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": StatusDocument, "description": "An identical experiment already exists."}
}


@router.post(
    "",
    operation_id="create_experiment",
    status_code=201,
    responses=ALREADY_EXISTS_RESPONSES,
    dependencies=[require_roles(Role.ADMIN, defer_experiment_check=True)],
)
async def create_experiment(
    definition: Definition,
    document: JsonBodyDep,
    runtime: RuntimeDep,
    caller: CallerDep,
    author: BodyAuthorDep,
    response: Response,
) -> Created:
    """Idempotent: the same body again returns 200, and a different body with that key 409."""
    result = await experiments.create_experiment(
        runtime=runtime, caller=caller, author=author, definition=definition, request_body=document
    )
    response.status_code = 201 if result.is_new else 200
    return result.status


@router.post(
    "/{key}/clone",
    operation_id="clone_experiment",
    status_code=201,
    responses=ALREADY_EXISTS_RESPONSES,
)
async def clone_experiment(
    key: ExperimentKeyPath,
    body: Clone,
    runtime: RuntimeDep,
    caller: CallerDep,
    author: BodyAuthorDep,
    response: Response,
) -> Created:
    """Create an experiment with the same settings, without retired arms and with no data."""
    overrides = body.model_dump(exclude={"reason"})
    result = await experiments.clone_experiment(
        runtime=runtime, caller=caller, author=author, key=key, overrides=overrides
    )
    response.status_code = 201 if result.is_new else 200
    return result.status


@router.get(
    "",
    operation_id="list_experiments",
    dependencies=[require_roles(*STATUS_READER_ROLES, defer_experiment_check=True)],
)
async def list_experiments(
    runtime: RuntimeDep,
    caller: CallerDep,
    after: AfterKeyQuery = None,
    limit: PageSizeQuery = DEFAULT_PAGE_SIZE,
    archived: Annotated[bool, Query(description="List archived experiments instead.")] = False,
) -> Page:
    """List the experiments that the API key may access, ordered by key."""
    return await experiments.list_experiments(
        runtime=runtime, caller=caller, after=after, limit=limit, archived=archived
    )


@router.get(
    "/{key}", operation_id="read_experiment", dependencies=[require_roles(*STATUS_READER_ROLES)]
)
async def read_experiment(
    key: ExperimentKeyPath, runtime: RuntimeDep, caller: CallerDep
) -> StatusDocument:
    """Reflects every acknowledged write. Polling does not weaken the result's guarantee."""
    return await experiments.read_experiment(runtime=runtime, caller=caller, key=key)
