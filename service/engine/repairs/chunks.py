"""Apply a repair in chunks of one transaction each, so that a large one does not block /choose.

A chunk skips the decisions that are already repaired. An interrupted repair is therefore completed
by sending it again.
"""

from copy import copy
from dataclasses import dataclass

from service.common.timestamps import SECOND
from service.domain.decision import Decision, EventKind
from service.domain.experiment import Experiment
from service.domain.log import REWARD_INDEX
from service.domain.metrics.metric import Metric
from service.engine.protocol import AppliedRepair
from service.engine.rebuild import RebuiltStatistics, replace_with_rebuild
from service.engine.repairs.repair import Repair
from service.engine.settlement import settle_decisions
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import AuditAction
from service.schemas.requests import Author

REPAIR_HOLD_DURATION = 600 * SECOND
"""How long verdicts wait for an interrupted repair to be sent again."""


@dataclass(frozen=True)
class PartialRebuild:
    """A rebuild of some metrics over the settled prefix of the log, made without the write lock.

    It is valid only while `get_history_version` still returns `history_version`.
    """

    history_version: tuple[int, ...]
    statistics_by_index: dict[int, RebuiltStatistics]


@dataclass(frozen=True)
class RepairProgress:
    """The result of the chunks that have been applied so far.

    `changed_count` counts decisions. `audit_position` is None until the repair is audited.
    """

    changed_count: int = 0
    audit_position: int | None = None
    revised_indices: frozenset[int] = frozenset()
    """The metrics whose evidence has changed."""


def get_history_version(experiment: Experiment) -> tuple[int, ...]:
    """Return a value that changes with the settled decisions, arms or scopes of `experiment`."""
    version = [experiment.state.audit_count, experiment.state.statistics.voided_count]
    for metric in (experiment.reward, *experiment.metrics.load_all()):
        version += metric.traffic.revision_count, len(metric.statistics.state.extra_scopes)
    return tuple(version)


def commit_repair_chunk(
    work: UnitOfWork,
    experiment: Experiment,
    *,
    repair: Repair,
    author: Author,
    start: int = 0,
    progress: RepairProgress | None = None,
    partial_rebuild: PartialRebuild | None = None,
) -> RepairProgress:
    """Apply the chunk of `repair` at index `start`; then, unlike a dry run, run due analyses.

    `progress` covers the earlier chunks, and is None for the first. `partial_rebuild` is passed to
    `apply_repair_chunk`.
    """
    progress = progress or RepairProgress()
    updated = apply_repair_chunk(work, experiment, repair, author, start, progress, partial_rebuild)
    if updated.changed_count > progress.changed_count:
        work.get_protocol(experiment).run_due_analyses()
    return updated


def apply_repair_chunk(
    work: UnitOfWork,
    experiment: Experiment,
    repair: Repair,
    author: Author,
    start: int,
    progress: RepairProgress,
    partial_rebuild: PartialRebuild | None = None,
) -> RepairProgress:
    """Apply the chunk of `repair` at index `start`, and return `progress` with that chunk added.

    If the statistics must be rebuilt, the rebuild continues from `partial_rebuild` if it is valid.
    """
    state, protocol = experiment.state, work.get_protocol(experiment)
    decisions_by_index = repair.load_unrepaired(experiment, start)
    reward_decisions = decisions_by_index.get(REWARD_INDEX, [])
    before, is_last = list(map(copy, reward_decisions)), start == repair.chunk_starts[-1]
    if len(repair.chunk_starts) > 1:
        # A partly applied repair must not cause a verdict.
        state.stopping.repair_hold_until = 0 if is_last else state.clock + REPAIR_HOLD_DURATION
    if decisions_by_index:
        protocol.before_repair()
        if partial_rebuild and partial_rebuild.history_version != get_history_version(experiment):
            partial_rebuild = None
        changed = next(iter(decisions_by_index.values()))
        position = progress.audit_position or _audit_repair(
            work, experiment, repair, changed[0], author
        )
        revised_indices = set(progress.revised_indices)
        for index, decisions in decisions_by_index.items():
            metric = experiment.load_metric(index)
            append_repair_events(work, experiment, metric, repair, decisions, position)
            if metric.statistics.needs_rebuild:
                replace_with_rebuild(experiment, metric, _get_valid_prefix(metric, partial_rebuild))
            if any(metric.settlement.is_in_evidence(decision.seq) for decision in decisions):
                revised_indices.add(index)
            # A pending decision that was repaired no longer blocks the cursor.
            work.finalized_seqs[experiment, index] = {
                row.seq for row in decisions if row.is_void or not metric.design.sums_rewards
            }
        experiment.invalidate_plans()
        changed_count = progress.changed_count + len(changed)
        progress = RepairProgress(changed_count, position, frozenset(revised_indices))
    # The hold of a repair in several chunks applies to every metric.
    final_indices = range(len(experiment.config.metrics)) if start else progress.revised_indices
    protocol.after_repair(AppliedRepair(before, reward_decisions, final_indices if is_last else ()))
    for index in reversed(repair.metric_indices):
        settle_decisions(work, experiment, index)
    return progress


def append_repair_events(
    work: UnitOfWork,
    experiment: Experiment,
    metric: Metric,
    repair: Repair,
    decisions: list[Decision],
    audit_position: int | None,
) -> None:
    """Log the event of `repair` for `decisions`, and update the statistics of `metric` in place.

    Each event refers to the repair's audit entry by `audit_position`.
    """
    with metric.statistics.flush_with_precision_check():
        for decision in decisions:
            event = repair.kind, repair.value, experiment.state.clock
            work.append_event(experiment, metric, decision, *event, audit_position=audit_position)
        work.flush_log()


def _audit_repair(
    work: UnitOfWork, experiment: Experiment, repair: Repair, first: Decision, author: Author
) -> int:
    if repair.kind is EventKind.VOID:
        return work.append_audit_entry(experiment, AuditAction.VOIDED, repair.audit_detail, author)
    detail = repair.audit_detail | {"from": first.value}
    return work.append_audit_entry(experiment, AuditAction.CORRECTED, detail, author)


def _get_valid_prefix(
    metric: Metric, partial_rebuild: PartialRebuild | None
) -> RebuiltStatistics | None:
    """A prefix is invalid if an outlier was detected after it was summed."""
    prefix = partial_rebuild.statistics_by_index.get(metric.index) if partial_rebuild else None
    outlier_count = len(metric.statistics.state.outliers.replacements)
    return prefix if prefix and len(prefix.sums.outliers.replacements) == outlier_count else None
