"""Read assignments, history and audit logs, and export and verify the decision log."""

from collections.abc import AsyncIterator
from functools import partial

from sqlalchemy import Connection

from service.auth.callers import Caller
from service.domain.lookup import get_decision_by_unit
from service.engine.repository import load_experiment
from service.monitoring import monitor
from service.operations.blinding import audit_unblinded_read, check_results_visible
from service.protocols import select_view
from service.queries import assignments, export, records
from service.queries.export import ExportFormat
from service.queries.verification import find_log_mismatches
from service.runtime.runtime import Runtime
from service.schemas.records import Assignment, Assignments, Audit, History, Verification
from service.store.audit import INSTALLATION_ID


async def read_assignment(*, runtime: Runtime, key: str, unit: str) -> Assignment:
    """Return the earliest decision of `unit` or an alias in the experiment `key`, or raise 404."""

    def load_assignment(connection: Connection, _now: int) -> Assignment:
        experiment = load_experiment(connection, key)
        decision = get_decision_by_unit(experiment, unit)
        return select_view(experiment.state).describe_assignment(experiment, decision)

    return await runtime.read(load_assignment)


async def list_assignments(*, runtime: Runtime, caller: Caller, unit: str) -> Assignments:
    """Return the decisions of `unit` in the experiments that `caller` may access, except trials."""
    return await runtime.read(
        lambda connection, _: assignments.read_assignments(
            connection, select_view, unit, caller.allowed_experiments
        )
    )


async def read_history(*, runtime: Runtime, key: str) -> History:
    """Return the history points of the experiment `key`, ending with its current state."""
    return await runtime.read(partial(monitor.read_history, key=key))


async def read_experiment_audit(*, runtime: Runtime, key: str, after: int, limit: int) -> Audit:
    """Return up to `limit` audit entries of the experiment `key` that follow position `after`."""

    def load_page(connection: Connection, _now: int) -> Audit:
        experiment_id = load_experiment(connection, key).id
        return records.read_audit_page(connection, experiment_id, after, limit)

    return await runtime.read(load_page)


async def read_installation_audit(*, runtime: Runtime, after: int, limit: int) -> Audit:
    """Return up to `limit` audit entries of the installation that follow position `after`."""
    return await runtime.read(
        lambda connection, _: records.read_audit_page(connection, INSTALLATION_ID, after, limit)
    )


async def export_decisions(
    *, runtime: Runtime, caller: Caller, key: str, export_format: ExportFormat
) -> AsyncIterator[bytes]:
    """Return a stream of the decision log of the experiment `key`, encoded in `export_format`.

    Raises a 403 `Problem`, before the stream starts, for a trial that `caller` may not unblind.
    """
    experiment = await runtime.read(lambda connection, _: load_experiment(connection, key))
    is_unblinded = await audit_unblinded_read(
        runtime=runtime, caller=caller, key=key, resource="export"
    )
    check_results_visible(caller, experiment, is_unblinded=is_unblinded)

    def read_chunk(connection: Connection, _now: int, seqs: range) -> bytes:
        return export.read_export_chunk(connection, experiment, seqs, export_format)

    async def stream_chunks() -> AsyncIterator[bytes]:
        """One transaction per chunk, so that a slow client holds none open."""
        if export_format == "csv":
            yield export.encode_csv_header(experiment)
        for seqs in export.list_export_chunks(experiment):
            yield await runtime.read(partial(read_chunk, seqs=seqs))

    return stream_chunks()


async def verify_statistics(*, runtime: Runtime, key: str) -> Verification:
    """Rebuild the statistics of the experiment `key` from its log, and report any mismatches."""

    def compare_with_log(connection: Connection, _now: int) -> Verification:
        experiment = load_experiment(connection, key)
        mismatches = find_log_mismatches(experiment)
        return Verification(decisions=experiment.state.seq, differences=mismatches)

    return await runtime.read_long(compare_with_log)
