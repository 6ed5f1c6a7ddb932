"""The stored state of an experiment's ramp, durations and holdback. Times are in microseconds."""

from msgspec import field

from service.domain.rollout.slots import Slots
from service.domain.stored_struct import StoredStruct
from service.schemas.enums import ExperimentStatus


class HoldbackState(StoredStruct):
    """The comparison of the served `arm` with the control, on units that enrol after the stop."""

    arm: int
    is_active: bool = True
    decision_count: int = 0
    """Void decisions are excluded."""
    is_arm_worse: bool = False
    """Whether the holdback has shown `arm` to be worse than the control."""


class RolloutState(StoredStruct, omit_defaults=True):
    """Fields at their defaults are not stored, so that a plain experiment's row stays small."""

    layer_slots: Slots | None = None
    """The slots that the experiment admits, if it is in a layer."""
    shares_slots: bool = False
    """Whether another experiment of the layer may have enrolled units in `layer_slots`."""
    earlier_slots: Slots | None = None
    """The slots from before the traffic was raised."""
    earlier_slots_expire_at: int = 0
    """Until this time, rewards may arrive for choices that were made under `earlier_slots`."""

    first_seq: int = 1
    """The first decision that is not void."""
    started_at: int | None = None
    """The time of decision `first_seq`, if it exists and the experiment has a duration."""
    closes_at: int | None = None
    status_before_close: ExperimentStatus | None = None
    """Set if the maximum duration closed the experiment."""
    span_end_at_stop: int | None = None
    """The time that the settled decisions had reached at the stop, under a minimum duration."""
    awaits_settlement: bool = False
    """Whether the minimum has passed, and a verdict waits only for pending decisions."""
    due_at: int | None = None
    """When the timer must next close enrolment, or evaluate a verdict that waits for time."""
    added_at: dict[int, int] = field(default_factory=dict)
    """By arm: when it was added, if the experiment has a minimum duration."""
    week_count: int = 0
    favoured_arms: list[int] = field(default_factory=list)
    """The arms that the estimates favoured when the span reached `week_count` whole weeks."""

    holdback: HoldbackState | None = None
