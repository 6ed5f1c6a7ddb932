"""Log rewards that do not count but may be real, so that they cannot silently bias a verdict."""

from service.common.limits import MAX_EVENTS_PER_DECISION
from service.domain.decision import Decision, EventKind
from service.domain.log import EvidenceScope
from service.domain.metrics.metric import Metric
from service.engine.rewards.rules import Report, RewardTarget


def record_uncounted(
    target: RewardTarget, decision: Decision, report: Report, kind: EventKind
) -> None:
    """Log `report` on `decision` as an event of `kind`, which is `REJECTED` or `UNCONFIRMED`.

    The rules of `target` must track rejections. Does nothing unless a valid `report` from
    inside the window would have changed the outcome.
    """
    experiment, metric, design = target.experiment, target.metric, target.metric.design
    event_id = report.event_id if design.sums_rewards else None
    is_tracked = design.is_tested or kind is EventKind.REJECTED
    if not (target.rules.tracks_rejections and is_tracked):
        return
    if decision.is_void or decision.event_count >= MAX_EVENTS_PER_DECISION:
        return
    if (event_id, report.value) in (decision.uncounted or ()):
        return
    if not _would_change_outcome(metric, decision, event_id, report.value):
        return
    if design.is_tested:
        metric.statistics.evidence.open_scope(EvidenceScope.WITH_UNCOUNTED)
    occurred_at = experiment.state.clock if report.occurred_at is None else report.occurred_at
    target.work.append_event(
        experiment, metric, decision, kind, None, occurred_at, event_id, report.value
    )


def _would_change_outcome(
    metric: Metric, decision: Decision, event_id: str | None, value: float
) -> bool:
    family = metric.design.reward
    outcome = family.default if decision.value is None else decision.value
    if metric.design.sums_rewards:
        _, earlier_kind = (decision.amounts or {}).get(event_id or "", (None, None))
        is_replaceable = earlier_kind != EventKind.REWARD
    else:
        is_replaceable = outcome == family.default and not decision.is_corrected
    return is_replaceable and family.find_nearest_reward(decision.unclipped_sum + value) != outcome
