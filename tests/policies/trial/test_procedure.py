"""A trial's adaptive allocation and interim analysis."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.policy_helpers import build_design, build_policy_inputs, build_statistics


@given(st.lists(st.integers(0, 50), min_size=4, max_size=4), st.sampled_from([None, 0.5]))
def test_allocation_satisfies_floor_cap_and_control_share(success_counts, control_share):
    limits = {"floor": 0.1, "cap": 0.5, "control_share": control_share, "tempering": 1}
    design = build_design(4, trial={"max_participants": 400} | limits)
    inputs = build_policy_inputs(design, build_statistics([50] * 4, np.divide(success_counts, 50)))
    allocation = design.trial_procedure.compute_allocation(inputs, 200)
    assert allocation.sum() == pytest.approx(1, abs=1e-12)
    assert 0.1 <= allocation.min() <= allocation.max() <= 0.5
    assert control_share in (None, allocation[0])


def test_tempered_allocation_is_a_power_of_probability_best():
    design = build_design(2, trial={"max_participants": 200, "floor": 0.001})
    statistics = build_statistics([50, 50], [0.3, 0.4])
    probability_best = build_policy_inputs(design, statistics).compute_probability_best(256)
    allocation = design.trial_procedure.compute_allocation(
        build_policy_inputs(design, statistics), 100
    )
    # The default exponent is n / 2N = 100 / 400.
    expected_ratio = (probability_best[1] / probability_best[0]) ** 0.25
    assert allocation[1] / allocation[0] == pytest.approx(expected_ratio, rel=1e-3)


def test_gaussian_interval_accounts_for_unknown_variance():
    design = build_design(2, reward="gaussian", trial={"max_participants": 100})
    for difference in np.linspace(0.5, 1.5, 21):
        inputs = build_policy_inputs(design, build_statistics([8, 8], [0, difference], 1))
        analysis = design.trial_procedure.run_interim_analysis(inputs)
        interval_contains_zero = (
            analysis.mean_difference[1] < 1.96 * analysis.difference_deviation[1]
        )
        assert analysis.probability_better[1] > 0.975 or interval_contains_zero
