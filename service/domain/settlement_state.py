"""Which decisions have settled."""

from msgspec import field

from service.domain.stored_struct import InlinedStruct, StoredStruct


class SkippedDecision(StoredStruct):
    """A pending decision that the cursor has passed."""

    seq: int
    arm: int
    plan_id: int | None = field(name="plan")
    decided_at: int


class SettlementState(InlinedStruct):
    """The position of the settlement cursor, now and at the stop."""

    cursor: int = 0
    """Every decision up to this sequence number has settled, except those in `skipped`."""
    skipped: list[SkippedDecision] = field(default_factory=list, name="holes")
    due_at: int | None = None
    """When the timer must next advance the cursor."""
    cursor_at_stop: int | None = field(default=None, name="stop_cursor")
    """None while the verdict's evidence is not frozen."""
    skipped_at_stop: list[SkippedDecision] = field(default_factory=list, name="stop_holes")
    holdback_after_seq: int = 0
    """The last decision before the holdback, if there is one."""
    holdback_through_seq: int | None = None
    """The cursor when the holdback ended. Later outcomes were exposed to the served arm."""

    def is_unsettled(self, seq: int) -> bool:
        """Whether decision `seq` has yet to settle."""
        if seq > self.cursor:
            return True
        return bool(self.skipped) and any(skipped.seq == seq for skipped in self.skipped)

    def is_complete(self, last_seq: int) -> bool:
        """Whether all decisions up to `last_seq` have settled, and no deadline is outstanding."""
        return self.cursor == last_seq and self.due_at is None

    def is_in_evidence(self, seq: int) -> bool:
        """Whether the verdict's evidence includes decision `seq`, unless it is void."""
        if self.cursor_at_stop is None:
            return not self.is_unsettled(seq)
        return seq <= self.cursor_at_stop and all(
            skipped.seq != seq for skipped in self.skipped_at_stop
        )

    def is_in_holdback(self, seq: int) -> bool:
        """Whether the holdback's evidence includes decision `seq` once it has settled."""
        through_seq = self.holdback_through_seq
        return seq > self.holdback_after_seq and (through_seq is None or seq <= through_seq)

    def freeze_evidence(self) -> None:
        """Limit the verdict's evidence to the decisions that have settled so far."""
        self.cursor_at_stop, self.skipped_at_stop = self.cursor, list(self.skipped)

    def unfreeze_evidence(self) -> None:
        """Reverse `freeze_evidence`."""
        self.cursor_at_stop, self.skipped_at_stop = None, []
