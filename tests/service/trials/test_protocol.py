"""A trial's enrolment, allocation and outcomes.

A trial's seed is secret, so these tests assert only properties that hold for every seed.
"""

from collections import Counter

import pytest

from tests.support.client import assert_problem, assert_state_matches_log
from tests.support.markers import sqlite_only
from tests.support.trial import TrialDriver

AUDIT_REASON = {"reason": "a test"}
ONLY_DRUG_SUCCEEDS = {"placebo": 0, "drug": 1, "other": 0}.get


def post_enrolment(api, **fields):
    return api.post("/choose", json={"experiment": "e", "unit": "new"} | fields)


def test_allocation_is_permanent_and_closed_trial_rejects_enrolment(api):
    trial = TrialDriver(api, design={"max_participants": 8})
    first_choice = trial.enrol_participants(4)[0]
    assert first_choice.keys() == {"decision_id", "kit", "reason", "status"}
    api.post_action("pause")
    assert_problem(post_enrolment(api), 409, "not_enrolling")
    api.post_action("resume")
    trial.enrol_participants(4)
    assert "full" in assert_problem(post_enrolment(api), 409, "not_enrolling")
    api.post_action("archive")
    assert_problem(post_enrolment(api), 409)
    assert api.choose_arm("p0") == first_choice | {"reason": "repeat", "status": "archived"}
    assert len({choice["kit"] for choice in trial.enrolled}) == 8


def test_requests_that_could_bias_allocation_are_rejected(shared_api):
    api = shared_api
    TrialDriver(api, design={"strata": ["north"]})
    for fields in ({"force": "drug"}, {"eligible": ["drug"]}, {"exclude": True}, {"unit": None}):
        assert_problem(post_enrolment(api, stratum="north", **fields), 422)
    assert "north" in assert_problem(post_enrolment(api), 422)
    assert_problem(api.post("/reward", json={"experiment": "e", "unit": "typo", "value": 1}), 404)
    for method, path, body in [
        ("PATCH", "/arms", {"name": "drug", "state": "paused"}),
        ("POST", "/arms", {"name": "new"}),
        ("PATCH", "", {"payloads": {"drug": 1}}),
        ("POST", "/stop", {"winner": "drug"}),
        ("DELETE", "", None),
    ]:
        assert_problem(api.request(method, f"/experiments/e{path}", json=body), 409, "trial_locked")
    assert_problem(api.post("/experiments/e/erasures", json={"units": ["p0"]}), 409)
    assert api.get_totals()["decisions"] == 0


@pytest.mark.parametrize(
    ("options", "design", "expected_terms"),
    [
        ({"seed": 1}, {}, ["seed"]),
        ({"policy": "kl_ucb"}, {}, ["policy", "kl_ucb"]),
        ({"reward": {"default": 0}}, {}, ["default"]),
        ({"stopping": "chernoff"}, {}, ["betting"]),
        ({}, {"block_sizes": [3]}, ["block", "2"]),
        ({}, {"block_sizes": [4], "blinded": False}, ["block", "predict"]),
        ({}, {"looks": [50, 40]}, ["looks"]),
        ({}, {"floor": 0.6}, ["floor"]),
    ],
)
def test_invalid_design_returns_422_naming_the_field(shared_api, options, design, expected_terms):
    body = {"key": "bad", "arms": ["a", "b"], "trial": {"max_participants": 100} | design} | options
    detail = assert_problem(shared_api.post("/experiments", json=body), 422, "invalid_request")
    assert all(term in detail for term in expected_terms), detail


def test_blocks_balance_each_stratum_and_log_conditional_probabilities(server):
    design = {"strata": ["north", "south"], "block_sizes": [6]}
    trial = TrialDriver(server.api, design=design, policy={"type": "uniform", "weights": [1, 2]})
    for stratum in ["north", "south", "south"] * 2:
        trial.enrol_participants(9, stratum=stratum)
        server.api.post_action("voids", units=[f"p{len(trial.enrolled) - 1}"], **AUDIT_REASON)
    rows = trial.export_rows()
    for stratum in ("north", "south"):
        open_slots = Counter()
        for row in (row for row in rows if row["context"] == stratum):
            if open_slots.total() == 0:
                open_slots = Counter(placebo=2, drug=4)
            expected = {arm: count / open_slots.total() for arm, count in open_slots.items()}
            assert row["probabilities"] == pytest.approx(expected)
            open_slots[row["arm"]] -= 1
            assert open_slots[row["arm"]] >= 0
        assert open_slots.total() == 0
    assert_state_matches_log(server.url)


@sqlite_only
def test_allocation_adapts_only_at_looks_and_within_limits(api):
    design = {"burn_in": 30, "looks": [30], "tempering": 1, "superiority": 1}
    limits = {"floor": 0.15, "control_share": 0.4}
    trial = TrialDriver(api, arms=("placebo", "drug", "other"), design=design | limits)
    trial.enrol_participants(35)
    trial.report_outcomes(ONLY_DRUG_SUCCEEDS, 29)
    trial.enrol_participants(5)
    trial.report_outcomes(ONLY_DRUG_SUCCEEDS)
    trial.enrol_participants(5)
    probabilities = [list(row["probabilities"].values()) for row in trial.export_rows()]
    assert probabilities[30:40] == [pytest.approx([0.4, 0.3, 0.3], abs=1e-12)] * 10
    assert probabilities[40:] == [pytest.approx([0.4, 0.45, 0.15], abs=1e-12)] * 5


def test_unreported_outcome_is_missing_after_the_reward_window(server):
    trial = TrialDriver(
        server.api, design={"max_participants": 8}, policy="uniform", reward={"window_seconds": 100}
    )
    trial.enrol_participants(8)
    trial.report_outcomes(1, 6)
    server.advance_clock(200)
    status = trial.get_unblinded_status()
    assert (status["result"]["reason"], status["trial"]["missing"]) == ("max_samples", 2)
    assert [arm["mean"] for arm in status["arms"]] == [1, 1]
    assert server.api.send_reward(trial.enrolled[-1], 0) == "late"


def test_withdrawal_flags_the_kit_and_rejects_further_choices(api):
    trial = TrialDriver(api)
    trial.enrol_participants(1)
    kit = trial.custodian.request_json("GET", "/experiments/e/assignment?unit=p0")["kit"]
    kit_path = f"/experiments/e/kits/{kit}?reason=emergency"
    assert not trial.custodian.request_json("GET", kit_path)["withdrawn"]
    api.post_action("withdrawals", unit="p0", reason="consent")
    assert trial.custodian.request_json("GET", kit_path)["withdrawn"]
    assert_problem(post_enrolment(api, unit="p0"), 409, "not_enrolling")
