"""Estimate from observed reports when an unrewarded decision may take the default outcome.

A reporting lag is the time from an outcome to its report, in ticks: milliseconds in the service,
decisions in the simulator.
"""

from collections.abc import Mapping
from math import ceil, log2

import numpy as np

from policies.core.arrays import Array

BINS_PER_DOUBLING = 4
UNCOVERED_SHARE = 0.005
MIN_UNCOVERED_COUNT = 2
"""The grace covers all but this share, or this many, of the rewards, so no outlier sets it."""
SAFETY_FACTOR = 1.25
MAX_EXPECTED_REPORTS = 20
"""A run with no reports, in which this many were expected, has a probability of about 2e-9."""


def get_lag_bin(lag_ticks: float) -> int:
    """Return the index of the logarithmic histogram bin that holds a lag of `lag_ticks`."""
    return ceil(BINS_PER_DOUBLING * log2(max(lag_ticks, 1)))


def compute_grace(lag_counts: Mapping[int, float], reward_count: float) -> float:
    """Return the grace, in ticks, that covers nearly all of `reward_count` rewards.

    `lag_counts` maps lag bins to counts. Rewards that it omits came within the configured grace.
    """
    reward_count = max(reward_count, sum(lag_counts.values()))
    uncovered_budget = max(UNCOVERED_SHARE * reward_count, MIN_UNCOVERED_COUNT)
    for lag_bin in sorted(lag_counts, reverse=True):
        uncovered_budget -= lag_counts[lag_bin]
        if uncovered_budget < 0:
            return float(SAFETY_FACTOR * 2 ** (lag_bin / BINS_PER_DOUBLING))
    return 0.0


def has_reporting_stopped(
    cursor: int, last_reported_seq: Array | int, reward_count: Array | int
) -> Array:
    """Return whether the run of decisions from `last_reported_seq` to `cursor` is improbably long.

    The expected rate is `reward_count` rewards in `last_reported_seq` decisions; with no rewards,
    any run is too long. Such a run occurs before a reporting job first runs, or after it has
    failed.
    """
    unreported_count = cursor - last_reported_seq
    is_unlikely = unreported_count * reward_count > MAX_EXPECTED_REPORTS * last_reported_seq
    return np.where(reward_count, is_unlikely, cursor > 0)
