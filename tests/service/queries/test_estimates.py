"""Relative lifts, interim lifts and metrics in the status. Seeded; under 5% of seeds would fail."""

import msgspec
import pytest
from sqlalchemy import select, update

from service.store.tables import states
from tests.support.guardrails import run_guardrail_breach
from tests.support.markers import sqlite_only
from tests.support.trial import TrialDriver


def test_metrics_have_means_lifts_and_guardrail_states(shared_api):
    run_guardrail_breach(shared_api)
    arms = shared_api.get_status()["arms"]
    errors = [arm["metrics"]["errors"] for arm in arms]
    assert [metric["guardrail"] for metric in errors] == [None, "undecided", "breached"]
    assert [metric["mean"] for metric in errors] == pytest.approx([0.3, 0.3, 0.8], abs=0.06)
    assert (errors[0]["lift"], errors[0]["interim_lift"]) == (None, None)
    for lift in (errors[2]["lift"], errors[2]["interim_lift"]):
        assert 0.3 < lift["low"] < 0.5 < lift["high"]
        assert 0 < lift["relative"]["low"] < 0.5 / 0.3 < lift["relative"]["high"]
    blocked_fields = ("state", "allocation", "probability_best", "evidence_against")
    assert [arms[2][field] for field in blocked_fields] == ["blocked", 0, 0, None]


def test_interim_lift_exists_before_any_window_ends(shared_api, rng):
    api, key, rates = shared_api, "interim", {"a": 0.2, "b": 0.3}
    api.create_experiment(key, policy="uniform")
    choices = api.choose_arms(2_000, key)[1:]
    api.send_rewards([choice for choice in choices if rng.random() < rates[choice["arm"]]], 1)
    arm = api.get_status(key)["arms"][1]
    assert (arm["lift"], arm["metrics"]) == (None, {})
    assert 0 < arm["interim_lift"]["low"] < 0.1 < arm["interim_lift"]["high"]
    assert arm["interim_lift"]["relative"]["low"] < 0.5 < arm["interim_lift"]["relative"]["high"]


def test_trial_has_no_interim_lift_or_forecast_of_time(shared_api):
    trial = TrialDriver(shared_api, "t", design={"max_participants": 500})
    trial.enrol_participants(100)
    blinded_status, unblinded_status = shared_api.get_status("t"), trial.custodian.get_status("t")
    assert blinded_status["arms"] == []
    assert [arm["interim_lift"] for arm in unblinded_status["arms"]] == [None, None]
    for progress in (blinded_status["progress"], unblinded_status["progress"]):
        assert (progress["seconds_left"], progress["waiting_for"]) == (None, None)


@sqlite_only
def test_result_starts_at_first_decision_or_else_at_creation(server):
    api = server.api
    created_at = api.create_experiment()["created_at"]
    server.advance_clock(60)
    api.choose_arm()
    assert api.post_action("stop")["result"]["started_at"] == "2027-01-01T10:01:00Z"

    def remove_start_time(connection, _now):
        state = msgspec.json.decode(connection.scalar(select(states.c.state)))
        del state["result"]["started_at"]
        connection.execute(update(states).values(state=msgspec.json.encode(state).decode()))

    server.run_coroutine(server.service.runtime.write(remove_start_time))
    assert api.get_status()["result"]["started_at"] == created_at
