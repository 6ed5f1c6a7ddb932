"""Execute the plans of one request in one write transaction."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection

from service.common import limits
from service.common.errors import Problem
from service.engine.commands import DeferralError
from service.engine.management import amendments, creation, edits
from service.engine.management.apply.files import ApplyError
from service.engine.management.apply.planning import FilePlan
from service.engine.repository import load_experiment
from service.engine.rollout.durations import close_if_expired
from service.engine.unit_of_work import UnitOfWork
from service.schemas.management import Edit
from service.schemas.requests import Author
from service.store import experiments

MAX_TRANSACTION_SECONDS = 2.0
"""Other writes wait for the transaction, and would fail with 503 after 3 seconds."""


def check_operation_count(plans: Sequence[FilePlan]) -> None:
    """Raise a `Problem` if `plans` have too many operations for one transaction."""
    if (count := sum(plan.operation_count for plan in plans)) > limits.MAX_APPLIED_OPERATIONS:
        raise _build_size_error(
            f"The files need {count} creations, edits and added arms; expected at most "
            f"{limits.MAX_APPLIED_OPERATIONS}"
        )


def execute_plans(work: UnitOfWork, plans: Sequence[FilePlan], author: Author) -> None:
    """Execute and save `plans`, as `author`. After an exception, `work` must be rolled back.

    Raises `DeferralError` if a lock is held or a plan is stale, and `ApplyError` with the first
    failure of each plan. The experiments are private copies, so a rollback affects no cache.
    """
    deadline = time.monotonic() + MAX_TRANSACTION_SECONDS
    pending_plans = sorted((plan for plan in plans if plan.operation_count), key=_get_sort_key)
    _lock_experiments(work.connection, {plan.row.id for plan in pending_plans if plan.row})
    _check_plans_are_current(work.connection, plans)
    errors = []
    for plan in pending_plans:
        file_author = Author(author.actor, author.reason or f"Applied from {plan.file.name}")
        try:
            _execute_plan(work, plan, file_author, deadline)
        except TimeoutError:
            cause = f"The changes would block other writes for over {MAX_TRANSACTION_SECONDS:g} s"
            raise _build_size_error(cause) from None
        except Problem as problem:
            errors.append(plan.file.build_error(problem))
    if errors:
        raise ApplyError(errors)
    work.save_changes()


def _get_sort_key(plan: FilePlan) -> tuple[bool, bool, str]:
    """A share that is lowered comes first, because it frees its part of a layer."""
    lowers_traffic = any(
        change.field == "traffic" and change.after < change.before for change in plan.changes
    )
    return not lowers_traffic, plan.row is None, plan.file.definition.key


def _lock_experiments(connection: Connection, experiment_ids: set[int]) -> None:
    """Each wait is brief, so a deadlock with another replica ends in a retry."""
    if not experiments.try_lock_apply(connection):
        raise DeferralError
    locked_versions, _ = experiments.lock_states(connection, experiment_ids)
    for experiment_id in sorted(experiment_ids - locked_versions.keys()):
        experiments.wait_for_lock(connection, experiment_id)
        if not experiments.lock_states(connection, {experiment_id})[0]:
            raise DeferralError


def _check_plans_are_current(connection: Connection, plans: Sequence[FilePlan]) -> None:
    """If the rows are unchanged, so are the differences: retiring an arm can only remove one.

    Files without changes are checked too, or two requests could each leave half of their values.
    """
    ids_by_key = experiments.load_ids(connection, [plan.file.definition.key for plan in plans])
    rows = experiments.load_definitions(connection, ids_by_key.values())
    if set(rows) != {plan.row for plan in plans if plan.row}:
        raise DeferralError


def _execute_plan(work: UnitOfWork, plan: FilePlan, author: Author, deadline: float) -> None:
    _check_deadline(deadline)
    if plan.row is None:
        file = plan.file
        creation.create_experiment(
            work, definition=file.definition, request_body=file.body, author=author
        )
        return
    experiment = load_experiment(work.connection, plan.row.id)
    experiment.state.advance_clock(work.now)
    close_if_expired(work, experiment)
    if plan.edit_fields:
        edits.edit_experiment(work, experiment, author=author, edit=Edit(**plan.edit_fields))
        work.flush_log()
    for arm in plan.new_arms:
        _check_deadline(deadline)
        amendments.add_arm(work, experiment, author=author, arm=arm)
        work.flush_log()


def _check_deadline(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError


def _build_size_error(cause: str) -> Problem:
    detail = f"Nothing was applied. {cause}. Apply the changes in several smaller steps."
    return Problem(422, "too_many_changes", detail)
