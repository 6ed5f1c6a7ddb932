"""Outcome sums grouped by the period of their decision, for allocation under delay and drift.

They support three corrections to an arm's sample: a pending decision is weighted by the share of
the delay distribution that has elapsed, old outcomes may decay, and shifts of the base rate are
removed.
"""

from bisect import bisect_left
from dataclasses import dataclass
from math import ceil

import numpy as np

from policies.core.arrays import EPSILON, Array, sum_over_arms
from policies.core.delays import estimate_reported_share

MAX_ARMS_WITH_PERIODS = 100
"""An experiment that has ever had more live arms at once keeps no period statistics."""
PERIODS_PER_HALF_LIFE = 4
MAX_RETAINED_PERIODS = 10 * PERIODS_PER_HALF_LIFE
"""Applies only under a half-life."""
_LAST_SEQ_BY_PERIOD = [round(100 * 1.25**period_index) for period_index in range(130)]

DELAY_BIN_COUNT = 40
"""Bin b holds delays up to 2**b ticks: milliseconds in the service, decisions in the simulator."""

EFFECT_VARIANCE_INFLATION = 10
"""The prior variance of the period effects, as a multiple of their estimated mean variance. A real
shift consists of a few large effects among many small ones."""


@dataclass(frozen=True)
class PeriodSchedule:
    """Maps decisions to periods, which grow geometrically or, with a `half_life`, are equal."""

    half_life: int | None

    def get_period_index(self, seq: int) -> int:
        """Return the period of the decision with sequence number `seq`, which starts at 1."""
        if self.half_life:
            return (seq - 1) * PERIODS_PER_HALF_LIFE // self.half_life
        return bisect_left(_LAST_SEQ_BY_PERIOD, seq)

    def get_last_seq(self, period_index: int) -> int:
        """Return the sequence number of the last decision in the period `period_index`."""
        if self.half_life:
            return -(-(period_index + 1) * self.half_life // PERIODS_PER_HALF_LIFE)
        return _LAST_SEQ_BY_PERIOD[period_index]

    def get_oldest_retained_period(self, newest_period_index: int) -> int:
        """Return the index of the oldest period to keep once `newest_period_index` has begun.

        Without a half-life, all periods are kept.
        """
        return max(0, newest_period_index + 1 - MAX_RETAINED_PERIODS) if self.half_life else 0


def get_delay_bin(delay_ticks: float) -> int:
    """Return the index of the histogram bin that holds a reward delay of `delay_ticks`."""
    return min((max(ceil(delay_ticks), 1) - 1).bit_length(), DELAY_BIN_COUNT - 1)


@dataclass(frozen=True)
class EligibleSetStatistics:
    """The `count` and `excess` of `PeriodStatistics`, partitioned by the set of eligible arms.

    A decision with a single eligible arm is in no set. Set 0 holds the requests without a
    restriction, and the sets beyond the tracking limit.
    """

    count: Array
    """(..., sets, periods, arms)."""
    excess: Array
    """(..., sets, periods, arms)."""
    eligible: Array
    """(sets, arms), boolean: the arms of each set. Set 0 has all arms."""


@dataclass(frozen=True)
class PeriodStatistics:
    """Outcome sums by period and arm, oldest period first, and histograms of reward delays."""

    count: Array
    """(..., periods, arms): the number of decisions; without a default outcome, of rewards."""
    excess: Array
    """(..., periods, arms): the sum of reward - default; without a default, of the rewards."""
    ages: Array
    """(periods, 2): the ticks since each period's first and last decision."""
    delay_histogram: Array
    """(..., bins): the number of rewards, other than the default, in each delay bin."""
    has_decay: bool
    arm_delay_histograms: Array | None = None
    """(..., arms, bins): `delay_histogram` by arm. It may cover only recent rewards, so it gives
    the shape of each arm's distribution and not its total."""
    eligible_sets: EligibleSetStatistics | None = None
    """None if no request was ever restricted."""

    def get_strata(self) -> tuple[Array, Array]:
        """Return `count` and `excess` by eligible set and period: (..., sets, periods, arms)."""
        if self.eligible_sets is None:
            return self.count[..., None, :, :], self.excess[..., None, :, :]
        return self.eligible_sets.count, self.eligible_sets.excess

    def apply_decay(self, sums: Array) -> Array:
        """Return `sums`, (..., periods, arms), halved per half-life of age if `has_decay`."""
        if not self.has_decay:
            return sums
        age_in_periods = np.arange(len(self.ages))[::-1, None]
        return np.asarray(sums * 0.5 ** (age_in_periods / PERIODS_PER_HALF_LIFE))

    def compute_exposed_count(self, pending_counts: Array) -> Array:
        """Return `count`, reduced by the share of rewards that are not yet reported.

        See Vernade, Cappé and Perchet (2017). An arm's total reduction is at most its entry in
        `pending_counts`. If there is nothing to correct, the result is the `count` object itself.
        """
        if not self.delay_histogram.any() or not pending_counts.any():
            return self.count
        reported_share = estimate_reported_share(
            self.count, self.excess, self.ages, self.delay_histogram, self.arm_delay_histograms
        )
        unexposed_count = self.count * (1 - reported_share)
        cap_factor = np.minimum(pending_counts / (unexposed_count.sum(axis=-2) + 1e-12), 1)
        return np.asarray(self.count - unexposed_count * cap_factor[..., None, :])


def remove_period_effects(count: Array, excess: Array, variance: Array) -> tuple[Array, Array]:
    """Return each arm's effective sample size and mean excess, adjusted for period effects.

    `count` and `excess` have shape (..., periods, arms). The model is outcome = arm mean + period
    effect + noise of the given `variance`. The effects have a normal prior, whose variance is
    estimated from the variation between periods in excess of the noise, so the adjustment is small
    if the base rate is constant.
    """
    size = count.sum(axis=-2)
    mean = excess.sum(axis=-2) / (size + EPSILON)
    period_share = count / (size[..., None, :] + EPSILON)
    residual = excess.sum(axis=-1) - (count @ mean[..., None])[..., 0]
    information = (count * (1 - period_share)).sum(axis=-1)
    period_count = sum_over_arms(information > 0.5)
    chi_square = sum_over_arms(residual**2 / np.maximum(information, 0.5)) / (variance + 1e-200)
    excess_chi_square = chi_square - period_count
    has_drift = ((excess_chi_square > 0) & (variance > 0) & (period_count > 1))[..., 0]
    if has_drift.any():
        total_information = sum_over_arms(information)[has_drift] + 1
        prior_weight = total_information / excess_chi_square[has_drift] / EFFECT_VARIANCE_INFLATION
        mean_shift, added_variance = _fit_period_effects(
            count[has_drift], period_share[has_drift], residual[has_drift], prior_weight + 0.01
        )
        mean[has_drift] -= mean_shift
        size[has_drift] /= 1 + size[has_drift] * added_variance
    return size, mean


def _fit_period_effects(
    count: Array, period_share: Array, residual: Array, prior_weight: Array
) -> tuple[Array, Array]:
    """Return the part of each arm's mean that period effects explain, and the variance it adds.

    The fit is by least squares, with the arm means eliminated. `prior_weight` is the weight of an
    effect of 0, in outcomes per period.
    """
    period_size = count.sum(axis=-1)
    precision = -count @ period_share.swapaxes(-1, -2)
    diagonal = np.arange(period_size.shape[-1])
    precision[..., diagonal, diagonal] += period_size + prior_weight
    effects = np.linalg.solve(precision, residual[..., None])
    # An arm's added variance grows with the difference between its distribution over periods and
    # that of the other arms. Each of two arms is assigned half the variance of their contrast.
    other_count = period_size[..., None] - count
    imbalance = period_share - other_count / (other_count.sum(axis=-2, keepdims=True) + EPSILON)
    period_weight = (period_size + prior_weight)[..., None]
    added_variance = (imbalance * imbalance / period_weight).sum(axis=-2) / 2
    effect_sum = (effects[..., 0] * period_size).sum(axis=-1, keepdims=True)
    mean_effect = effect_sum / sum_over_arms(period_size)
    return (period_share * effects).sum(axis=-2) - mean_effect, added_variance
