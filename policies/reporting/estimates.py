"""Corrections to the estimates in a status. They affect neither allocation nor stopping."""

from copy import copy

import numpy as np

from policies.core.arrays import Array, compute_weighted_mean, normalize_weights
from policies.core.statistics import ArmStatistics, SampleMoments
from policies.experiment.design import Design
from policies.inference.policy_inputs import PolicyInputs, Priors
from policies.rewards.family import RewardFamily

QUADRATURE_POINT_COUNT = 256

MAX_SPARSE_SHARE = 0.25
MAX_SPARSE_OUTCOMES = 30
MAX_SPARSE_EVENTS = 10
"""An arm is sparse if it has under `MAX_SPARSE_SHARE` of the largest arm's outcomes, and also under
`MAX_SPARSE_OUTCOMES` or under the number that gives `MAX_SPARSE_EVENTS` of a rare event."""

FIRST_WINDOW_UNIFORM_WEIGHT = 0.2
"""The weight of equal shares in `probability_best` while delayed rewards are not yet observable."""


def estimate_probability_best(
    design: Design, statistics: ArmStatistics, inputs: PolicyInputs
) -> Array:
    """Return each arm's probability of being best, corrected for sparse arms and pending rewards.

    `inputs` must be built by `design` from `statistics`, with `adjusts_baseline`.
    """
    if design.trial_procedure:
        return inputs.compute_probability_best(QUADRATURE_POINT_COUNT)
    if (priors := _estimate_sparse_priors(design, inputs)) is not None:
        design = copy(design)
        design.priors = priors
        inputs = design.build_policy_inputs(statistics, inputs.active, adjusts_baseline=True)
    probability_best = inputs.compute_probability_best(QUADRATURE_POINT_COUNT)
    is_mostly_pending = 2 * statistics.pending_counts.sum() > statistics.decision_counts.sum()
    is_first_window = not statistics.expired_counts.any()
    if design.reward.default is not None and is_mostly_pending and is_first_window:
        correction = normalize_weights(inputs.active * 1.0) - probability_best
        return np.asarray(probability_best + FIRST_WINDOW_UNIFORM_WEIGHT * correction)
    return probability_best


def _estimate_sparse_priors(design: Design, inputs: PolicyInputs) -> Priors | None:
    """Return empirical Bayes priors for sparse arms with no user prior; None if there are none.

    The mean is that of the other, dense arms. The variance is theirs, noise included, or else the
    part of the arm's squared deviation that its own noise does not explain, if that is larger.
    """
    family, moments, fit = design.reward, inputs.moments, inputs.posterior_fit
    user_priors = design.priors or Priors(*np.full((2, design.arm_count), np.nan))
    variance = family.compute_variance(fit.mean) * fit.dispersion
    largest_arm = moments.count.argmax()
    event_rate = fit.mean[largest_arm]
    if family.is_bounded:
        event_rate = min(event_rate, 1 - event_rate)
    outcomes_per_event = variance[largest_arm] / (event_rate * event_rate + 1e-100)
    required_count = max(MAX_SPARSE_OUTCOMES, MAX_SPARSE_EVENTS * outcomes_per_event)
    is_dense = moments.count >= min(required_count, MAX_SPARSE_SHARE * moments.count[largest_arm])
    is_sparse = ~is_dense & np.isnan(user_priors.mean) & inputs.active
    if not is_sparse.any():
        return None

    prior_mean = fit.mean[is_dense].mean()
    dense_variance = fit.mean[is_dense].var() + np.median((variance / fit.weight)[is_dense])
    noise_variance = variance[is_dense].mean() / np.maximum(moments.count, 1e-9)
    prior_variance = np.maximum(dense_variance, (moments.mean - prior_mean) ** 2 - noise_variance)
    # Under a dominant prior, a fit has the variance that the family gives one prior outcome.
    prior_fit = family.fit_posterior(moments, prior_mean, 1e9)
    outcome_variance = family.compute_variance(prior_fit.mean) * prior_fit.dispersion
    min_weight = family.compute_default_prior(moments)[1]
    prior_weight = np.clip(outcome_variance / (prior_variance + 1e-200), min_weight, 1e9)
    return Priors(
        np.where(is_sparse, prior_mean, user_priors.mean),
        np.where(is_sparse, prior_weight, user_priors.weight),
    )


def adjust_means(
    family: RewardFamily, raw: SampleMoments, corrected: SampleMoments, differences: Array
) -> Array:
    """Return each arm's mean with the time-varying base rate removed, in the user's units.

    `raw` has the unscaled means, and `corrected` the scaled means minus their period effects. Arms
    whose `differences` are not NaN are placed at those differences, around their pooled mean. The
    results are clipped to the range of `family`.
    """
    mean = np.where(corrected.count > 0, family.origin + family.scale * corrected.mean, raw.mean)
    low, high = family.value_range
    if (has_difference := ~np.isnan(differences)).any():
        offsets = differences[has_difference]
        base = compute_weighted_mean(raw.mean[has_difference] - offsets, raw.count[has_difference])
        mean[has_difference] = base.clip(low - offsets.min(), high - offsets.max()) + offsets
    return np.where(raw.count > 0, mean.clip(low, high), np.nan)
