"""Retired arms do not count against the limits on live ones."""

from contextlib import closing

import numpy as np
import pytest

from policies.experiment.design import Design
from service.domain.experiment import Experiment
from service.engine.repository import load_experiment
from service.store.database import Database
from tests.support.client import assert_problem, extract_numbers, make_bernoulli_sampler
from tests.support.markers import sqlite_only
from tests.support.shop import send_event

pytestmark = sqlite_only


def create_numbered_arms(api, arm_count, **options):
    api.create_experiment(arms=map(str, range(arm_count)), **options)


def post_arm(api, name, **fields):
    return api.post("/experiments/e/arms", json={"name": name} | fields)


def load_reward_sums(server):
    """Return the stored period sums, and the shape of the stored pair sums; each may be None."""
    with closing(Database(server.url)) as database, database.begin_read() as (connection, _):
        experiment = load_experiment(connection, "e")
        pair_sums = experiment.statistics.evidence.get_scope().parts.get("pairs")
        return experiment.get_arm_statistics().periods, np.shape(pair_sums)[:2] or None


@pytest.mark.parametrize(
    ("max_count", "options"),
    [
        (100, {}),
        (200, {"policy": "track_and_stop"}),
        (4, {"policy": {"type": "thompson", "min_share": 0.25}}),
        (17, {"features": {f"x{index}": "number" for index in range(59)}}),
    ],
)
def test_experiment_at_its_limit_accepts_one_arm_for_each_retired(api, max_count, options):
    create_numbered_arms(api, max_count, **options)
    api.set_arm_state("1", "paused")
    assert_problem(post_arm(api, "new"), 422, "invalid_request")
    api.set_arm_state("1", "retired")
    api.post_action("arms", name="new")
    detail = assert_problem(post_arm(api, "newer"), 422, "invalid_request")
    assert max_count + 1 in extract_numbers(detail)
    assert api.choose_arm(eligible=["1", "new"])["arm"] == "new"
    assert len(api.post_action("clone", key="copy")["arms"]) == max_count


@pytest.mark.parametrize("policy", ["thompson", "track_and_stop"])
def test_rotation_past_100_arms_keeps_the_statistics(server, rng, monkeypatch, policy):
    monkeypatch.setattr(Design, "get_next_check_count", lambda _design, count: count + 1_000)
    api, metrics = server.api, {"clicks": {"event": "click", "default": 0}}
    create_numbered_arms(api, 100, policy=policy, metrics=metrics)
    first_choices = api.choose_arms(300, eligible=["0", "1"])
    api.send_rewards(first_choices, lambda _: rng.randrange(2))
    arm_before = api.get_status()["arms"][1]
    for index in (1, 2):
        api.set_arm_state(str(index), "retired")
        api.post_action("arms", name=f"new{index}")
        choices = api.choose_arms(100, eligible=["3", f"new{index}"])
        api.send_rewards(choices, lambda _: rng.randrange(2))
    api.choose_arm("u")
    server.restart()
    api = server.api
    send_event(api, "u", "click")

    arm_after = api.get_status()["arms"][1]
    assert arm_before["lift"] is not None
    for field in ("decisions", "reward_sum", "lift"):
        assert arm_after[field] == arm_before[field]
    periods, pair_shape = load_reward_sums(server)
    assert periods.count.sum(axis=0).tolist() == api.get_arm_values("decisions")
    assert pair_shape == ((100, 100) if policy == "track_and_stop" else None)
    decision_id = next(choice["decision_id"] for choice in first_choices if choice["arm"] == "1")
    api.post_action("corrections", decision_id=decision_id, value=None, reason="test")
    api.post_action("voids", units=["u"], reason="test")
    assert api.get_log_mismatches() == []


def test_period_sums_end_for_good_at_101_live_arms(server):
    api = server.api
    create_numbered_arms(api, 100, policy="kl_ucb")
    api.choose_arms(10)
    api.post_action("arms", name="new")
    assert api.get_audit_entries()[-1]["detail"] == {"arm": "new", "period_sums_dropped": True}
    api.choose_arms(10)
    for name in "12":
        api.set_arm_state(name, "retired")
    api.post_action("arms", name="newer")
    assert api.get_audit_entries()[-1]["detail"] == {"arm": "newer"}
    assert load_reward_sums(server)[0] is None
    assert api.get_log_mismatches() == []


def test_stored_pairs_of_retired_arms_are_read_until_the_next_amendment(server, rng, monkeypatch):
    def amend_with_all_pairs(experiment, config_json):
        experiment.statistics.evidence.load_all_scopes()
        experiment.state.has_amended_arms = True
        experiment.replace_config(config_json)
        experiment.invalidate_plans()

    api, sample_outcome = server.api, make_bernoulli_sampler(rng, a=0.5, b=0.5, c=0.5, d=1)
    api.create_experiment(arms="abc", policy="uniform")
    api.run_until_stopped(sample_outcome, max_decisions=300)
    with monkeypatch.context() as patch:
        patch.setattr(Experiment, "amend_arms", amend_with_all_pairs)
        lifts = [arm["lift"] for arm in api.set_arm_state("b", "retired")["arms"]]
    assert load_reward_sums(server)[1] == (3, 3)
    assert api.get_log_mismatches() == []
    api.post_action("arms", name="d")
    assert load_reward_sums(server)[1] == (3, 3)
    assert api.get_arm_values("lift") == [*lifts, None]
    assert api.run_until_stopped(sample_outcome)["result"]["winner"] == "d"
    assert api.get_log_mismatches() == []


def test_default_min_share_follows_the_live_arms(api):
    api.create_experiment(stopping={})
    for previous_name, name in zip("bcdefghi", "cdefghij", strict=True):
        api.post_action("arms", name=name)
        status = api.set_arm_state(previous_name, "retired")
    assert status["config"]["policy"]["min_share"] == 0.25 / 2


def test_total_limit_returns_422(api, monkeypatch):
    monkeypatch.setattr("policies.experiment.arm_limits.MAX_TOTAL_ARMS_WITH_PERIODS_OR_STOPPING", 3)
    api.create_experiment(arms="abc")
    api.set_arm_state("c", "retired")
    detail = assert_problem(post_arm(api, "d"), 422, "invalid_request")
    assert extract_numbers(detail) == [3, 4]
    assert api.get_arm_values("name") == list("abc")


def test_retired_payloads_count_only_against_the_total_size(api, monkeypatch):
    monkeypatch.setattr("service.engine.management.configs.MAX_LIVE_CONFIG_BYTES", 15_000)
    monkeypatch.setattr("service.engine.management.configs.MAX_TOTAL_CONFIG_BYTES", 25_000)
    payload = "x" * 10_000
    api.create_experiment(arms=["a", {"name": "b", "payload": payload}, "c"])
    assert 15_000 in extract_numbers(assert_problem(post_arm(api, "d", payload=payload), 422))
    api.set_arm_state("b", "retired")
    api.post_action("arms", name="d", payload=payload)
    api.set_arm_state("d", "retired")
    assert 25_000 in extract_numbers(assert_problem(post_arm(api, "e", payload=payload), 422))
    api.request_json("PATCH", "/experiments/e", {"payloads": {"b": None}})
    api.post_action("arms", name="e", payload=payload)
