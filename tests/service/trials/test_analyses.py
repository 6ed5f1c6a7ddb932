"""A trial's interim and final analyses.

A trial's seed is secret, so these tests assert only properties that hold for every seed.
"""

import pytest

from tests.support.client import assert_problem, assert_state_matches_log
from tests.support.markers import sqlite_only
from tests.support.trial import TrialDriver

AUDIT_REASON = {"reason": "a test"}
ONLY_DRUG_SUCCEEDS = {"placebo": 0, "drug": 1}.get
ONLY_PLACEBO_SUCCEEDS = {"placebo": 1, "drug": 0}.get


@pytest.mark.parametrize(
    ("options", "design", "outcome", "expected"),
    [
        ({}, {"futility": 0.05}, ONLY_PLACEBO_SUCCEEDS, ("futility", None, "none")),
        ({}, {"equivalence": {"margin": 0.3}}, 0, ("equivalence", None, "none")),
        ({"stopping": "betting"}, {}, ONLY_DRUG_SUCCEEDS, ("superiority", "drug", "exact")),
        (
            {"reward": "gaussian"},
            {},
            {"placebo": 5, "drug": 9.5}.get,
            ("superiority", "drug", "none"),
        ),
    ],
    ids=["futility", "equivalence", "betting", "gaussian"],
)
@sqlite_only
def test_result_has_expected_reason_winner_and_guarantee(api, options, design, outcome, expected):
    result = TrialDriver(api, design=design, **options).run_until_stopped(outcome)["result"]
    assert (result["reason"], result["winner"], result["guarantee"]) == expected


@sqlite_only
def test_futile_arm_is_eliminated_while_others_continue(api):
    design = {"burn_in": 120, "futility": 0.01, "superiority": 1}
    trial = TrialDriver(api, arms=("placebo", "drug", "other"), design=design)
    status = trial.run_until_stopped({"placebo": 1, "drug": 1, "other": 0}.get)
    assert [arm["state"] for arm in status["arms"]] == ["active", "active", "eliminated"]
    assert {row["arm"] for row in trial.export_rows()[30:]} == {"placebo", "drug"}


def test_result_is_immutable_and_final_analysis_waits_for_all_outcomes(server):
    trial = TrialDriver(server.api, reward={"goal": "minimize"})
    trial.enrol_participants(50)
    trial.report_outcomes(ONLY_PLACEBO_SUCCEEDS, 30)
    status = trial.get_unblinded_status()
    result = status["result"]
    expected = {"reason": "superiority", "winner": "drug", "samples": 30, "guarantee": "none"}
    assert {name: result[name] for name in expected} == expected
    assert status["trial"]["final"] is None
    assert_problem(trial.custodian.get("/experiments/e/bundle"), 409)

    server.advance_clock(400 * 86_400)
    server.api.post_action("withdrawals", unit="p30", **AUDIT_REASON)
    server.api.post_action("withdrawals", unit="p0", **AUDIT_REASON)
    trial.report_outcomes(0)
    status = trial.get_unblinded_status()
    assert status["result"] == result
    assert (status["trial"]["missing"], status["totals"]["pending"]) == (1, 0)
    assert sum(arm["outcomes"] for arm in status["trial"]["final"]["arms"]) == 49
    assert trial.export_rows()[30]["outcome"] == "missing"
    assert_state_matches_log(server.url)


def test_final_betting_analysis_includes_outcomes_after_the_stop(api):
    trial = TrialDriver(api, design={"max_participants": 400}, stopping="betting", policy="uniform")
    trial.enrol_participants(400)
    trial.report_outcomes(ONLY_DRUG_SUCCEEDS, 100)
    trial.report_outcomes(ONLY_PLACEBO_SUCCEEDS)
    status = trial.get_unblinded_status()
    assert (status["result"]["winner"], status["trial"]["final"]["finding"]) == ("drug", "futility")
    assert api.post_action("voids", units=["p399"], **AUDIT_REASON)["decisions"] == 1
    assert trial.get_unblinded_status()["result"]["supported"]


@sqlite_only
def test_corrections_that_reverse_futility_mark_the_result_unsupported(api):
    trial = TrialDriver(api, design={"futility": 0.05})
    trial.run_until_stopped(ONLY_PLACEBO_SUCCEEDS)
    for row in trial.export_rows():
        api.post_action("corrections", unit=row["unit"], value=1 - row["value"], **AUDIT_REASON)
    assert not trial.get_unblinded_status()["result"]["supported"]
