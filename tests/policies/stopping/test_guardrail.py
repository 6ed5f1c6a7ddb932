"""The guardrail's tests: their wealth, their thresholds and their error rates."""

import numpy as np
import pytest

from policies.core.evidence import Evidence, OutcomeGroups
from policies.core.plan import Plan
from policies.inference.e_values import BET_FRACTIONS, MIXTURE_WEIGHTS
from policies.reporting.statement import build_statement
from tests.policies.builders import build_evidence
from tests.support.policy_helpers import build_design

ERRORS = {"goal": "minimize", "default": 0}


def build_metric(guardrail, family=ERRORS, arm_count=2):
    return build_design(arm_count, metrics={"m": family | {"guardrail": guardrail}}).metrics[0]


def test_ratios_equal_the_product_of_the_bets_over_the_threshold():
    errors = ERRORS | {"guardrail": {"margin": 0.02}}
    design = build_design(3, metrics={"m": errors, "n": errors, "unguarded": {}}).metrics[0]
    rng, probabilities = np.random.default_rng(0), np.array([0.5, 0.2, 0.3])
    arms = rng.choice(3, 3_000, p=probabilities)
    values = (rng.random(3_000) < np.array([0.1, 0.18, 0.08])[arms]) * 1.0
    evidence, plan = design.create_evidence(), Plan(probabilities, np.array([0.1, 1 / 0.9]))
    design.add_outcomes_from_plans(evidence, [plan], 0 * arms, arms, values)
    result = design.guardrail.evaluate_evidence(evidence)

    def compute_exact_wealth(arm, direction):
        factor = np.select([arms == arm, arms == 0], [1, -probabilities[arm] / 0.5])
        z = direction * ((values - 0.1) / 0.9 * factor)[:, None]
        weight = (factor != 0).sum() * probabilities[arm] / (probabilities[arm] + 0.5) / 0.9
        margin_term = direction * BET_FRACTIONS * 0.02 * weight
        return np.exp(np.log1p(BET_FRACTIONS * z).sum(axis=0) - margin_term) @ MIXTURE_WEIGHTS

    breach_ratio = compute_exact_wealth(1, 1) * 0.05 / (2 * 2)
    pass_ratio = compute_exact_wealth(2, -1) * 0.05 / 2
    assert 0.5 * breach_ratio < result.breach_ratio[1] <= breach_ratio
    assert 0.5 * pass_ratio < result.pass_ratio[2] <= pass_ratio
    assert result.exceeds_margin.tolist() == [False, True, False]
    assert result.breach_ratio[0] == result.pass_ratio[0] == 0


@pytest.mark.parametrize("guardrail", [{"margin": 0.05}, {"relative_margin": 0.25}])
def test_arm_at_its_margin_rarely_breaches_or_passes_under_drift(guardrail):
    """Both rates are under 2%, so 5% of 400 runs would be exceeded less than once in 1,000."""
    design, rng, run_count = build_metric(guardrail), np.random.default_rng(1), 400
    evidence = Evidence.create_empty(design.evidence_layout, (run_count,))
    has_breached, has_passed = np.zeros((2, run_count), dtype=bool)
    for step in range(60):
        base_rate, share = (0.4, 0.8) if step % 2 else (0.05, 0.2)
        margin = guardrail.get("margin") or guardrail["relative_margin"] * base_rate
        probabilities = np.tile([1 - share, share], (run_count, 1))
        counts = rng.multinomial(10 * (step + 1), probabilities)
        ones = rng.binomial(counts, [base_rate, base_rate + margin])
        cells = np.arange(2 * counts.size)
        outcomes = OutcomeGroups(
            counts.shape, cells % counts.size, cells // counts.size, np.ravel((counts - ones, ones))
        )
        plan = Plan(probabilities, np.tile([0.2, 1 / 0.8], (run_count, 1)))
        design.add_outcomes(evidence, plan, outcomes)
        result = design.guardrail.evaluate_evidence(evidence)
        has_breached |= result.breach_ratio[:, 1] >= 1
        has_passed |= result.pass_ratio[:, 1] >= 1
    assert has_breached.mean() <= 0.05
    assert has_passed.mean() <= 0.05


@pytest.mark.parametrize(
    ("family", "low", "high"),
    [
        ({"type": "bounded", "low": 90, "high": 110}, 90, 110),
        ({"type": "bounded", "low": -110, "high": -90}, -110, -90),
        ({"type": "gaussian"}, 90, 110),
    ],
)
@pytest.mark.parametrize("goal", ["maximize", "minimize"])
def test_relative_margin_is_a_share_of_the_controls_magnitude(family, low, high, goal):
    """The arms are 4% and 2% worse than the control, against a margin of 3%."""
    design = build_metric({"relative_margin": 0.03}, family | {"goal": goal}, arm_count=3)
    good, bad = (high, low) if goal == "maximize" else (low, high)
    outcomes = [(good, [10_000, 6_000, 8_000]), (bad, [10_000, 14_000, 12_000])]
    result = design.guardrail.evaluate_evidence(build_evidence(design, [([1 / 3] * 3, outcomes)]))
    assert (result.breach_ratio >= 1).tolist() == [False, True, False]
    assert (result.pass_ratio >= 1).tolist() == [False, False, True]
    assert result.exceeds_margin.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("counts", "is_breached"), [((2_000, 499), False), ((499, 2_000), False), ((500, 500), True)]
)
def test_unbounded_metric_needs_500_outcomes_of_both_arms(counts, is_breached):
    design = build_metric({}, {"type": "gaussian"})
    outcomes = [(10, [counts[0], 0]), (0, [0, counts[1]])]
    evidence = build_evidence(design, [(np.divide(counts, sum(counts)), outcomes)])
    assert (design.guardrail.evaluate_evidence(evidence).breach_ratio[1] >= 1) == is_breached


def test_outcomes_from_before_the_spread_was_known_do_not_count():
    design = build_metric({}, {"type": "gaussian"})
    unstandardised, standardised = [(0, [900, 900])], [(10, [100, 0]), (0, [0, 100])]
    evidence = build_evidence(design, [([0.5, 0.5], unstandardised), ([0.5, 0.5], standardised)])
    assert not design.guardrail.evaluate_evidence(evidence).breach_ratio.any()


@pytest.mark.parametrize(
    ("guardrail", "blocks", "holds_winner"),
    [
        ({}, True, False),
        ({"margin": 0.1}, True, True),
        ({"relative_margin": 0.1}, True, True),
        ({"margin": 0.1, "action": "warn"}, False, False),
    ],
)
def test_only_a_blocking_guardrail_with_a_margin_holds_a_winner(guardrail, blocks, holds_winner):
    rule = build_metric(guardrail).guardrail
    assert (rule.blocks, rule.holds_winner) == (blocks, holds_winner)


@pytest.mark.parametrize(
    ("reason", "winner", "names_guardrails"),
    [
        ("best_arm", "b", True),
        ("best_arm", "a", False),
        ("manual", "b", False),
        ("guardrail", None, False),
    ],
)
def test_statement_names_blocked_arms_guardrails_and_the_span(reason, winner, names_guardrails):
    metrics = {"errors": {"guardrail": {"margin": 0.002}}, "clicks": {"guardrail": {}}}
    design = build_design(3, policy="uniform", metrics=metrics)
    statement = build_statement(
        design, design.create_evidence(), reason, winner, span=("T1", "T2"), blocked_arms=["c"]
    )
    assert "blocked c" in statement
    assert ("errors (0.002)" in statement) == ("clicks" in statement) == names_guardrails
    assert ("T1 to T2" in statement) == (reason != "manual")
