"""A decision, and the fold of its events into its current outcome."""

from enum import IntEnum

import msgspec


class EventKind(IntEnum):
    """The kinds of event in the log. The numbers are stored."""

    REWARD = 0
    LATE = 1
    CORRECTION = 2
    VOID = 3
    REJECTED = 4
    """A reward that failed validation."""
    UNCONFIRMED = 5
    """A reward that is outside the window only according to a timestamp that may be wrong."""
    ALIAS_CONFLICT = 6
    """An alias showed that the unit has an earlier decision in this experiment."""


# Attribute access on an enum class is slow in Python 3.11, and `apply_event` runs for every event.
_REWARD, _LATE = EventKind.REWARD, EventKind.LATE


class Decision(msgspec.Struct, gc=False):
    """A row of the decisions table, with the values that the events of one metric give."""

    experiment_id: int
    seq: int
    arm: int
    plan_id: int | None
    """None if the arm had probability 1."""
    decided_at: int
    unit: str | None
    context: str | None

    value: float | None = None
    """The outcome that counts: as reported inside the window, or as corrected."""
    reported_value: float | None = None
    """The last value that was sent, whether or not it counted."""
    is_corrected: bool = False
    is_void: bool = False
    event_count: int = 0
    late_count: int = 0
    unclipped_sum: float = 0.0
    """If rewards are summed: their sum before clipping."""
    amounts: dict[str, tuple[float, EventKind]] | None = None
    """If rewards are summed: the amount and `EventKind` of each, by event ID."""
    was_replaced: bool = False
    """Whether a reward replaced an earlier one that had counted."""
    uncounted: dict[tuple[str | None, float], EventKind] | None = None
    """The kind of each `REJECTED` or `UNCONFIRMED` reward that no valid one has replaced, by event
    ID and amount. It is never mutated, because copies of a decision share it."""
    is_alias_conflict: bool = False

    @property
    def is_marked_missing(self) -> bool:
        """Whether a correction removed the outcome."""
        return self.is_corrected and self.value is None and not self.is_void

    @property
    def has_report(self) -> bool:
        """Whether a reward has counted, or a repair was applied."""
        return self.value is not None or self.is_corrected or self.is_void

    def apply_event(
        self, kind: EventKind, value: float | None, event_id: str | None, amount: float | None
    ) -> None:
        """Fold in the next event.

        Live writes and all reads of the log call this. `event_id` is the caller's ID for one part
        of a summed reward, or None. `value` is the outcome from this event on. `amount` is the
        value as it was sent, for a summed, clipped or uncounted reward. A `kind` from the database
        is a plain integer, so kinds are compared with `==`.
        """
        self.event_count += 1
        if kind == _REWARD:
            self.was_replaced = self.value is not None
            if self.uncounted:
                self._resolve_uncounted(event_id, amount)
            self.value, self.reported_value = value, value if amount is None else amount
        elif kind == _LATE:
            self.reported_value = value if amount is None else amount
            self.late_count += 1
        elif kind == EventKind.VOID:
            self.is_void = True
        elif kind == EventKind.CORRECTION:
            self.value, self.unclipped_sum, self.is_corrected = value, value or 0.0, True
            self.uncounted = None
        elif kind == EventKind.ALIAS_CONFLICT:
            self.is_alias_conflict = True
        else:
            self.uncounted = {**(self.uncounted or {}), (event_id, amount or 0.0): kind}
            return
        if event_id is not None and amount is not None:
            self.amounts = self.amounts or {}
            self.amounts[event_id] = amount, kind
            self.unclipped_sum += amount if kind == _REWARD else 0

    def _resolve_uncounted(self, event_id: str | None, amount: float | None) -> None:
        """A reward that was rejected for having no `event_id` is matched by its `amount`."""
        self.uncounted = {
            key: kind
            for key, kind in (self.uncounted or {}).items()
            if event_id is not None and key[0] != event_id and key != (None, amount)
        }
