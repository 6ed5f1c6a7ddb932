"""Recompute the statistics of a reward or a metric from the log."""

from copy import deepcopy
from dataclasses import dataclass

from policies.core.evidence import Evidence
from policies.inference.missing_outcomes import BLOCK_SIZE
from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.domain.log import EvidenceScope
from service.domain.metrics.metric import Metric
from service.domain.statistics.counts import RewardSums
from service.domain.statistics.metric import MetricStatistics
from service.domain.statistics.state import StatisticsState

REBUILD_CHUNK_SIZE = 20 * BLOCK_SIZE
"""A multiple of `BLOCK_SIZE`, so that no block is summed twice."""


@dataclass
class RebuiltStatistics:
    """The statistics of the first `decision_count` decisions of a log."""

    sums: StatisticsState
    evidence_by_scope: dict[EvidenceScope, Evidence]
    decision_count: int = 0
    late_count: int = 0
    alias_conflict_count: int = 0
    last_reported_seq: int = 0
    first_mismatched_seq: int | None = None
    """The first decision whose arm differs from the one that its plan and the secret give."""


def create_empty_rebuild(metric: Metric) -> RebuiltStatistics:
    """Return the statistics of no decisions, with the scopes and outliers of `metric`."""
    current, arm_count = metric.statistics.state, metric.design.arm_count
    sums = StatisticsState.create_empty(arm_count)
    sums.extra_scopes = list(current.extra_scopes)
    if current.outliers.replacements:
        sums.outliers.replacements = list(current.outliers.replacements)
        sums.outliers.limited_sums = RewardSums.create_empty(arm_count)
    evidence_by_scope = {scope: metric.design.create_evidence() for scope in sums.scopes}
    return RebuiltStatistics(sums, evidence_by_scope)


def rebuild_statistics(
    experiment: Experiment,
    metric: Metric,
    *,
    prefix: RebuiltStatistics | None = None,
    through_seq: int | None = None,
) -> RebuiltStatistics:
    """Sum the log of `metric`. From the state it takes only the cursor, scopes and outliers.

    The work can be split: one call covers the whole chunks up to `through_seq`, and a second call
    continues from that `prefix`.
    """
    state, log = experiment.state, metric.log
    rebuilt = deepcopy(prefix) or create_empty_rebuild(metric)
    statistics = MetricStatistics(metric.design, rebuilt.sums, metric.settlement, log)
    for scope, evidence in rebuilt.evidence_by_scope.items():
        statistics.evidence.set_scope(scope, evidence)
    # One past the state's last decision, to detect a log that is ahead of the state.
    end_seq = state.seq + 1
    if through_seq is not None:
        end_seq = through_seq - through_seq % REBUILD_CHUNK_SIZE
    for after_seq in range(rebuilt.decision_count, end_seq, REBUILD_CHUNK_SIZE):
        decisions = log.scan_decisions(after_seq, min(REBUILD_CHUNK_SIZE, end_seq - after_seq))
        log.prefetch_plans(decision.plan_id for decision in decisions)
        for decision in decisions:
            statistics.apply_change(None, decision)
            _summarize_decision(experiment, rebuilt, decision)
        statistics.flush_updates()
        statistics.flush_settled()
        experiment.evict_old_plans()
    return rebuilt


def replace_with_rebuild(
    experiment: Experiment, metric: Metric, prefix: RebuiltStatistics | None = None
) -> None:
    """Rebuild the statistics of `metric`, continuing from `prefix`, and switch to them."""
    rebuilt = rebuild_statistics(experiment, metric, prefix=prefix)
    metric.statistics.replace_sums(rebuilt.sums, rebuilt.evidence_by_scope)
    metric.reporting.last_reported_seq = rebuilt.last_reported_seq
    experiment.invalidate_plans()


def _summarize_decision(
    experiment: Experiment, rebuilt: RebuiltStatistics, decision: Decision
) -> None:
    rebuilt.decision_count += 1
    rebuilt.late_count += decision.late_count
    rebuilt.alias_conflict_count += decision.is_alias_conflict
    if decision.has_report:
        rebuilt.last_reported_seq = decision.seq
    if decision.plan_id is not None and rebuilt.first_mismatched_seq is None:
        uniform = experiment.crypto.draw_uniform(decision.seq)
        if experiment.log.get_sampler(decision.plan_id).draw_arm(uniform) != decision.arm:
            rebuilt.first_mismatched_seq = decision.seq
