"""Pairwise sums over a block of decisions in which some outcomes are missing."""

import numpy as np
import pytest

from policies.core.evidence import Evidence
from policies.core.plan import Plan
from policies.inference.missing_outcomes import get_block_layout, match_exposures
from policies.inference.pairs import S1, W, compute_control_pair_sums
from tests.support.policy_helpers import build_design


@pytest.mark.parametrize("stopping", [None, {}])
@pytest.mark.parametrize("probabilities", [[0.5, 0.5], [0.9, 0.1]])
def test_matched_block_estimates_the_mean_difference_for_any_centre(stopping, probabilities):
    design = build_design(2, policy="uniform", reward={"default": None}, stopping=stopping)
    arm_indices = np.repeat([0, 1], [40, 10])
    values = np.array([1] * 30 + [0] * 10 + [1, 0] + [np.nan] * 8, dtype=float)
    block = Evidence.create_empty(get_block_layout(design.evidence_layout))
    plans = [Plan(np.array(probabilities), np.array([0.1, 1 / 0.9]))] * 2
    design.add_outcomes_from_plans(block, plans, np.arange(50) % 2, arm_indices, values)
    sums = compute_control_pair_sums(match_exposures(block), 0, ()).sums[1]
    assert sums[S1] / sums[W] == pytest.approx(0.5 - 0.75)
