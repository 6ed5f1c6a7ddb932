"""Corrections, voids and their dry runs."""

import pytest

from tests.support.client import (
    assert_problem,
    assert_state_matches_log,
    assert_totals,
    extract_numbers,
    make_bernoulli_sampler,
)
from tests.support.markers import sqlite_only

REASON = {"reason": "a test"}


def build_units(unit_count, prefix="u"):
    return [f"{prefix}{index}" for index in range(unit_count)]


def test_dry_run_predicts_correction(server, rng):
    api = server.api
    api.create_experiment(policy="uniform", reward="gaussian")
    outlier_choice, *other_choices = api.enrol_units(build_units(1_200))
    api.send_reward(outlier_choice, 1e25)
    api.send_rewards(other_choices, lambda _arm: rng.gauss(5, 1))
    original_status = api.get_status()
    preview = api.post_action("corrections", unit="u0", value=5, dry_run=True, **REASON)
    assert api.get_status() == preview["before"] == original_status
    repair = api.post_action(
        "corrections", decision_id=outlier_choice["decision_id"], value=5, **REASON
    )
    assert (preview["decisions"], preview["after"]) == (1, repair["after"])
    assert [arm["mean"] for arm in repair["after"]["arms"]] == pytest.approx([5, 5], abs=0.2)
    assert api.get_audit_entries()[-1]["detail"] == {"decision": 1, "from": 1e25, "to": 5}
    assert api.send_reward(outlier_choice, 1e25) == "duplicate"
    assert api.post_action("corrections", unit="u0", value=5, **REASON)["decisions"] == 0
    assert_state_matches_log(server.url)


def test_time_range_is_voided_in_chunks(server, rng, monkeypatch):
    monkeypatch.setattr("service.engine.repairs.repair.REPAIR_CHUNK_SIZE", 70)
    api, sample_outcome = server.api, make_bernoulli_sampler(rng, a=0.3, b=0.3, c=0.3)
    api.create_experiment(arms="abc", policy="uniform")
    api.send_rewards(api.enrol_units(build_units(100, "early")), sample_outcome)
    server.advance_clock(10)
    bot_choices = api.enrol_units(build_units(300, "bot"))
    api.send_rewards(bot_choices[:250], make_bernoulli_sampler(rng, a=0, b=1, c=1))
    server.advance_clock(10)
    api.send_rewards(api.enrol_units(build_units(100, "later")), sample_outcome)
    assert api.get_status()["arms"][0]["state"] == "eliminated"

    body = {"from": server.format_time(-10), "to": server.format_time()} | REASON
    preview = api.post_action("voids", dry_run=True, **body)
    repair = api.post_action("voids", **body)
    assert preview["after"] == repair["after"]
    assert (repair["decisions"], repair["after"]["arms"][0]["state"]) == (300, "active")
    assert repair["after"]["totals"] == api.get_totals()
    assert_totals(api, decisions=200, settled=200, pending=0, voided=300)
    assert api.send_reward(bot_choices[-1], 1) == "ignored"
    assert api.post_action("voids", **body)["decisions"] == 0
    assert api.count_audit_entries("voided") == 1
    assert_state_matches_log(server.url)


def test_result_invalidated_by_repair_is_kept_and_marked_unsupported(server, rng):
    api = server.api
    api.create_experiment(policy="uniform")
    api.send_rewards(api.enrol_units(build_units(200)), make_bernoulli_sampler(rng, a=0.1, b=0.9))
    result = api.get_status()["result"]
    assert api.post_action("voids", units=["u199"], **REASON)["after"]["result"] == result
    repair = api.post_action("voids", units=build_units(result["samples"] - 5), **REASON)
    assert repair["after"]["result"] == result | {"supported": False}
    assert "result_unsupported" in api.get_warnings()
    assert api.choose_arm()["arm"] == "b"
    assert_state_matches_log(server.url)


@pytest.mark.parametrize(
    ("action", "body", "expected_status_code"),
    [
        ("corrections", {"unit": "u0", "value": 1}, 422),
        ("corrections", {"unit": "u0", "value": 1, "reason": " "}, 422),
        ("corrections", {"unit": "u0", "value": 2} | REASON, 422),
        ("corrections", {"unit": "unknown", "value": 1} | REASON, 404),
        ("corrections", {"decision_id": "x", "value": 1} | REASON, 404),
        ("voids", REASON, 422),
        ("voids", {"from": "2020-01-01T00:00:00Z"} | REASON, 422),
        (
            "voids",
            {"from": "0001-01-01T00:00:00+23:00", "to": "2020-01-01T00:00:00Z"} | REASON,
            422,
        ),
    ],
)
def test_invalid_repair_changes_nothing(shared_api, action, body, expected_status_code):
    shared_api.create_experiment()
    shared_api.choose_arm("u0")
    original_status = shared_api.get_status()
    assert_problem(shared_api.post(f"/experiments/e/{action}", json=body), expected_status_code)
    assert shared_api.get_status() == original_status


@sqlite_only
def test_partially_applied_void_produces_no_verdict(api, monkeypatch):
    """Arm a leads in the first 80 decisions, so voiding only the first chunk would let b win."""
    monkeypatch.setattr("service.engine.repairs.repair.REPAIR_CHUNK_SIZE", 100)
    reward = {"type": "bounded", "low": 0, "high": 1}
    api.create_experiment(policy="uniform", reward=reward, stopping={"delta": 1e-6})
    units = build_units(400)
    choices = api.enrol_units(units)
    for start in range(0, 400, 20):
        values_by_arm = {"a": 0.8, "b": 0.2} if start < 80 else {"a": 0.37, "b": 0.63}
        api.send_rewards(choices[start : start + 20], values_by_arm.get)
    assert api.get_status()["status"] == "running"
    repair = api.post_action("voids", units=units, **REASON)
    assert (repair["decisions"], repair["after"]["status"]) == (400, "running")


def test_dry_run_predicts_stop_caused_by_unblocking_cursor(api, rng):
    api.create_experiment(policy="uniform")
    api.send_rewards(api.enrol_units(build_units(81))[1:], make_bernoulli_sampler(rng, a=0, b=1))
    preview = api.post_action("voids", units=["u0"], dry_run=True, **REASON)
    assert (preview["after"]["result"]["winner"], api.get_status()["status"]) == ("b", "running")
    assert api.post_action("voids", units=["u0"], **REASON)["after"] == preview["after"]


@sqlite_only
def test_marginally_unsupported_result_reports_remaining_error_rate(api, rng):
    api.create_experiment(policy="uniform")
    choices = api.enrol_units(build_units(600))
    api.send_rewards(choices, make_bernoulli_sampler(rng, a=0.3, b=0.6))
    for decision_id in (choice["decision_id"] for choice in choices if choice["arm"] == "a"):
        repair = api.post_action("corrections", decision_id=decision_id, value=1, **REASON)
        if not repair["after"]["result"]["supported"]:
            break
    error_rate = max(extract_numbers(api.get_warnings()["result_unsupported"]))
    assert 0.05 < error_rate < 0.15


@sqlite_only
@pytest.mark.parametrize("outlier_position", [0, 5])
@pytest.mark.parametrize(
    ("reward", "feature_value", "reward_value", "action"),
    [
        ("gaussian", 0.5, 1e7, "corrections"),
        ("gaussian", 0.5, 4e12, "voids"),
        ("bernoulli", 1e12, 1, "voids"),
        ("bernoulli", 1e12, None, "voids"),
    ],
)
def test_repaired_outlier_does_not_distort_slopes(
    api, rng, outlier_position, reward, feature_value, reward_value, action
):
    def send_traffic(unit_count):
        contexts = [{"x": rng.random()} for _ in range(unit_count)]
        choices = api.choose_arms_with_contexts(contexts)
        values = [
            int((choice["arm"] == "a") == (context["x"] > 0.5))
            for choice, context in zip(choices, contexts, strict=True)
        ]
        api.send_reward_values(choices, values)

    api.create_experiment(features={"x": "number"}, reward=reward)
    send_traffic(outlier_position)
    outlier_choice = api.choose_arm("outlier", context={"x": feature_value})
    if reward_value is not None:
        api.send_reward(outlier_choice, reward_value)
    target = {"units": ["outlier"]} if action == "voids" else {"unit": "outlier", "value": 1}
    preview = api.post_action(action, dry_run=True, **target, **REASON)
    assert api.post_action(action, **target, **REASON)["after"] == preview["after"]
    send_traffic(200)
    slope_a, slope_b = (coefficients["x"] for coefficients in api.get_arm_values("coefficients"))
    assert slope_a > 0.3 > -0.3 > slope_b
    assert api.get_log_mismatches() == []


def test_later_events_add_to_sum_corrected_to_upper_bound(api):
    reward = {"type": "bounded", "low": 0, "high": 300, "clip": True, "aggregate": "sum"}
    api.create_experiment(reward=reward)
    choice = api.choose_arm("u")
    api.send_reward(choice, 5_000, event_id="typo")
    assert api.post_action("corrections", unit="u", value=300, **REASON)["decisions"] == 1
    assert api.post_action("corrections", unit="u", value=300, **REASON)["decisions"] == 0
    api.send_reward(choice, -100, event_id="refund")
    assert [arm["mean"] for arm in api.get_status()["arms"] if arm["decisions"]] == [200]
