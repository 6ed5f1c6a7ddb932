"""Group new decisions that add the same to the counts, so that they can be counted in bulk."""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter

from policies.core.periods import PeriodSchedule
from service.domain.decision import Decision
from service.domain.log import ExperimentLog

DrawGroup = tuple[Decision, int]
"""A decision with no events, and the number of decisions that it represents."""


def group_draws(
    decisions: Sequence[Decision],
    schedule: PeriodSchedule | None,
    log: ExperimentLog,
    *,
    has_eligible_sets: bool,
) -> list[DrawGroup]:
    """Group `decisions` by arm, by period of `schedule`, and by eligible set if any is tracked.

    The groups are in the order of their first decisions. Their plans are loaded into `log`.
    """
    columns: list[Iterable[object]] = [map(attrgetter("arm"), decisions)]
    if schedule is not None:
        columns.append(map(schedule.get_period_index, map(attrgetter("seq"), decisions)))
    if has_eligible_sets:
        log.prefetch_plans({decision.plan_id for decision in decisions})
        columns.append(map(log.get_eligible_arms, decisions))
    keys = list(zip(*columns, strict=True))
    decision_by_key = dict(zip(keys, decisions, strict=True))
    if schedule is not None:
        log.prefetch_plans(decision.plan_id for decision in decision_by_key.values())
    return [(decision_by_key[key], count) for key, count in Counter(keys).items()]
