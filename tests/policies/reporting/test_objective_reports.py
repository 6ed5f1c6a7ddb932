"""Statements, forecasts, ties and holdbacks under objectives and relative tolerances."""

import numpy as np
import pytest

from policies.reporting.holdback import is_shown_worse
from policies.reporting.lifts import estimate_lifts
from policies.reporting.report import build_report
from policies.reporting.statement import build_statement
from policies.reporting.tie import find_tie
from tests.policies.builders import build_rate_evidence
from tests.support.policy_helpers import build_design, build_statistics


def build_inputs(rates, count, **stopping):
    """Return the first four arguments of `build_report` and of `find_tie`."""
    design = build_design(len(rates), policy="uniform", stopping=stopping)
    evidence, active = build_rate_evidence(design, rates, count), np.ones(len(rates), dtype=bool)
    return design, build_statistics([count] * len(rates), rates), evidence, active


@pytest.mark.parametrize(
    ("objective", "reason", "winner", "expected_start"),
    [
        ("superiority", "superiority", "b", "b has a higher mean reward"),
        ("superiority", "no_difference", None, "No arm beats the control by 10% of the control's"),
        ("superiority", "max_duration", None, "The experiment reached its maximum duration."),
        ("non_inferiority", "non_inferior", "b", "b trails the control by less than 10% of"),
        (
            "non_inferiority",
            "inferior",
            None,
            "Every other arm trails the control by more than 10%",
        ),
        ("best_arm", "within_tolerance", "b", "No arm beats b by more than 10% of the control's"),
    ],
)
def test_statement_names_the_claim_and_its_error_rate(objective, reason, winner, expected_start):
    design, _, evidence, _ = build_inputs(
        [0.2] * 3, 99, objective=objective, relative_tolerance=0.1
    )
    statement = build_statement(design, evidence, reason, winner)
    assert statement.startswith(expected_start)
    assert ("at most 5% of experiments" in statement) == (reason != "max_duration")


@pytest.mark.parametrize(
    ("objective", "rates", "expected_leader"),
    [
        ("superiority", [0.2, 0.2], 0),
        ("superiority", [0.2, 0.2, 0.225], 2),
        ("non_inferiority", [0.2, 0.2], 1),
    ],
)
def test_forecast_covers_the_verdict_at_constant_rates(objective, rates, expected_leader):
    stopping = {"objective": objective, "relative_tolerance": 0.1}
    report = build_report(*build_inputs(rates, 2_000, **stopping))
    assert report.leader_index == expected_leader
    assert ((report.evidence_against >= 0) & (report.evidence_against < 1)).all()
    forecast = report.remaining_samples
    for sample_count, has_verdict in ((forecast.low, False), (forecast.high, True)):
        design, _, *inputs = build_inputs(rates, 2_000 + sample_count / len(rates), **stopping)
        assert bool(design.evaluate_stopping(*inputs).reason) == has_verdict


def test_relative_tolerance_has_the_forecast_of_the_equal_absolute_one():
    relative, absolute = (
        build_report(*build_inputs([0.2, 0.201], 2_000, **tolerance)).remaining_samples
        for tolerance in ({"relative_tolerance": 0.1}, {"tolerance": 0.02})
    )
    assert relative.median == pytest.approx(absolute.median, rel=0.1)


@pytest.mark.parametrize(
    "stopping",
    [
        {"objective": "superiority"},
        {"objective": "non_inferiority", "relative_tolerance": 0.002},
        {"relative_tolerance": 0.002},
    ],
)
def test_tie_suggests_a_tolerance_that_gives_a_verdict(stopping):
    inputs = build_inputs([0.2, 0.2], 50_000, **stopping)
    tie = find_tie(*inputs, (), build_report(*inputs).remaining_samples)
    stopping = stopping | {"relative_tolerance": None, "tolerance": tie.tolerance}
    design, _, evidence, active = build_inputs([0.2, 0.2], 50_000, **stopping)
    assert design.evaluate_stopping(evidence, active).reason


@pytest.mark.parametrize("tolerance", [{"tolerance": 0.02}, {"relative_tolerance": 0.1}])
def test_holdback_is_worse_when_the_lift_interval_is_below_the_tolerance(tolerance):
    design = build_design(2, stopping=tolerance | {"holdback": 0.1})
    rates = [[0.2, rate] for rate in (0.21, 0.198, 0.185, 0.16)]
    evidence = build_rate_evidence(design, rates, 50_000)
    is_worse = is_shown_worse(design, evidence, np.ones(4, dtype=int), allows_tolerance=False)
    assert is_worse.tolist() == [0, 0, 1, 1]
    np.testing.assert_array_equal(is_worse, estimate_lifts(design, evidence)[:, 1, 2] < 0)
    assert is_shown_worse(design, evidence, 1, allows_tolerance=True).tolist() == [0, 0, 0, 1]
