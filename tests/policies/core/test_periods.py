"""The period schedule, the removal of period effects, and exposure under delayed rewards."""

import numpy as np
import pytest

from policies.core.periods import (
    DELAY_BIN_COUNT,
    PeriodSchedule,
    PeriodStatistics,
    get_delay_bin,
    remove_period_effects,
)


@pytest.mark.parametrize("half_life", [None, 20, 1_001])
def test_periods_partition_the_sequence_numbers(half_life):
    schedule = PeriodSchedule(half_life)
    for period_index in range(40):
        last_seq = schedule.get_last_seq(period_index)
        assert schedule.get_period_index(last_seq) == period_index
        assert schedule.get_period_index(last_seq + 1) == period_index + 1


def test_remove_period_effects_recovers_the_within_period_difference():
    counts = np.array([[1_000.0, 9_000], [9_000, 1_000]])
    excess = counts * np.array([[0.05, 0.06], [0.20, 0.21]])
    _, adjusted_means = remove_period_effects(counts, excess, np.array([0.1]))
    raw_means = excess.sum(axis=0) / counts.sum(axis=0)
    assert raw_means.argmax() == 0
    assert adjusted_means[1] - adjusted_means[0] == pytest.approx(0.01, abs=0.001)


def test_exposed_count_corrects_for_censored_delays():
    """Half of all conversions have no delay and half have 1,000 ticks. A tenth of the decisions
    are old enough to show the longer delay."""
    histogram = np.zeros(DELAY_BIN_COUNT)
    histogram[[0, get_delay_bin(1_000)]] = 500, 50
    counts, ages = np.array([[1_000.0], [9_000]]), np.array([[5_000, 4_000], [100, 0]])
    periods = PeriodStatistics(counts, 0 * counts, ages, histogram, False)
    exposed_counts = periods.compute_exposed_count(np.array([9_450]))
    assert exposed_counts[:, 0] == pytest.approx([1_000, 4_500], rel=0.1)


def test_exposed_count_uses_the_delay_histogram_of_each_arm():
    """The second arm's rewards take 1,100 ticks, in the bin from 1,024 to 2,048."""
    counts = np.full((3, 2), 1_000.0)
    excess = np.array([[100.0, 100], [100, 100], [100, 0]])
    histograms = np.zeros((2, DELAY_BIN_COUNT))
    histograms[0, 0], histograms[1, get_delay_bin(1_100)] = 300, 200
    ages = np.array([[3_000, 2_000], [2_000, 1_100], [1_100, 0]])
    periods = PeriodStatistics(counts, excess, ages, histograms.sum(axis=0), False, histograms)
    exposed_counts = periods.compute_exposed_count(np.array([2_700, 2_800]))
    expected = np.array([[1_000, 1_000], [1_000, 1_000], [1_000, 0]])
    assert exposed_counts == pytest.approx(expected, abs=150)


def test_exposed_count_is_complete_after_one_batch_of_rewards():
    counts, histograms = np.full((2, 2), 150.0), np.zeros((2, DELAY_BIN_COUNT))
    histograms[:, get_delay_bin(600)] = 210, 150
    excess, ages = counts * [0.7, 0.5], np.array([[602, 601], [601, 600]])
    periods = PeriodStatistics(counts, excess, ages, histograms.sum(axis=0), False, histograms)
    assert periods.compute_exposed_count(np.array([90, 150])) == pytest.approx(counts)
