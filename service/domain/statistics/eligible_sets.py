"""Period sums for each set of eligible arms, so that arms are compared on similar requests."""

import numpy as np
from msgspec import field

from policies.core.arrays import Array
from policies.core.period_sums import select_compared_sets
from policies.core.periods import EligibleSetStatistics
from service.domain.sampling import SINGLE_ARM, ArmSet
from service.domain.stored_struct import StoredStruct

MAX_SET_COUNT = 32
MAX_TOTAL_SET_SIZE = 200
"""With `MAX_SET_COUNT`, this bounds the state's size. Further sets count as unrestricted."""


class EligibleSetSums(StoredStruct):
    """The part of a `PeriodAccumulator` that comes from requests that allowed exactly `arms`."""

    arms: ArmSet
    count: list[dict[int, float]] = field(default_factory=list)
    excess: list[dict[int, float]] = field(default_factory=list)
    """Both are indexed by period and then by arm, with the accumulator's periods."""

    def add_period(self) -> None:
        """Append an empty period."""
        self.count.append({})
        self.excess.append({})


def can_track_set(tracked_sets: list[EligibleSetSums], arms: ArmSet) -> bool:
    """Whether the limits allow `arms` to be added to `tracked_sets`."""
    total_size = len(arms) + sum(len(sums.arms) for sums in tracked_sets)
    has_capacity = len(tracked_sets) < MAX_SET_COUNT and total_size <= MAX_TOTAL_SET_SIZE
    return arms == SINGLE_ARM or has_capacity


def build_set_statistics(
    tracked_sets: list[EligibleSetSums], count: Array, excess: Array
) -> EligibleSetStatistics:
    """Partition `count` and `excess` into each of `tracked_sets` and the remainder.

    Both cover all decisions, and are shaped (periods, arms).
    """
    tables = np.zeros((2, len(tracked_sets) + 1, *count.shape))
    eligible = np.zeros((len(tracked_sets) + 1, count.shape[-1]), dtype=bool)
    for set_index, sums in enumerate(tracked_sets, 1):
        eligible[set_index, list(sums.arms)] = True
        for table, rows in zip(tables[:, set_index], (sums.count, sums.excess), strict=True):
            for period, row in enumerate(rows):
                for arm, value in row.items():
                    table[period, arm] = value
    tables[:, 0] = np.array((count, excess)) - tables.sum(axis=1)
    tables[1, 0] *= tables[0, 0] > 0
    eligible[0] = True
    return select_compared_sets(tables[0], tables[1], eligible)
