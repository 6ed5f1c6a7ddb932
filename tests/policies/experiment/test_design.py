"""What `Design` derives from its options, and which options it rejects."""

import pytest

from tests.support.policy_helpers import build_design

FEATURES = {"x": "number"}
TRIAL = {"max_participants": 100}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, None),
        ({"stopping": {}}, None),
        ({"stopping": {"max_samples": 500}}, 500),
        ({"trial": TRIAL}, 100),
        ({"trial": TRIAL, "stopping": "betting"}, 100),
    ],
)
def test_max_samples_comes_from_trial_or_stopping(options, expected):
    assert build_design(2, **options).max_samples == expected


def test_contextual_policy_is_set_only_for_contextual_policies():
    assert build_design(2, features=FEATURES).contextual_policy.type == "linear_thompson"
    assert build_design(2, features=FEATURES, policy="thompson").contextual_policy is None


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"policy": "kl_ucb", "stopping": "betting"}, "stopping.type 'betting'"),
        ({"policy": "kl_ucb", "reward": "gaussian", "stopping": "chernoff"}, "reward.sigma"),
        ({"policy": "ucb1", "reward": "poisson"}, "reward.type is 'poisson'"),
        ({"policy": "explore_then_commit"}, "policy.horizon"),
        ({"policy": {"type": "explore_then_commit", "pulls": 5}, "stopping": None}, "stopping is"),
        ({"policy": {"type": "thompson", "min_share": 0.4}}, "policy.min_share is 0.4"),
        ({"policy": {"type": "thompson", "half_life": 50, "burn_in": 5}}, "policy.burn_in is 5"),
        ({"policy": {"type": "gittins", "horizon": 50, "half_life": 50}}, "policy.half_life"),
        ({"policy": {"type": "uniform", "weights": [1, 2]}}, "policy.weights has length 2"),
        ({"policy": {"type": "thompson", "prior": {"mean": 1, "weight": 2}}}, "mean is 1"),
        ({"policy": {"type": "greedy", "priors": {"z": {"alpha": 1, "beta": 1}}}}, "priors.*'z'"),
        ({"policy": "linear_thompson"}, "features is required"),
        ({"policy": {"type": "linear_thompson", "burn_in": 5}, "features": FEATURES}, "burn_in"),
        ({"features": FEATURES, "stopping": "betting"}, "omit stopping"),
        ({"reward": {"goal": "minimize"}}, "reward.default"),
        ({"trial": TRIAL, "features": FEATURES}, "trial.strata"),
        ({"trial": TRIAL, "reward": {"default": 0}}, "reward.default is 0"),
        ({"trial": TRIAL, "stopping": {"max_samples": 50}}, "stopping.max_samples"),
        ({"trial": TRIAL | {"cap": 0.4}}, "trial.cap is 0.4"),
    ],
)
def test_invalid_options_raise_error_naming_the_field(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        build_design(3, **options)
