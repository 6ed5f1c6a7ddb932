"""The correction for rewards whose variance exceeds that of their declared family."""

import numpy as np
import pytest

from tests.support.policy_helpers import build_design, build_policy_inputs, build_statistics


@pytest.mark.parametrize("reward", ["poisson", "exponential", {"type": "gaussian", "sigma": 2}])
def test_tenfold_variance_divides_the_effective_count_by_ten(reward):
    design, means = build_design(2, reward=reward), np.array([3, 3.1])
    variance = design.reward.compute_variance(means) * design.reward.known_dispersion
    overdispersed = build_policy_inputs(design, build_statistics([1e4, 1e4], means, 10 * variance))
    nominal = build_policy_inputs(design, build_statistics([1e3, 1e3], means, variance))
    expected = nominal.compute_probability_best()
    assert overdispersed.compute_probability_best() == pytest.approx(expected, abs=0.002)
    assert overdispersed.moments.count == pytest.approx(1e4)


def test_trial_is_not_corrected_for_overdispersion():
    design = build_design(2, reward="poisson", trial={"max_participants": 200})
    inputs = build_policy_inputs(design, build_statistics([100, 100], [3, 3], 33))
    assert inputs.posterior_fit.weight.min() >= 100
