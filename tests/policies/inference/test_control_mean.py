"""The "centres" part of the evidence, and the control's weighted mean that is derived from it."""

import numpy as np
import pytest

from policies.core.evidence import Evidence
from policies.core.plan import Plan
from policies.inference.control_mean import estimate_control_means
from policies.inference.missing_outcomes import get_block_layout, match_exposures
from tests.support.policy_helpers import build_design

RATING = {"type": "bounded", "low": 1, "high": 5, "default": None}
PLANS = [
    Plan(np.array([0.5, 0.3, 0.2]), np.array([0.2, 1 / 0.8])),
    Plan(np.array([0.1, 0.3, 0.6]), np.array([0.7, 1 / 0.7])),
]
PLAN_INDICES = np.repeat([0, 1], 1_000)
ARM_INDICES = np.repeat([0, 1, 2] * 2, [500, 300, 200, 100, 300, 600])
"""Exactly the counts that `PLANS` expect."""
VALUES = np.where(ARM_INDICES == 0, np.where(PLAN_INDICES, 4.0, 2.0), 5.0)


def build_rating_design(goal="maximize", stopping=None):
    return build_design(3, policy="uniform", reward=RATING | {"goal": goal}, stopping=stopping)


def sum_outcomes(design, selection=slice(None), values=VALUES, layout=None):
    evidence = Evidence.create_empty(layout or design.evidence_layout)
    columns = PLAN_INDICES[selection], ARM_INDICES[selection], values[selection]
    design.add_outcomes_from_plans(evidence, PLANS, *columns)
    return evidence


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
@pytest.mark.parametrize("stopping", [None, {}])
def test_estimate_is_the_weighted_mean_of_the_control(goal, stopping):
    design = build_rating_design(goal, stopping)
    estimate, low, high = estimate_control_means(design.reward, sum_outcomes(design), 0, (), 0.05)
    for arm in (1, 2):
        weights = [plan.probabilities[[0, arm]].min() * plan.evidence_terms[1] for plan in PLANS]
        expected = np.average([2, 4], weights=weights)
        assert estimate[arm] == pytest.approx(expected)
        assert expected - 0.5 < low[arm] < expected < high[arm] < expected + 0.5


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
@pytest.mark.parametrize("value", [1.0, 5.0])
def test_interval_with_skipped_decisions_contains_the_interval_after_they_settle(goal, value):
    design, is_skipped = build_rating_design(goal), np.arange(2_000) % 40 == 0
    skipped = [(PLANS[PLAN_INDICES[index]], ARM_INDICES[index]) for index in range(0, 2_000, 40)]
    before = sum_outcomes(design, ~is_skipped)
    after = sum_outcomes(design, values=np.where(is_skipped, value, VALUES))
    _, low, high = estimate_control_means(design.reward, before, 0, skipped, 0.05)
    _, settled_low, settled_high = estimate_control_means(design.reward, after, 0, (), 0.05)
    assert (low <= settled_low)[1:].all()
    assert (high >= settled_high)[1:].all()


@pytest.mark.parametrize("stopping", [None, {}])
@pytest.mark.parametrize("missing_arm", [0, 1])
def test_centres_cancel_in_a_matched_block(stopping, missing_arm):
    design = build_rating_design(stopping=stopping)
    values = np.where(ARM_INDICES == 0, 3.0, 5.0)
    values[(missing_arm == ARM_INDICES) & (np.arange(2_000) % 1_100 > 50) & (PLAN_INDICES == 0)] = (
        np.nan
    )
    block = sum_outcomes(design, values=values, layout=get_block_layout(design.evidence_layout))
    evidence = match_exposures(block)
    assert evidence.parts.keys() == design.evidence_layout.keys()
    assert estimate_control_means(design.reward, evidence, 0, (), 0.05)[0][1:] == pytest.approx(3)


def test_removing_outcomes_equals_never_adding_them():
    design, empty = build_rating_design(), build_rating_design().create_evidence()
    evidence, remainder = sum_outcomes(design), sum_outcomes(design, slice(700, None))
    assert evidence.replace_contribution(sum_outcomes(design, slice(700)), empty)
    assert evidence.parts["centres"] == pytest.approx(remainder.parts["centres"])
    evidence.replace_contribution(remainder, empty)
    assert not evidence.parts["centres"].any()


def test_evidence_stored_without_centres_loads_with_zeros():
    design = build_rating_design()
    parts = sum_outcomes(design).parts
    del parts["centres"]
    loaded = design.load_evidence(Evidence(parts).to_bytes())
    assert loaded.parts["centres"].tolist() == [0, 0, 0]
    assert (loaded.parts["control"] == parts["control"]).all()


def test_trial_has_no_centres():
    assert "centres" not in build_design(2, trial={"max_participants": 100}).evidence_layout
