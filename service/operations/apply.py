"""Create and edit experiments until they match their definition files, all or nothing."""

import asyncio
import random
import time
from collections.abc import Sequence
from contextlib import suppress

from service.auth.callers import Caller, build_forbidden_error
from service.common.errors import build_invalid_request_error, build_unavailable_error
from service.engine.commands import DeferralError
from service.engine.management.apply import execution
from service.engine.management.apply.files import ApplyError, ParsedFile, parse_files
from service.engine.management.apply.planning import FilePlan, build_plan
from service.engine.unit_of_work import UnitOfWork
from service.runtime.runtime import Runtime
from service.schemas.apply import Applied, Apply, FileError
from service.schemas.requests import Author
from service.store import experiments
from service.store.experiments import Stage

RETRY_TIMEOUT_SECONDS = 10
MAX_RETRY_DELAY_SECONDS = 0.2


class _DryRunRollbackError(Exception):
    """Rolls back the transaction of a dry run that succeeded."""


async def apply_files(
    *, runtime: Runtime, caller: Caller, author: Author, request: Apply
) -> Applied:
    """Apply the files of `request`, or raise `ApplyError` with the errors of all of them.

    The comparison runs outside the write thread, and is repeated if its input changes before the
    write. Without differences, no write transaction is opened.
    """
    files, parse_errors = await asyncio.to_thread(parse_files, request.files)
    _check_access(caller, files)
    deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
    while True:
        plans = await _build_plans(runtime, files)
        if errors := [*parse_errors, *_list_plan_errors(plans)]:
            raise ApplyError(errors)
        with suppress(DeferralError):
            await _write_plans(runtime, plans, author, is_dry_run=request.dry_run)
            return Applied(dry_run=request.dry_run, files=[plan.build_report() for plan in plans])
        if time.monotonic() > deadline:
            raise build_unavailable_error()
        await asyncio.sleep(random.uniform(0, MAX_RETRY_DELAY_SECONDS))


def _check_access(caller: Caller, files: Sequence[ParsedFile]) -> None:
    allowed_keys = caller.allowed_experiments
    problem = build_forbidden_error("key: the API key is restricted to other experiments.")
    if allowed_keys is not None and (
        forbidden_files := [file for file in files if file.definition.key not in allowed_keys]
    ):
        raise ApplyError([file.build_error(problem, "key") for file in forbidden_files])


async def _build_plans(runtime: Runtime, files: Sequence[ParsedFile]) -> list[FilePlan]:
    keys, stages = [file.definition.key for file in files], (Stage.LIVE, Stage.ARCHIVED)
    rows = await runtime.read(
        lambda connection, _: experiments.load_all_with_state(connection, stages, keys)
    )
    rows_by_key = {row.experiment_row.key: row for row in rows}
    return await asyncio.to_thread(
        lambda: [build_plan(file, rows_by_key.get(file.definition.key)) for file in files]
    )


def _list_plan_errors(plans: Sequence[FilePlan]) -> list[FileError]:
    problem = build_invalid_request_error(
        "trial: apply creates no trial, because the custodian's key would be printed to a deploy "
        "log. Create it once with `armwise create`."
    )
    errors = []
    for plan in plans:
        errors += plan.errors
        if plan.row is None and plan.file.definition.trial:
            errors.append(plan.file.build_error(problem, "trial"))
    return errors


async def _write_plans(
    runtime: Runtime, plans: Sequence[FilePlan], author: Author, *, is_dry_run: bool
) -> None:
    def execute_plans(work: UnitOfWork) -> None:
        execution.execute_plans(work, plans, author)
        if is_dry_run:
            raise _DryRunRollbackError

    if any(plan.operation_count for plan in plans):
        execution.check_operation_count(plans)
        with suppress(_DryRunRollbackError):
            await runtime.write_unit_of_work(execute_plans)
