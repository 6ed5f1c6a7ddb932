"""Correct outcomes, void decisions and erase units."""

from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from service.domain.experiment import Experiment
from service.domain.lookup import get_decision_by_token, get_own_decision
from service.engine.management import erasure
from service.engine.repairs.chunks import PartialRebuild, RepairProgress, commit_repair_chunk
from service.engine.repairs.dry_run import DryRun
from service.engine.repairs.repair import (
    Repair,
    build_correction,
    build_range_void,
    build_unit_void,
)
from service.engine.unit_of_work import UnitOfWork
from service.operations.experiments import read_status
from service.protocols import create_protocol, select_view
from service.queries.status import build_status
from service.runtime.runtime import Runtime, throttle_task
from service.schemas.repairs import Correction, Erased, Repaired, Void
from service.schemas.requests import Author
from service.schemas.responses import StatusDocument

RepairResolver = Callable[[UnitOfWork, Experiment], Repair]
"""Finds the decisions that a repair request refers to."""


async def correct_outcome(
    *, runtime: Runtime, author: Author, key: str, correction: Correction
) -> Repaired:
    """Apply `correction` to one decision of the experiment `key`, or preview it in a dry run."""
    run_repair = _preview_repair if correction.dry_run else _apply_repair
    return await run_repair(runtime, author, key, partial(_resolve_correction, correction))


async def void_decisions(*, runtime: Runtime, author: Author, key: str, void: Void) -> Repaired:
    """Remove the decisions that `void` selects from all statistics of the experiment `key`.

    With `void.dry_run`, only preview the result.
    """
    run_repair = _preview_repair if void.dry_run else _apply_repair
    return await run_repair(runtime, author, key, partial(_resolve_void, void))


async def erase_units(*, runtime: Runtime, author: Author, key: str, units: list[str]) -> Erased:
    """Erase the identifiers of `units` from the log of the experiment `key`.

    Returns how many decisions had those names or their aliases.
    """
    change = partial(erasure.erase_units, author=author, units=units)
    return Erased(erased=await runtime.change_experiment(key, change))


def _resolve_correction(
    correction: Correction, _work: UnitOfWork, experiment: Experiment
) -> Repair:
    metric = experiment.load_metric(experiment.get_metric_index(correction.metric))
    if correction.unit is not None:
        decision = get_own_decision(experiment, correction.unit)
    else:
        decision = get_decision_by_token(experiment, correction.decision_id or "")
    return build_correction(metric, decision, correction.value)


def _resolve_void(void: Void, work: UnitOfWork, experiment: Experiment) -> Repair:
    if void.units:
        return build_unit_void(work, experiment, void.units)
    return build_range_void(work, experiment, void.since or 0, void.until or 0)


async def _preview_repair(
    runtime: Runtime, author: Author, key: str, resolve_repair: RepairResolver
) -> Repaired:
    """Apply the repair to a private copy of the experiment, without the write lock."""

    def repair_copy(connection: Connection, now: int) -> Repaired:
        dry_run = DryRun(connection, now, key, create_protocol)
        repair, before = resolve_repair(dry_run.work, dry_run.experiment), _describe_copy(dry_run)
        changed_count = dry_run.apply_repair(repair, author)
        after = _describe_copy(dry_run)
        return Repaired(dry_run=True, decisions=changed_count, before=before, after=after)

    return await runtime.read_long(repair_copy)


async def _apply_repair(
    runtime: Runtime, author: Author, key: str, resolve_repair: RepairResolver
) -> Repaired:
    """Apply the repair in throttled chunks, each in its own transaction."""

    def prepare_repair(
        connection: Connection, now: int
    ) -> tuple[Experiment, Repair, StatusDocument]:
        dry_run = DryRun(connection, now, key, create_protocol)
        repair = resolve_repair(dry_run.work, dry_run.experiment)
        return dry_run.experiment, repair, _describe_copy(dry_run)

    experiment, repair, before = await runtime.read(prepare_repair)
    progress = RepairProgress()
    for start in repair.chunk_starts:
        change = partial(
            commit_repair_chunk,
            repair=repair,
            author=author,
            start=start,
            progress=progress,
            partial_rebuild=await _prepare_rebuild(runtime, experiment, repair, start),
        )
        async with throttle_task():
            progress = await runtime.change_experiment(experiment.id, change)
    after = await runtime.read(partial(read_status, key=key))
    return Repaired(dry_run=False, decisions=progress.changed_count, before=before, after=after)


async def _prepare_rebuild(
    runtime: Runtime, experiment: Experiment, repair: Repair, start: int
) -> PartialRebuild | None:
    """If the chunk at index `start` will need a rebuild, do most of it without the write lock."""

    def list_rebuilt_metrics(connection: Connection, now: int) -> list[int]:
        dry_run = DryRun(connection, now, experiment.id, create_protocol)
        return dry_run.list_rebuilt_metrics(repair, start)

    def rebuild_prefix(connection: Connection, now: int) -> PartialRebuild:
        dry_run = DryRun(connection, now, experiment.id, create_protocol)
        return dry_run.rebuild_settled_prefix(repair, start, metric_indices)

    designs = (experiment.config.metrics[index].design for index in repair.metric_indices)
    can_lose_precision = any(
        design.is_contextual or not design.reward.is_bounded for design in designs
    )
    if can_lose_precision and (metric_indices := await runtime.read(list_rebuilt_metrics)):
        return await runtime.read_long(rebuild_prefix)
    return None


def _describe_copy(dry_run: DryRun) -> StatusDocument:
    work, experiment = dry_run.work, dry_run.experiment
    return build_status(work.connection, work.now, experiment, select_view(experiment.state))
