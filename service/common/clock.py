"""A wall clock that ignores transient jumps."""

import logging
import time
from collections.abc import Callable
from threading import Lock

from service.common.timestamps import SECOND, Clock

logger = logging.getLogger(__name__)

MAX_CLOCK_STEP = 10 * SECOND
"""A larger difference between the wall clock and the monotonic clock is a jump."""
JUMP_ADOPTION_DELAY = 600 * SECOND
"""A jump that persists for this long is treated as a correction, and adopted."""


def read_monotonic_time() -> int:
    """Return the monotonic clock's time in microseconds."""
    return time.monotonic_ns() // 1000


class SteadyClock:
    """Follows the wall clock, but advances with the monotonic clock during a jump. Thread-safe.

    `read_monotonic` returns the monotonic time, in microseconds.
    """

    def __init__(self, read_monotonic: Clock = read_monotonic_time) -> None:
        self.offset = 0
        """The wall clock minus this clock; 0 except during a jump."""
        self.on_jump: Callable[[], None] = lambda: None
        """Called once at the start of each jump."""
        self._read_monotonic = read_monotonic
        self._lock = Lock()
        self._epoch: int | None = None
        """This clock minus the monotonic clock."""
        self._jumped_at = 0

    def get_time(self, wall_time: int, is_confirmed: Callable[[int], bool]) -> int:
        """Return `wall_time`, minus the offset of any current jump.

        A jump is adopted immediately if `is_confirmed(wall_time)` is true, and otherwise after
        `JUMP_ADOPTION_DELAY`.
        """
        monotonic_time = self._read_monotonic()
        epoch = self._epoch
        offset = 0 if epoch is None else wall_time - monotonic_time - epoch
        is_jump = abs(offset) > MAX_CLOCK_STEP and not is_confirmed(wall_time)
        with self._lock:
            if is_jump and not self.offset:
                self._jumped_at = monotonic_time
                self.on_jump()
                logger.warning("The clock jumped", extra={"fields": {"seconds": offset / SECOND}})
            if is_jump and monotonic_time - self._jumped_at < JUMP_ADOPTION_DELAY:
                self.offset = offset
                return wall_time - offset
            if self.offset:
                is_adopted = abs(offset) > MAX_CLOCK_STEP
                logger.warning(
                    "The clock's new time was adopted" if is_adopted else "The clock jump ended"
                )
            self.offset, self._epoch = 0, wall_time - monotonic_time
            return wall_time
