"""Detect outliers from a small sample, by its median and median absolute deviation (MAD)."""

from collections.abc import Collection
from statistics import median
from typing import NamedTuple

OUTLIER_SAMPLE_SIZE = 20
"""Counts distinct values. With duplicates, a mostly constant quantity would have a MAD of 0."""
RELIABLE_SAMPLE_SIZE = 5
MIN_SAMPLE_SIZE = 3
OUTLIER_MADS = 20
"""About 13 standard deviations of a normal distribution."""
REPLACEMENT_MADS = 5


class OutlierBounds(NamedTuple):
    """A sample's median (`centre`), its MAD (`deviation`) and the distance of an outlier."""

    centre: float
    deviation: float
    max_distance: float

    def limit_value(self, value: float, distance_factor: float = 1) -> float:
        """Return `value` if it is within `distance_factor * max_distance` of the centre.

        An outlier is replaced by the value `REPLACEMENT_MADS` from the centre, on the same side.
        """
        if abs(value - self.centre) <= distance_factor * self.max_distance:
            return value
        distance = REPLACEMENT_MADS * self.deviation
        return self.centre + (distance if value > self.centre else -distance)


def compute_outlier_bounds(distinct_values: Collection[float]) -> OutlierBounds:
    """Return the bounds for `distinct_values`, which has at least `MIN_SAMPLE_SIZE` entries.

    The MAD of a very small sample is often too low, so the bounds are 10 times wider for each value
    that the sample is short of `RELIABLE_SAMPLE_SIZE`.
    """
    centre = median(distinct_values)
    deviation = median(abs(value - centre) for value in distinct_values)
    small_sample_factor = 10 ** max(RELIABLE_SAMPLE_SIZE - len(distinct_values), 0)
    return OutlierBounds(centre, deviation, OUTLIER_MADS * small_sample_factor * deviation)
