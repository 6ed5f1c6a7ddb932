"""How long a caller takes to report outcomes, and the deadlines that follow from it."""

from dataclasses import dataclass

from msgspec import field

from policies.core.reporting_lag import compute_grace, get_lag_bin
from service.common.timestamps import MILLISECOND, SECOND
from service.domain.stored_struct import StoredStruct
from service.domain.uptime import Uptime

SKIPPED_RUN_COUNT = 2
MIN_DAILY_JOB_LAG = 3_600 * SECOND
"""On an experiment's first day, the observed lag of a daily job is only a few hours."""
MAX_DAILY_JOB_GAP = 3 * 86_400 * SECOND
"""A daily job may not run during a three-day weekend."""


class ReportingState(StoredStruct):
    """What has been observed about the caller's reporting."""

    lag_counts: dict[int, int] = field(default_factory=dict)
    """A histogram of the time from `occurred_at` to arrival, where it exceeds the set grace."""
    grace: int = 0
    """The grace that those lags require."""
    replaces_defaults: bool = False
    """Whether a reported default was ever replaced. If so, none is final until its window ends."""
    last_reported_seq: int = 0
    """The last decision that has had a reward or a repair."""
    reported_through: int = 0
    """The latest `occurred_at` of any reward other than the default."""
    provisional_through: int | None = None
    """Decisions up to this time settled before the grace grew, so the evidence may still lack their
    outcomes. None once the longer grace has passed for them."""

    def record_lag(self, lag: int) -> None:
        """Add `lag`, in microseconds, to the histogram."""
        lag_bin = get_lag_bin(lag / MILLISECOND)
        self.lag_counts[lag_bin] = self.lag_counts.get(lag_bin, 0) + 1

    def update_grace(self, reward_count: int) -> None:
        """Recompute `grace` from the histogram, of `reward_count` non-default rewards in all."""
        self.grace = round(compute_grace(self.lag_counts, reward_count) * MILLISECOND)

    def reset_grace(self) -> None:
        """Discard the observed lags."""
        self.lag_counts, self.grace = {}, 0


@dataclass(frozen=True)
class Deadlines:
    """When decisions without a reward take the default.

    `window`, `configured_grace` and all results are in microseconds.
    """

    window: int
    configured_grace: int
    reporting: ReportingState

    @property
    def grace(self) -> int:
        """The effective grace: the larger of the configured one and the observed one."""
        return max(self.configured_grace, self.reporting.grace)

    def get_deadline(self, uptime: Uptime, decided_at: int) -> int:
        """Return the deadline of a decision made at `decided_at`, given the outages in `uptime`."""
        window_end = decided_at + self.window
        is_covered = window_end <= self.reporting.reported_through
        return uptime.get_grace_end(window_end, self.grace if is_covered else self._uncovered_grace)

    def get_closed_through(self, uptime: Uptime) -> int:
        """Return the latest decision time whose deadline has passed, given `uptime`."""
        covered_through = self.reporting.reported_through - self.window
        return max(
            min(uptime.get_closed_through(self.window, self.grace), covered_through),
            uptime.get_closed_through(self.window, self._uncovered_grace),
        )

    @property
    def _uncovered_grace(self) -> int:
        """For a window that ends after `reported_through`: a job may have skipped some runs."""
        grace = self.grace
        if grace == self.configured_grace:
            return grace
        is_daily = grace > MIN_DAILY_JOB_LAG
        return grace + (MAX_DAILY_JOB_GAP if is_daily else SKIPPED_RUN_COUNT * grace)
