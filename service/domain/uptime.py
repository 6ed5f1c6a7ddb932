"""Extend grace periods after an outage, during which callers could not report."""

from dataclasses import dataclass
from typing import Self

from service.common.timestamps import SECOND

HEARTBEAT_INTERVAL = SECOND
MIN_OUTAGE_DURATION = 5 * SECOND // 2
"""A longer gap between heartbeats is an outage."""
MAX_GRACE_EXTENSION_FACTOR = 100
"""An outage restarts the grace, but for at most this multiple of its own duration."""
MAX_OUTAGE_COUNT = 100

Outage = tuple[int, int]
"""The start and end times."""


@dataclass(frozen=True)
class Uptime:
    """The outages known at one heartbeat. A stale value is safe, as it closes fewer windows.

    An outage extends only the graces that had not ended when it began. If it extended those that
    an earlier outage had extended, frequent short outages would keep them open indefinitely.
    """

    heartbeat_at: int = 0
    outages: tuple[Outage, ...] = ()

    def get_grace_end(self, window_end: int, grace: int) -> int:
        """Return when a `grace` that starts at `window_end` ends, extensions included."""
        deadline = window_end + grace
        extensions = self._list_extensions(grace)
        return max([deadline, *(until for start, until in extensions if start < deadline)])

    def get_closed_through(self, window: int, grace: int) -> int:
        """Return the latest decision time whose `window` and `grace` have both ended."""
        extensions = self._list_extensions(grace)
        active_starts = (start for start, until in extensions if until > self.heartbeat_at)
        return min([self.heartbeat_at, *active_starts]) - grace - window

    def count_uptime(self, start: int, end: int) -> int:
        """Return the time from `start` to `end` that was not part of a recent outage."""
        overlaps = (min(outage[1], end) - max(outage[0], start) for outage in self.outages)
        return end - start - sum(overlap for overlap in overlaps if overlap > 0)

    def add_heartbeat(self, now: int) -> tuple[Self, int]:
        """Return the uptime after a heartbeat at `now`, and the duration of any outage it ends."""
        # An outage that ends in the future was recorded by a clock that was ahead.
        outages = [
            (start, end)
            for start, end in self.outages[-MAX_OUTAGE_COUNT:]
            if end - MIN_OUTAGE_DURATION <= now < end + MAX_GRACE_EXTENSION_FACTOR * (end - start)
        ]
        outage_duration = 0
        if self.heartbeat_at and now - self.heartbeat_at > MIN_OUTAGE_DURATION:
            outage_duration = now - self.heartbeat_at
            outages.append((self.heartbeat_at, now))
        return type(self)(now, tuple(outages)), outage_duration

    def _list_extensions(self, grace: int) -> list[tuple[int, int]]:
        """The start of each outage, and the time until which it extends a `grace`."""
        return [
            (start, end + min(grace, MAX_GRACE_EXTENSION_FACTOR * (end - start)))
            for start, end in self.outages
        ]
