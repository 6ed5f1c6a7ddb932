"""The estimates that a policy reads. Scores are negated under `minimize`, so larger is better."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from policies.core.arrays import EPSILON, Array, compute_weighted_mean, sum_over_arms
from policies.core.periods import EligibleSetStatistics, remove_period_effects
from policies.core.statistics import ArmStatistics, SampleMoments
from policies.inference.dispersion import estimate_overdispersion
from policies.inference.eligibility import SetRegression, find_covering_sets, pool_eligible_sets
from policies.inference.probability_best import compute_probability_best
from policies.inference.score_family import ScoreFamily
from policies.rewards.family import PosteriorFit, RewardFamily
from policies.rewards.gaussian import Gaussian

_ACTIVE_DEPENDENT_PROPERTIES = ("moments", "posterior_fit", "pull_counts", "observed_score")
"""With eligible sets, these depend on `active`. The expensive period adjustment does not."""


@dataclass(frozen=True)
class Priors:
    """Each arm's scaled prior mean and weight; NaN where the family's default prior applies."""

    mean: Array
    weight: Array


class PolicyInputs:
    """Lazily computed estimates of each arm, for a choice among the `active` arms.

    `priors` is None if every arm has the default prior of `family`. `tolerance` is the stopping
    rule's, in scaled units. `adjusts_baseline` removes shifts of the base rate from the means.
    `corrects_dispersion` widens `posterior_fit` if the rewards vary more than their family implies.
    """

    def __init__(
        self,
        family: RewardFamily,
        statistics: ArmStatistics,
        active: Array,
        priors: Priors | None,
        tolerance: Array | float,
        *,
        adjusts_baseline: bool,
        corrects_dispersion: bool = False,
    ) -> None:
        self.adjusts_baseline = adjusts_baseline
        self.corrects_dispersion = corrects_dispersion
        self.family = family
        self.score_family = ScoreFamily(family)
        self.statistics = statistics
        self.active = active
        self.tolerance = tolerance
        self._priors = priors

    def restrict_to_arms(self, active: Array) -> "PolicyInputs":
        """Return a copy with another `active` mask, which shares the estimates that stay valid."""
        posterior_fit = self.posterior_fit
        restricted = copy(self)
        restricted.active, restricted.posterior_fit = active, posterior_fit
        if self._eligible_sets is not None:
            for name in _ACTIVE_DEPENDENT_PROPERTIES:
                vars(restricted).pop(name, None)
        return restricted

    @property
    def _eligible_sets(self) -> EligibleSetStatistics | None:
        return None if self.statistics.periods is None else self.statistics.periods.eligible_sets

    @cached_property
    def _raw_moments(self) -> SampleMoments:
        return self.statistics.compute_moments(self.family.default)

    @cached_property
    def outcome_variance(self) -> Array:
        """The observed variance of each arm's scaled outcomes."""
        raw = self._raw_moments
        return np.asarray(raw.sum_squared_deviations / (raw.count + EPSILON) / self.family.scale**2)

    @cached_property
    def _exposed_count(self) -> Array:
        """`PeriodStatistics.count`, corrected for the rewards that are not yet reported."""
        periods = self.statistics.periods
        assert periods is not None
        if self.family.default is None:
            return periods.count
        return periods.compute_exposed_count(self.statistics.pending_counts)

    @cached_property
    def reported_share(self) -> Array:
        """(..., periods, arms): the estimated share of rewards that have been reported."""
        assert self.statistics.periods is not None
        return np.asarray(self._exposed_count / (self.statistics.periods.count + EPSILON))

    @cached_property
    def _period_sums(self) -> tuple[Array, Array]:
        """The exposed count and the excess by period and arm; with eligible sets, by set too."""
        assert self.statistics.periods is not None
        if (sets := self._eligible_sets) is None:
            return self._exposed_count, self.statistics.periods.excess
        return sets.count * self.reported_share[..., None, :, :], sets.excess

    def get_period_scores(self) -> tuple[Array, Array]:
        """Return the exposed count and the excess in score units, each (..., periods, arms).

        They cover only the requests for which every active arm was eligible.
        """
        count, excess = self._period_sums
        if (sets := self._eligible_sets) is not None:
            is_covering = find_covering_sets(sets.eligible, self.active) * 1.0
            count = np.einsum("...s,...spa->...pa", is_covering, count)
            excess = np.einsum("...s,...spa->...pa", is_covering, excess)
        return count, excess * (self.family.sign / self.family.scale)

    @cached_property
    def moments(self) -> SampleMoments:
        """The moments of scaled outcomes, adjusted for delay, decay, drift and eligible sets."""
        family, periods, raw = self.family, self.statistics.periods, self._raw_moments
        if periods is None:
            return family.scale_moments(raw)
        is_adjusted = self.adjusts_baseline or periods.has_decay
        if not is_adjusted and self._period_sums[0] is periods.count:
            return family.scale_moments(raw)
        size, mean = self._pooled_periods
        mean = (mean + (family.default or 0) - family.origin) / family.scale
        if (sets := periods.eligible_sets) is not None:
            size, mean = pool_eligible_sets(family, size, mean, sets.eligible, self.active)
        low, high = (0, 1) if family.is_bounded else family.interior
        return SampleMoments(size, mean.clip(low, high) * (size > 0), size * self.outcome_variance)

    @cached_property
    def _pooled_periods(self) -> tuple[Array, Array]:
        """Each arm's effective sample size and mean excess; with eligible sets, in each set."""
        periods = self.statistics.periods
        assert periods is not None
        count, excess = map(periods.apply_decay, self._period_sums)
        if not self.adjusts_baseline:
            size = count.sum(axis=-2)
            return size, excess.sum(axis=-2) / (size + EPSILON)
        scaled_variance = compute_weighted_mean(self.outcome_variance, self._raw_moments.count)
        variance = scaled_variance * self.family.scale**2
        has_sets = periods.eligible_sets is not None
        return remove_period_effects(count, excess, variance[..., None] if has_sets else variance)

    @cached_property
    def overdispersion(self) -> Array | float:
        """The number of outcomes that `posterior_fit` counts as one."""
        if not self.corrects_dispersion:
            return 1.0
        return estimate_overdispersion(self.family, self._raw_moments)

    @cached_property
    def posterior_fit(self) -> PosteriorFit:
        """The posterior of each arm's scaled mean, given `moments` and the priors."""
        moments, divisor = self.moments, self.overdispersion
        moments = SampleMoments(
            moments.count / divisor, moments.mean, moments.sum_squared_deviations / divisor
        )
        prior_mean, prior_weight = self.family.compute_default_prior(moments)
        if isinstance(self.family, Gaussian):
            # This prior's width is a multiple of sigma; the others' are multiples of the mean.
            prior_weight = prior_weight / divisor
        if (priors := self._priors) is not None:
            prior_mean = np.where(np.isnan(priors.mean), prior_mean, priors.mean)
            prior_weight = np.where(np.isnan(priors.weight), prior_weight, priors.weight / divisor)
            if self.family.is_bounded:
                # The prior must keep the posterior mean below 1 by more than its rounding error.
                prior_mean = np.minimum(prior_mean, 1 - 1e-15 * moments.count / prior_weight)
        return self.family.fit_posterior(moments, prior_mean, prior_weight)

    @cached_property
    def pull_counts(self) -> Array:
        """Each arm's observed and pending outcomes, so that a burst does not all go to one arm.

        With eligible sets, this is the effective number for a comparison between the active arms.
        """
        periods, sets = self.statistics.periods, self._eligible_sets
        if periods is None or sets is None:
            return self._total_pull_counts
        size = periods.apply_decay(sets.count).sum(axis=-2)
        effective_size = SetRegression(size, sets.eligible, self.active).compute_effective_sizes()
        if self.family.default is not None:
            return effective_size
        # Pending decisions are not counted by set, so they are discounted as the rewards are.
        discount = (effective_size + 1) / (periods.apply_decay(periods.count).sum(axis=-2) + 1)
        return np.asarray(effective_size + self.statistics.pending_counts * discount)

    @cached_property
    def _total_pull_counts(self) -> Array:
        statistics, periods = self.statistics, self.statistics.periods
        has_no_default = self.family.default is None
        if periods is not None and periods.has_decay:
            decayed_count = periods.apply_decay(periods.count).sum(axis=-2)
            return np.asarray(decayed_count + statistics.pending_counts * has_no_default)
        if has_no_default:
            return np.asarray(statistics.decision_counts - statistics.expired_counts)
        return statistics.decision_counts

    @cached_property
    def observed_outcome_count(self) -> Array:
        """The number of rewards of all arms, capped at `time_step` to account for decay."""
        return np.asarray(np.minimum(sum_over_arms(self.statistics.reward_counts), self.time_step))

    @cached_property
    def time_step(self) -> Array:
        """The 1-based number of the next decision. Under a half-life, the count is decayed."""
        if self.statistics.periods is not None and self.statistics.periods.has_decay:
            return sum_over_arms(self._total_pull_counts) + 1
        return sum_over_arms(self.statistics.decision_counts) + 1

    @cached_property
    def observed_score(self) -> Array:
        """Each arm's sample mean as a score; for an arm with no outcome, its prior mean."""
        has_outcomes, mean = self.moments.count > 0, self.moments.mean
        if not has_outcomes.all():
            mean = np.where(has_outcomes, mean, self.posterior_fit.mean)
        return self.family.sign * mean

    @property
    def posterior_score(self) -> Array:
        """Each arm's posterior mean as a score."""
        return self.family.sign * self.posterior_fit.mean

    def compute_upper_bound(self, score: Array, divergence: Array) -> Array:
        """Return the highest score within `divergence` of `score`, at each arm's dispersion."""
        dispersion = self.posterior_fit.dispersion
        return self.score_family.compute_upper_bound(score, divergence * dispersion)

    def compute_quantile(self, probability: Array) -> Array:
        """Return the posterior quantile of each arm's score at the cumulative `probability`."""
        sign, posterior = self.family.sign, self.posterior_fit.posterior
        return sign * posterior.compute_quantile(probability if sign > 0 else 1 - probability)

    def compute_probability_best(self, point_count: int = 40) -> Array:
        """Return each active arm's probability of being best, on a grid of `point_count` points."""
        posterior = self.posterior_fit.posterior
        return compute_probability_best(posterior, self.family.sign, self.active, point_count)
