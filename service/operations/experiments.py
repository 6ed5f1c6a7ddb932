"""Create, clone, list, read, change and delete experiments."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection

from service.auth.api_keys import create_custodian_key
from service.auth.callers import Caller
from service.domain.experiment import Experiment
from service.engine.management import configs, creation, lifecycle
from service.engine.repository import load_experiment
from service.engine.unit_of_work import UnitOfWork
from service.operations.blinding import audit_unblinded_read
from service.protocols import select_view
from service.queries.status import build_status, read_page
from service.runtime.runtime import Runtime
from service.schemas.definition import Definition
from service.schemas.requests import Author
from service.schemas.responses import Created, Page, StatusDocument
from service.store.experiments import Stage


class CreationResult(NamedTuple):
    """An experiment's status. `is_new` is False if an identical experiment already existed."""

    status: Created
    is_new: bool


class StatusPage(NamedTuple):
    """A page of full status documents. `next_key` is the `after` of the next page, if any."""

    statuses: list[StatusDocument]
    next_key: str | None


async def create_experiment(
    *,
    runtime: Runtime,
    caller: Caller,
    author: Author,
    definition: Definition,
    request_body: Any,
    audit_detail: dict[str, Any] | None = None,
) -> CreationResult:
    """Create the experiment that `definition` describes, with a custodian key if it is a trial.

    `request_body` is the JSON that `definition` was parsed from; it identifies a repeated request.
    `audit_detail` is the detail of the creation's audit entry, which is empty for None.
    """
    caller.require_experiment_access(definition.key)

    def insert_experiment(work: UnitOfWork) -> CreationResult:
        connection, now = work.connection, work.now
        is_new = creation.create_experiment(
            work,
            definition=definition,
            request_body=request_body,
            author=author,
            detail=audit_detail,
        )
        work.save_changes()
        custodian_key = None
        if is_new and definition.trial:
            custodian_key = create_custodian_key(
                connection, now, trial_key=definition.key, author=author
            )
        # Read in the same transaction, so that no later failure can lose the custodian key.
        status = read_status(connection, now, key=definition.key)
        return CreationResult(Created(**dict(status), custodian_key=custodian_key), is_new)

    return await runtime.write_unit_of_work(insert_experiment)


async def clone_experiment(
    *, runtime: Runtime, caller: Caller, author: Author, key: str, overrides: dict[str, Any]
) -> CreationResult:
    """Create an experiment from the definition of `key`, updated with `overrides`."""

    def build_definition(connection: Connection, _now: int) -> Definition:
        return configs.build_clone_definition(load_experiment(connection, key), overrides)

    return await create_experiment(
        runtime=runtime,
        caller=caller,
        author=author,
        definition=await runtime.read(build_definition),
        request_body=[key, overrides],
        audit_detail={"clone_of": key},
    )


async def list_experiments(
    *, runtime: Runtime, caller: Caller, after: str | None, limit: int, archived: bool
) -> Page:
    """Return up to `limit` summaries that `caller` may access, with keys greater than `after`.

    None for `after` gives the first page. `archived` lists the archived experiments instead of the
    live ones.
    """
    return await runtime.read(_build_page_query(caller, after, limit, archived))


async def list_statuses(
    *, runtime: Runtime, caller: Caller, after: str | None, limit: int, archived: bool
) -> StatusPage:
    """Return up to `limit` blinded status documents, all from one snapshot.

    `after` and `archived` select the same page as in `list_experiments`.
    """
    page_query = _build_page_query(caller, after, limit, archived)

    def read_statuses(connection: Connection, now: int) -> StatusPage:
        page = page_query(connection, now)
        statuses = [read_status(connection, now, key=summary.key) for summary in page.experiments]
        return StatusPage(statuses, page.next)

    return await runtime.read(read_statuses)


async def read_experiment(*, runtime: Runtime, caller: Caller, key: str) -> StatusDocument:
    """Return the status of the experiment `key`, unblinded if `caller` has that role."""
    is_unblinded = await audit_unblinded_read(
        runtime=runtime, caller=caller, key=key, resource="status"
    )
    return await runtime.read(partial(read_status, key=key, is_unblinded=is_unblinded))


async def apply_change(
    *, runtime: Runtime, key: str, change: Callable[[UnitOfWork, Experiment], None]
) -> StatusDocument:
    """Run `change` under the write lock of the experiment `key`, and return the blinded status."""
    await runtime.change_experiment(key, change)
    return await runtime.read(partial(read_status, key=key))


async def delete_experiment(*, runtime: Runtime, author: Author, key: str) -> None:
    """Delete the experiment `key`. Its rows are purged in the background."""
    await runtime.change_experiment(key, partial(lifecycle.delete_experiment, author=author))


def read_status(
    connection: Connection, now: int, *, key: str, is_unblinded: bool = False
) -> StatusDocument:
    """Return the status of the experiment `key` at the timestamp `now`, in microseconds.

    See `select_view` for `is_unblinded`.
    """
    experiment = load_experiment(connection, key)
    view = select_view(experiment.state, is_unblinded=is_unblinded)
    return build_status(connection, now, experiment, view)


def _build_page_query(
    caller: Caller, after: str | None, limit: int, archived: bool
) -> Callable[[Connection, int], Page]:
    return lambda connection, _: read_page(
        connection,
        select_view,
        after=after or "",
        limit=limit,
        stage=Stage.ARCHIVED if archived else Stage.LIVE,
        allowed_keys=caller.allowed_experiments,
    )
