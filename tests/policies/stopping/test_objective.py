"""The verdicts of superiority, non_inferiority, and best_arm with a relative tolerance."""

import numpy as np
import pytest

from policies.core.stopping_result import StopReason
from policies.experiment.design import Design
from policies.experiment.options import Options
from tests.policies.builders import build_evidence, build_rate_evidence
from tests.support.policy_helpers import build_design

TOLERANCES = [{"tolerance": 0.02}, {"relative_tolerance": 0.1}]
"""They are equal if the control's rate is 0.2."""
ALL_ARMS = np.ones(3, dtype=bool)
CASES = [
    ("superiority", [0.2, 0.23, 0.24], StopReason.SUPERIORITY, 2, [1, 1, 1]),
    ("superiority", [0.2, 0.21, 0.1], StopReason.SUPERIORITY, 1, [1, 1, 0]),
    ("superiority", [0.2, 0.2, 0.1], StopReason.NO_DIFFERENCE, 0, [1, 0, 0]),
    ("non_inferiority", [0.2, 0.19, 0.18], StopReason.NON_INFERIOR, 1, [1, 1, 1]),
    ("non_inferiority", [0.2, 0.17, 0.1], StopReason.INFERIOR, 0, [1, 0, 0]),
    ("non_inferiority", [0.2, 0.1799, 0.1], StopReason.CONTINUE, 0, [1, 1, 0]),
    ("best_arm", [0.2, 0.301, 0.3], StopReason.WITHIN_TOLERANCE, 1, [0, 1, 1]),
    ("best_arm", [0.2, 0.3, 0.1], StopReason.BEST_ARM, 1, [0, 1, 0]),
]


def build_objective_design(objective, tolerance, **options):
    stopping = {"objective": objective} | tolerance
    return build_design(3, policy="uniform", stopping=stopping, **options)


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize(("objective", "rates", "reason", "winner", "active"), CASES)
def test_verdict(tolerance, objective, rates, reason, winner, active):
    design = build_objective_design(objective, tolerance)
    result = design.evaluate_stopping(build_rate_evidence(design, rates, 100_000), ALL_ARMS)
    assert (result.reason, result.winner, result.active.tolist()) == (reason, winner, active)
    assert (result.verdict_deficit == 0) == bool(reason)
    assert ("pairs" in design.evidence_layout) == (objective == "best_arm")


@pytest.mark.parametrize("objective", ["superiority", "non_inferiority", "best_arm"])
@pytest.mark.parametrize("tolerance", TOLERANCES)
def test_batch_equals_single_evaluations(objective, tolerance):
    design, rates = build_objective_design(objective, tolerance), [case[1] for case in CASES]
    evidence, active = build_rate_evidence(design, rates, 3_000), np.ones((len(rates), 3), bool)
    batch, favoured = design.evaluate_stopping(evidence, active), []
    for index, run_rates in enumerate(rates):
        run_evidence = build_rate_evidence(design, run_rates, 3_000)
        single = design.evaluate_stopping(run_evidence, ALL_ARMS)
        favoured.append(design.find_favoured_arms(run_evidence, ALL_ARMS))
        for name in ("active", "winner", "reason", "evidence_deficit", "verdict_deficit"):
            np.testing.assert_allclose(getattr(batch, name)[index], getattr(single, name))
    np.testing.assert_array_equal(design.find_favoured_arms(evidence, active), favoured)


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize(
    ("objective", "rates", "expected"),
    [
        ("superiority", [0.2, 0.21, 0.19], [1, 1, 0]),
        ("superiority", [0.2, 0.21, 0.23], [0, 1, 1]),
        ("non_inferiority", [0.2, 0.19, 0.17], [0, 1, 0]),
        ("non_inferiority", [0.2, 0.17, 0.17], [1, 0, 0]),
        ("best_arm", [0.2, 0.23, 0.215], [0, 1, 1]),
        ("best_arm", [0.2, 0.19, 0.175], [1, 1, 0]),
    ],
)
def test_favoured_arms(tolerance, objective, rates, expected):
    design = build_objective_design(objective, tolerance)
    evidence = build_rate_evidence(design, rates, 100)
    assert design.find_favoured_arms(evidence, ALL_ARMS).tolist() == expected


def test_chernoff_rule_favours_the_best_active_arm():
    design = build_design(3, policy="uniform", stopping="chernoff")
    evidence = build_rate_evidence(design, [0.2, 0.3, 0.4], 100)
    assert design.find_favoured_arms(evidence, np.arange(3) < 2).tolist() == [0, 1, 0]


def test_minimize_with_another_control_and_a_retired_arm():
    stopping = {"objective": "superiority", "relative_tolerance": 0.1}
    fields = {"stopping": stopping, "reward": {"goal": "minimize", "default": 0}}
    is_retired = np.array([True, False, False, False])
    design = Design(Options.model_validate(fields), list("abcd"), 2, is_retired)
    evidence = build_rate_evidence(design, [[0.1, 0.3, 0.2, 0.17], [0.1, 0.3, 0.2, 0.2]], 50_000)
    result = design.evaluate_stopping(evidence, np.tile(~is_retired, (2, 1)))
    assert result.reason.tolist() == [StopReason.SUPERIORITY, StopReason.NO_DIFFERENCE]
    assert result.winner.tolist() == [3, 2]


@pytest.mark.parametrize(("count", "has_verdict"), [(200, False), (300, True)])
def test_unbounded_reward_needs_500_outcomes_of_each_arm(count, has_verdict):
    design = build_objective_design("non_inferiority", TOLERANCES[1], reward="gaussian")
    outcomes = [(9, [count] * 3), (11, [count] * 3)]
    result = design.evaluate_stopping(build_evidence(design, [(1 / 3, outcomes)]), ALL_ARMS)
    assert bool(result.reason) == has_verdict


def test_relative_tolerance_keeps_a_beaten_control_until_the_verdict():
    design = build_objective_design("best_arm", TOLERANCES[1])
    result = design.evaluate_stopping(build_rate_evidence(design, [0.2, 0.4, 0.4], 500), ALL_ARMS)
    assert not result.reason
    assert result.active[0]
    assert result.evidence_deficit[0] == 0
