"""Apply the current rules for counting outcomes to experiments that an earlier release stored."""

import logging
import time
from contextlib import suppress

from service.common.errors import Problem
from service.domain.experiment import Experiment
from service.domain.log import EvidenceScope
from service.engine.commands import Change, Deferred
from service.engine.executor import CommandExecutor
from service.engine.protocol import Operation
from service.engine.rebuild import REBUILD_CHUNK_SIZE, replace_with_rebuild
from service.engine.rewards.recording import record_outcome
from service.engine.rewards.revisions import apply_revisions
from service.engine.rewards.rules import STANDARD_REWARD_RULES, RewardTarget
from service.engine.settlement import settle_decisions
from service.engine.stopping.results import reevaluate_stopping
from service.engine.unit_of_work import UnitOfWork
from service.store.database import DatabaseUnavailableError
from service.store.maintenance import upgrades

logger = logging.getLogger(__name__)

RETRY_SECONDS = 0.1


def upgrade_experiments(executor: CommandExecutor) -> None:
    """Upgrade each pending experiment in its own transaction of `executor`.

    Replicas share the work.
    """
    with executor.database.begin_read() as (connection, _):
        pending_ids = upgrades.list_pending_ids(connection)
    if pending_ids:
        logger.info("Upgrading experiments", extra={"fields": {"count": len(pending_ids)}})
    while pending_ids:
        pending_ids = [
            experiment_id
            for experiment_id in pending_ids
            if not _try_upgrade(executor, experiment_id)
        ]
        if pending_ids:
            time.sleep(RETRY_SECONDS)


def _try_upgrade(executor: CommandExecutor, experiment_id: int) -> bool:
    """False if another replica holds the experiment."""
    try:
        (result,) = executor.execute_commands([Change(experiment_id, _upgrade_experiment)])
    except DatabaseUnavailableError:
        raise
    except Exception:
        # The other experiments must still be served. This one stays pending until the next start.
        logger.exception("An upgrade failed", extra={"fields": {"experiment_id": experiment_id}})
        return True
    return not isinstance(result, Deferred)


def _upgrade_experiment(work: UnitOfWork, experiment: Experiment) -> None:
    state, design = experiment.state, experiment.design
    if not upgrades.claim_pending_upgrade(work.connection, experiment.id):
        return
    if work.get_protocol(experiment).find_restriction(Operation.UPGRADE_STATISTICS):
        return
    chunk_starts = range(1, state.seq + 1, REBUILD_CHUNK_SIZE)
    chunks = [range(start, start + REBUILD_CHUNK_SIZE) for start in chunk_starts]
    for seqs in chunks if design.limits_outliers else ():
        for decision in experiment.log.scan_decisions(seqs.start - 1, len(seqs)):
            if not decision.is_void:
                experiment.statistics.detect_outliers(decision)
    if state.result and design.tracks_evidence_after_stop:
        experiment.statistics.evidence.open_scope(EvidenceScope.SETTLED)
    replace_with_rebuild(experiment, experiment.reward)
    for seqs in chunks if state.traffic.overdue_count else ():
        _record_overdue_rewards(work, experiment, seqs)
    apply_revisions(work)
    state.traffic.revision_count += design.matches_exposures
    reevaluate_stopping(work, experiment)
    settle_decisions(work, experiment)


def _record_overdue_rewards(work: UnitOfWork, experiment: Experiment, seqs: range) -> None:
    target = RewardTarget(work, experiment, experiment.reward, STANDARD_REWARD_RULES)
    window = experiment.reward.window
    reports = upgrades.find_overdue_reports(work.connection, experiment.id, window, seqs)
    work.prefetch_decisions(set(), {(experiment.id, report.seq) for report in reports})
    for report in reports:
        decision = work.decisions_by_seq[experiment.id, report.seq]
        if decision.is_corrected:
            continue  # The correction may include this reward.
        # The reward may conflict with a later one, or take the sum out of range.
        with suppress(Problem):
            record_outcome(
                target,
                decision,
                sent_value=report.value if report.amount is None else report.amount,
                event_id=report.event_id,
                occurred_at=report.occurred_at,
                lag=report.received_at - report.occurred_at,
            )
    work.flush_log()
