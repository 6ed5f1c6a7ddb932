"""An experiment's outcomes by period, in their stored form. See `policies.core.periods`."""

import numpy as np
from msgspec import field

from policies.core.arrays import Array
from policies.core.period_sums import get_retained_periods
from policies.core.periods import DELAY_BIN_COUNT, PeriodSchedule, PeriodStatistics, get_delay_bin
from service.common.timestamps import MILLISECOND
from service.domain.sampling import ArmSet
from service.domain.statistics.eligible_sets import (
    EligibleSetSums,
    build_set_statistics,
    can_track_set,
)
from service.domain.stored_struct import StoredStruct

ValuesByArm = list[float] | dict[int, float]


class PeriodAccumulator(StoredStruct):
    """The sums of `PeriodStatistics`, in lists that are cheap to update for one decision."""

    oldest_period: int = field(default=0, name="oldest")
    time_ranges: list[list[int]] = field(default_factory=list, name="times")
    """The times of each period's first and last decision."""
    count: list[list[float]] = field(default_factory=list)
    excess: list[list[float]] = field(default_factory=list)
    """In both, a row may end before the arms that were added after its period."""
    delay_histogram: list[int] = field(default_factory=list, name="delays")
    arm_delay_histograms: dict[int, list[int]] = field(default_factory=dict, name="arm_delays")
    eligible_sets: list[EligibleSetSums] = field(default_factory=list)

    def extend_to(
        self, schedule: PeriodSchedule, seq: int, decided_at: int, arm_count: int
    ) -> None:
        """Add the periods of `schedule` up to that of `seq`, and drop the expired ones.

        `seq` is the latest decision, made at `decided_at`. A new period has sums for `arm_count`
        arms.
        """
        oldest_period, newest_period = get_retained_periods(schedule, seq)
        while newest_period >= self.oldest_period + len(self.time_ranges):
            self.time_ranges.append([decided_at, decided_at])
            self.count.append([0] * arm_count)
            self.excess.append([0] * arm_count)
            for set_sums in self.eligible_sets:
                set_sums.add_period()
        self.time_ranges[-1][1] = decided_at
        if drop_count := oldest_period - self.oldest_period:
            self.oldest_period = oldest_period
            del self.time_ranges[:drop_count], self.count[:drop_count], self.excess[:drop_count]
            for set_sums in self.eligible_sets:
                del set_sums.count[:drop_count], set_sums.excess[:drop_count]

    def track_set(self, arms: ArmSet) -> None:
        """Start sums for `arms`. Call it in decision order, so a rebuild tracks the same sets."""
        if self.find_set(arms) is None and can_track_set(self.eligible_sets, arms):
            self.eligible_sets.append(EligibleSetSums(arms))
            for _ in self.time_ranges:
                self.eligible_sets[-1].add_period()

    def find_set(self, arms: ArmSet | None) -> EligibleSetSums | None:
        """Return the sums for `arms`, or None if that set is not tracked."""
        return next((set_sums for set_sums in self.eligible_sets if set_sums.arms == arms), None)

    def add_outcome(
        self, period: int, arm: int, count: int, excess: float, set_sums: EligibleSetSums | None
    ) -> None:
        """Add `count` and `excess` for `arm` to `period`, unless that period was dropped.

        They are also added to `set_sums`, unless it is None.
        """
        if (index := period - self.oldest_period) < 0:
            return
        _add_to_cell(self.count[index], self.excess[index], arm, count, excess)
        if set_sums is not None:
            set_sums.count[index].setdefault(arm, 0)
            set_sums.excess[index].setdefault(arm, 0)
            _add_to_cell(set_sums.count[index], set_sums.excess[index], arm, count, excess)

    def record_delay(self, arm: int, delay: int) -> None:
        """Count a reward for `arm` that arrived `delay` microseconds after its decision."""
        index = get_delay_bin(delay / MILLISECOND)
        for histogram in (self.delay_histogram, self.arm_delay_histograms.setdefault(arm, [])):
            histogram += [0] * (index + 1 - len(histogram))
            histogram[index] += 1

    def add_arm(self) -> None:
        """Append a zero to the newest period. No earlier one can have a decision of that arm."""
        for row in (*self.count[-1:], *self.excess[-1:]):
            row.append(0)

    def to_statistics(self, schedule: PeriodSchedule | None, now: int) -> PeriodStatistics | None:
        """Convert to arrays, with ages as of `now`. None without a `schedule` or any decision."""
        if schedule is None or not self.time_ranges:
            return None
        padding = [0] * (DELAY_BIN_COUNT - len(self.delay_histogram))
        delays = np.array(self.delay_histogram + padding)
        count, excess = self._build_tables()
        arm_delays = np.zeros((count.shape[-1], DELAY_BIN_COUNT))
        for arm, histogram in self.arm_delay_histograms.items():
            arm_delays[arm, : len(histogram)] = histogram
        ages = (now - np.array(self.time_ranges)) / MILLISECOND
        sets = None
        if self.eligible_sets:
            sets = build_set_statistics(self.eligible_sets, count, excess)
        has_decay = bool(schedule.half_life)
        return PeriodStatistics(count, excess, ages, delays, has_decay, arm_delays, sets)

    def _build_tables(self) -> Array:
        """Return `count` and `excess` as (2, periods, arms), with short rows padded by zeros."""
        arm_count = len(self.count[-1])
        if len(self.count[0]) == arm_count:
            return np.array((self.count, self.excess), dtype=float)
        tables = np.zeros((2, len(self.count), arm_count))
        for period, rows in enumerate(zip(self.count, self.excess, strict=True)):
            tables[:, period, : len(rows[0])] = rows
        return tables


def _add_to_cell(
    counts: ValuesByArm, sums: ValuesByArm, arm: int, count: int, excess: float
) -> None:
    counts[arm] += count
    # A cell with a count of 0 must not retain a rounding error.
    sums[arm] = sums[arm] + excess if counts[arm] else 0
