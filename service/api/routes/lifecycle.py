"""Routes that change an experiment or its arms. Each change is audited and idempotent."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends

from service.api.access_control import AuthenticatedRoute
from service.api.dependencies import BodyAuthorDep, CallerDep, QueryAuthorDep, RuntimeDep
from service.api.parameters import ExperimentKeyPath
from service.engine.management import amendments, edits, lifecycle
from service.operations import experiments
from service.schemas.definition import Arm
from service.schemas.enums import ArmState
from service.schemas.management import ArmChange, Edit, Explained, NewArm, Stop
from service.schemas.requests import Author
from service.schemas.responses import StatusDocument

router = APIRouter(prefix="/experiments/{key}", tags=["Lifecycle"], route_class=AuthenticatedRoute)


async def get_author_from_optional_body(caller: CallerDep, body: Explained | None = None) -> Author:
    """Return the author of a change whose body is optional and contains only `reason`."""
    return Author(caller.name, body.reason if body else None)


OptionalBodyAuthorDep = Annotated[Author, Depends(get_author_from_optional_body)]


@router.post("/pause", operation_id="pause", summary="Pause")
async def pause_experiment(
    key: ExperimentKeyPath, runtime: RuntimeDep, author: OptionalBodyAuthorDep
) -> StatusDocument:
    """New units get the fallback. Enrolled units keep their arms, and rewards still count."""
    change = partial(lifecycle.pause_experiment, author=author)
    return await experiments.apply_change(runtime=runtime, key=key, change=change)


@router.post("/resume", operation_id="resume", summary="Resume")
async def resume_experiment(
    key: ExperimentKeyPath, runtime: RuntimeDep, author: OptionalBodyAuthorDep
) -> StatusDocument:
    """Resume enrolment in a paused experiment."""
    change = partial(lifecycle.resume_experiment, author=author)
    return await experiments.apply_change(runtime=runtime, key=key, change=change)


@router.post("/stop", operation_id="stop", summary="Stop")
async def stop_experiment(
    key: ExperimentKeyPath, runtime: RuntimeDep, author: BodyAuthorDep, body: Stop | None = None
) -> StatusDocument:
    """Stop permanently. Every unit gets `winner`, or the fallback if there is none."""
    change = partial(lifecycle.stop_experiment, author=author, winner=body.winner if body else None)
    return await experiments.apply_change(runtime=runtime, key=key, change=change)


@router.post("/archive", operation_id="archive", summary="Archive")
async def archive_experiment(
    key: ExperimentKeyPath, runtime: RuntimeDep, author: OptionalBodyAuthorDep
) -> StatusDocument:
    """Stop the experiment and remove it from the list and the metrics. /choose still works."""
    change = partial(lifecycle.archive_experiment, author=author)
    return await experiments.apply_change(runtime=runtime, key=key, change=change)


@router.patch("", operation_id="edit", summary="Edit")
async def edit_experiment(
    key: ExperimentKeyPath, body: Edit, runtime: RuntimeDep, author: BodyAuthorDep
) -> StatusDocument:
    """Change the description, payloads, grace, traffic or holdback, or the arm that is served."""
    change = partial(edits.edit_experiment, author=author, edit=body)
    return await experiments.apply_change(runtime=runtime, key=key, change=change)


@router.delete("", operation_id="delete", summary="Delete", status_code=204)
async def delete_experiment(
    key: ExperimentKeyPath, runtime: RuntimeDep, author: QueryAuthorDep
) -> None:
    """Permanently delete the experiment and all its data. Its key can then be reused."""
    await experiments.delete_experiment(runtime=runtime, author=author, key=key)


@router.post("/arms", operation_id="add_arm", status_code=201)
async def add_arm(
    key: ExperimentKeyPath, body: NewArm, runtime: RuntimeDep, author: BodyAuthorDep
) -> StatusDocument:
    """Add an arm. The other arms keep their data."""
    arm = Arm(name=body.name, payload=body.payload)
    change = partial(amendments.add_arm, author=author, arm=arm)
    return await experiments.apply_change(runtime=runtime, key=key, change=change)


@router.patch("/arms", operation_id="change_arm")
async def change_arm(
    key: ExperimentKeyPath, body: ArmChange, runtime: RuntimeDep, author: BodyAuthorDep
) -> StatusDocument:
    """Set an arm's state. A paused or retired arm is not served, and retiring is permanent."""
    change = partial(
        amendments.set_arm_state, author=author, name=body.name, target_state=ArmState(body.state)
    )
    return await experiments.apply_change(runtime=runtime, key=key, change=change)
