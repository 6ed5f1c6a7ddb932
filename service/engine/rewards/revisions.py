"""Apply the effects of a transaction's rewards on settled decisions and on the grace."""

from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.engine.rebuild import replace_with_rebuild
from service.engine.settlement import settle_decisions
from service.engine.stopping.hooks import create_evidence_hooks
from service.engine.stopping.withdrawal import resume_if_overturned
from service.engine.unit_of_work import ReportingChanges, UnitOfWork

MAX_REVISED_BLOCKS = 50
"""The number of blocks of one experiment that one transaction may have to sum again."""


def has_revision_capacity(experiment: Experiment) -> bool:
    """Whether this transaction can take another reward for `experiment`."""
    block_count = len(experiment.statistics.revised_blocks)
    for metric in experiment.metrics.list_used() if experiment.metrics.indices else ():
        block_count += len(metric.statistics.revised_blocks)
    return block_count < MAX_REVISED_BLOCKS


def apply_revisions(work: UnitOfWork) -> None:
    """Update the evidence, grace and result of each experiment. Call it before any settlement."""
    work.flush_log()
    for experiment in list(work.modified):
        # A guardrail can replace the design, so every metric is updated before any is evaluated.
        revised_indices, rescheduled_indices = [], []
        for metric in (*experiment.metrics.list_used(), experiment.reward):
            statistics = metric.statistics
            changes = work.reporting_changes.pop((experiment, metric.index), None)
            if changes or statistics.queued_revisions or statistics.needs_rebuild:
                if statistics.queued_revisions:
                    revised_indices.append(metric.index)
                if _revise_metric(experiment, metric, changes or ReportingChanges()):
                    rescheduled_indices.append(metric.index)
        for index in revised_indices:
            create_evidence_hooks(work, experiment, experiment.load_metric(index)).after_revision()
        if revised_indices:
            resume_if_overturned(work, experiment)
        for index in rescheduled_indices:
            settle_decisions(work, experiment, index)


def _revise_metric(experiment: Experiment, metric: Metric, changes: ReportingChanges) -> bool:
    """Returns whether the metric's deadlines or its final decisions may have changed."""
    statistics, deadlines = metric.statistics, metric.deadlines
    previous_grace = deadlines.grace
    if changes.has_lags:
        metric.reporting.update_grace(metric.non_default_reward_count)
    has_grace_grown = deadlines.grace > previous_grace
    if changes.has_first_replaced_default or (has_grace_grown and _has_timed_out(metric)):
        _mark_evidence_provisional(metric)
    revision_count = len(statistics.queued_revisions)
    metric.traffic.revision_count += revision_count
    statistics.flush_revisions()
    if statistics.needs_rebuild:
        replace_with_rebuild(experiment, metric)
    follows_lag = max(previous_grace, deadlines.grace) > deadlines.configured_grace
    return revision_count > 0 or changes.has_first_replaced_default or follows_lag


def _has_timed_out(metric: Metric) -> bool:
    """Whether any decision can have settled because its deadline passed."""
    has_expired = any(metric.statistics.state.counts.expired)
    return has_expired or metric.design.sums_rewards or metric.reporting.replaces_defaults


def _mark_evidence_provisional(metric: Metric) -> None:
    if cursor := metric.settlement.cursor:
        metric.reporting.provisional_through = metric.log.get_decision(cursor).decided_at
