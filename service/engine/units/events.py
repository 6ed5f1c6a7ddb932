"""Credit an event to the reward or to one metric of one experiment."""

from collections.abc import Sequence

from service.common.errors import Problem
from service.domain.experiment import Experiment
from service.engine.rewards.matching import record_rejection, record_report
from service.engine.rewards.rules import EVENT_RULES, Report, RewardTarget
from service.engine.unit_of_work import UnitOfWork
from service.schemas.events import Event, EventResult, InvalidEvent


def credit_event(
    work: UnitOfWork, experiment: Experiment, metric_index: int, seqs: Sequence[int], event: Event
) -> EventResult:
    """Record `event` for the metric at `metric_index`, on one person's decisions `seqs`.

    The decisions must be prefetched. An `InvalidEvent` is only logged as rejected.
    """
    metric = experiment.load_metric(metric_index)
    target = RewardTarget(work, experiment, metric, EVENT_RULES)
    decisions = [work.get_decision(experiment, seq, metric) for seq in seqs]
    report = Report(
        value=1.0 if metric.design.reward.type == "bernoulli" else event.value,
        occurred_at=event.occurred_at,
        event_id=event.event_id if metric.design.sums_rewards else None,
        is_by_unit=True,
    )
    result = EventResult(experiment=experiment.key, metric=metric.name)
    if type(event) is InvalidEvent:
        for decision in decisions:
            record_rejection(target, decision, report)
        return result
    try:
        return {**result, **record_report(target, decisions, report)}
    except Problem as problem:
        return {**result, "error": problem.to_document()}  # type: ignore[typeddict-item]
