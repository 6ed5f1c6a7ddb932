"""Withdraw a trial's participants, resolve its kit codes and export its bundle."""

from collections.abc import AsyncIterator
from functools import partial

from sqlalchemy import Connection

from service.auth.callers import Caller
from service.domain.experiment import Experiment
from service.engine.repository import load_experiment
from service.engine.unit_of_work import UnitOfWork
from service.operations.blinding import audit_unblinded_read, check_results_visible
from service.operations.experiments import apply_change
from service.runtime.runtime import Runtime
from service.schemas.enums import AuditAction
from service.schemas.requests import Author
from service.schemas.responses import StatusDocument
from service.schemas.trials import Kit
from service.trials import bundle, missing_outcomes
from service.trials.participants import read_kit


async def withdraw_participant(
    *, runtime: Runtime, author: Author, key: str, unit: str
) -> StatusDocument:
    """Withdraw the participant `unit` from the trial `key`, and return the blinded status."""
    change = partial(missing_outcomes.withdraw_participant, author=author, unit=unit)
    return await apply_change(runtime=runtime, key=key, change=change)


async def resolve_kit(*, runtime: Runtime, author: Author, key: str, kit_code: str) -> Kit:
    """Return the arm of `kit_code` in the trial `key`, after committing an audit entry."""

    kit = await runtime.read(
        lambda connection, _: read_kit(load_experiment(connection, key), kit_code)
    )
    append_entry = partial(
        UnitOfWork.append_audit_entry,
        action=AuditAction.KIT_RESOLVED,
        detail={"kit": kit.kit},
        author=author,
    )
    await runtime.change_experiment(key, append_entry)
    return kit


async def export_bundle(*, runtime: Runtime, caller: Caller, key: str) -> AsyncIterator[bytes]:
    """Return a stream of the bundle of the trial `key`, after committing an audit entry.

    Raises a 409 `Problem`, before the stream starts, if the trial has no final analysis.
    """

    def load_finished_trial(connection: Connection, _now: int) -> Experiment:
        experiment = load_experiment(connection, key)
        bundle.check_finished(experiment)
        return experiment

    await runtime.read(load_finished_trial)
    is_unblinded = await audit_unblinded_read(
        runtime=runtime, caller=caller, key=key, resource="bundle"
    )
    # Load the trial again, so that the bundle includes the record of this read.
    experiment = await runtime.read(load_finished_trial)
    check_results_visible(caller, experiment, is_unblinded=is_unblinded)

    def read_chunk(connection: Connection, _now: int, positions: range) -> bytes:
        return bundle.read_record_chunk(connection, experiment.id, positions)

    async def stream_chunks() -> AsyncIterator[bytes]:
        yield bundle.encode_bundle_header(experiment)
        for positions in bundle.list_record_chunks(experiment):
            yield await runtime.read(partial(read_chunk, positions=positions))

    return stream_chunks()
