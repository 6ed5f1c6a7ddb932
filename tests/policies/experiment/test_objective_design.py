"""The plans of objectives and holdbacks, and the options that they reject."""

import numpy as np
import pytest

from tests.support.policy_helpers import build_design, build_statistics, compute_allocation

SUPERIORITY = {"objective": "superiority"}
NON_INFERIORITY = {"objective": "non_inferiority"}
RELATIVE = {"relative_tolerance": 0.1}
DIRECT = {"type": "track_and_stop", "tracking": "direct"}
COMMIT = {"type": "explore_then_commit", "horizon": 1_000}
MINIMIZE = {"goal": "minimize", "default": 0}


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"stopping": SUPERIORITY | {"type": "chernoff"}}, "stopping.type is 'chernoff'"),
        ({"stopping": RELATIVE | {"type": "commit"}}, "stopping.type is 'commit'"),
        ({"stopping": SUPERIORITY, "policy": DIRECT}, "stopping.objective.*min_share"),
        ({"stopping": RELATIVE, "policy": COMMIT}, "relative_tolerance.*explore_then_commit"),
        ({"stopping": {"holdback": 0.1}, "policy": DIRECT}, "stopping.holdback is 0.1"),
        ({"stopping": SUPERIORITY, "policy": {"type": "top_two", "beta": 0.3}}, "policy.beta"),
        ({"stopping": SUPERIORITY | {"tolerance": 1}}, "stopping.tolerance is 1"),
        ({"stopping": NON_INFERIORITY | {"relative_tolerance": 5}}, "relative_tolerance is 5"),
        (
            {"stopping": SUPERIORITY | {"relative_tolerance": 1}, "reward": MINIMIZE},
            "relative_tolerance is 1",
        ),
        (
            {
                "stopping": SUPERIORITY | RELATIVE,
                "reward": {"type": "bounded", "low": 100, "high": 101, "default": 100},
            },
            "less than 0.01",
        ),
    ],
)
def test_unsupported_options_raise_error_naming_the_field(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        build_design(3, **options)


@pytest.mark.parametrize(
    ("stopping", "expected"),
    [({"tolerance": 0.1}, False), (SUPERIORITY, True), (RELATIVE, True), ({"holdback": 0.1}, True)],
)
def test_requires_control(stopping, expected):
    assert build_design(2, stopping=stopping).requires_control is expected


@pytest.mark.parametrize("policy", ["track_and_stop", "top_two"])
def test_flat_test_gives_the_control_the_square_root_share(policy):
    statistics = build_statistics([50_000] * 5, [0.2] * 5)
    shares = compute_allocation(statistics, policy=policy, stopping=SUPERIORITY | RELATIVE)
    np.testing.assert_allclose(shares, np.array([2, 1, 1, 1, 1]) / 6)


def test_leading_challenger_and_control_get_most_of_the_traffic():
    statistics = build_statistics([5_000] * 4, [0.2, 0.2, 0.2, 0.23])
    shares = compute_allocation(statistics, policy="track_and_stop", stopping=SUPERIORITY)
    assert shares[0] == pytest.approx(shares[3], abs=0.01)
    assert 0.02 < shares[1] == shares[2] < 0.04


@pytest.mark.parametrize(
    ("active", "expected"),
    [([1, 0, 0], [1, 0, 0]), ([0, 1, 0], [0, 1, 0]), ([1, 0, 1], [0.5, 0, 0.5])],
)
def test_objective_shares_stay_within_the_eligible_arms(active, expected):
    statistics, is_active = build_statistics([100] * 3, [0.2] * 3), np.array(active, dtype=bool)
    shares = compute_allocation(statistics, is_active, policy="top_two", stopping=SUPERIORITY)
    np.testing.assert_allclose(shares, expected)


@pytest.mark.parametrize("stopping", [SUPERIORITY, RELATIVE])
def test_thompson_keeps_a_floor_on_the_control(stopping):
    statistics = build_statistics([1_000] * 4, [0.2, 0.3, 0.3, 0.3])
    assert compute_allocation(statistics, stopping=stopping)[0] == pytest.approx(0.1)


def test_relative_tolerance_allocates_as_the_equal_absolute_one():
    statistics = build_statistics([1_000] * 3, [0.2, 0.23, 0.229])
    relative, absolute = (
        compute_allocation(statistics, policy="track_and_stop", stopping=stopping)
        for stopping in (RELATIVE, {"tolerance": 0.02})
    )
    np.testing.assert_allclose(relative, absolute)


def test_holdback_plan_splits_each_run_between_its_arm_and_the_control():
    design = build_design(3, stopping={"holdback": 0.1})
    statistics = build_statistics([[1_000] * 3] * 2, [[0.2, 0.3, 0.4]] * 2)
    plan = design.build_holdback_plan(statistics, np.array([1, 2]))
    assert plan.probabilities.tolist() == [[0.5, 0.5, 0], [0.5, 0, 0.5]]
    np.testing.assert_allclose(plan.evidence_terms[:, 0], [0.25, 0.3], atol=1e-6)
    assert plan.evidence_terms.shape == (2, 5)
    assert plan.max_decision_count.tolist() == [120, 120]
