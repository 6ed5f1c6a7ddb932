"""Where an outcome is recorded, and the options that control how."""

from dataclasses import dataclass, replace

from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.engine.unit_of_work import UnitOfWork


@dataclass(frozen=True)
class RewardRules:
    """How to treat rewards that are delayed, rejected, repeated or dated before their decision."""

    adapts_to_reporting: bool
    """Whether the grace follows the observed lag, and a late reward may be resent with a date."""
    tracks_rejections: bool
    """Whether rejected and conflicting rewards are recorded, for holds and warnings."""
    ignores_earlier_rewards: bool
    """Whether a reward by unit that precedes the decision is ignored; if not, it is an error."""
    keeps_first_value: bool = False
    """Whether a second value for an outcome that is not summed is a duplicate, or a conflict."""
    tracks_unconfirmed_after_stop: bool = True
    """Whether an undated reward after the window may have been in time, once there is a result."""


STANDARD_REWARD_RULES = RewardRules(
    adapts_to_reporting=True, tracks_rejections=True, ignores_earlier_rewards=True
)
EVENT_RULES = replace(
    STANDARD_REWARD_RULES, keeps_first_value=True, tracks_unconfirmed_after_stop=False
)
"""A backend sends events for as long as a user is active, so most are late in an old experiment."""


@dataclass(slots=True)
class RewardTarget:
    """The `metric` of `experiment` for which `work` records outcomes under `rules`."""

    work: UnitOfWork
    experiment: Experiment
    metric: Metric
    rules: RewardRules


@dataclass(slots=True)
class Report:
    """An outcome as a caller sent it, in a reward or an event. No `occurred_at` means now."""

    value: float
    occurred_at: int | None
    event_id: str | None
    is_by_unit: bool
    """Whether it names a unit, and not one decision."""
