"""A ramp admits a share of the units, and a change of the share moves no enrolled unit."""

import pytest

from service.engine.repository import load_experiment
from tests.support.client import assert_problem, assert_totals
from tests.support.markers import sqlite_only
from tests.support.rollout import (
    UNITS,
    WINNING_VALUES,
    edit_experiment,
    find_enrolled,
    get_verdict,
    summarize_choices,
)
from tests.support.shop import WINDOW, send_alias, send_event


def reward_units(api, units):
    requests = [{"experiment": "e", "unit": unit, "value": 1} for unit in units]
    return {receipt["outcome"] for receipt in api.post_batch("/reward/batch", requests)}


def get_state_version(server):
    with server.database.begin_read() as (connection, _):
        return load_experiment(connection, "e").version


@sqlite_only
def test_raising_only_adds_units_and_lowering_keeps_the_enrolled(server):
    server.api.create_experiment(traffic=0.1)
    first_arms = find_enrolled(server.api)
    edit_experiment(server.api, traffic=0.5, reason="ramp")
    server.restart()
    api = server.api
    second_arms = find_enrolled(api)

    assert edit_experiment(api, traffic=0)["config"]["traffic"] == 0

    assert len(first_arms) == pytest.approx(60, abs=25)
    assert len(second_arms) == pytest.approx(300, abs=40)
    assert first_arms.items() < second_arms.items() == find_enrolled(api).items()
    assert api.get_audit_entries()[1]["detail"] == {"traffic": {"from": 0.1, "to": 0.5}}
    assert api.create_experiment(traffic=0.1)["config"]["traffic"] == 0


@sqlite_only
def test_units_outside_the_traffic_and_their_rewards_cost_no_write(server, api):
    api.create_experiment(control="b", traffic=0.1, reward={"event": "purchase"})
    outside_units = sorted(set(UNITS) - find_enrolled(api).keys())
    server.run_monitor()
    version = get_state_version(server)

    choices = api.enrol_units(outside_units)

    assert summarize_choices(choices) == {("b", "not_in_traffic")}
    assert api.send_reward(choices[0], 1) == "ignored"
    assert reward_units(api, outside_units) == {"ignored"}
    assert send_event(api, outside_units[0]) == {}
    assert get_state_version(server) == version
    assert "unmatched_rewards" not in api.get_warnings()


@sqlite_only
def test_rewards_from_before_a_raise_are_not_unmatched_until_their_window_ends(server, api):
    api.create_experiment(traffic=0.1, reward=WINDOW)
    outside_units = sorted(set(UNITS) - find_enrolled(api).keys())
    edit_experiment(api, traffic=0.5)
    edit_experiment(api, traffic=1)

    reward_units(api, outside_units)
    assert_totals(api, unmatched=0)
    server.advance_clock(111)
    reward_units(api, outside_units)
    assert_totals(api, unmatched=len(outside_units))


@sqlite_only
def test_outside_units_keep_an_eliminated_control_until_a_winner_is_served(api):
    api.create_experiment(arms="abc", policy="track_and_stop", traffic=0.5)
    unit = min(set(UNITS[:20]) - find_enrolled(api, units=UNITS[:20]).keys())
    api.send_rewards([api.choose_arm(name) for name in find_enrolled(api, units=UNITS[:20])], 0)
    api.send_rewards(api.enrol_units(UNITS[20:]), lambda arm: int(arm != "a"))
    assert api.get_arm_values("state")[0] == "eliminated"

    assert summarize_choices([api.choose_arm(unit)]) == {("a", "not_in_traffic")}
    api.post_action("stop", winner="c")
    assert summarize_choices([api.choose_arm(unit)]) == {("c", "winner")}


@sqlite_only
def test_requests_with_no_unit_are_admitted_at_random(api):
    api.create_experiment(policy="track_and_stop", traffic=0.5)
    api.send_rewards(api.choose_arms(1_000), WINNING_VALUES)
    # Six standard deviations, so this fails by chance once in 500 million runs.
    assert api.get_totals()["decisions"] == pytest.approx(500, abs=95)
    assert get_verdict(api) == ("best_arm", "b")


@sqlite_only
def test_every_name_of_a_person_gets_the_same_answer(api):
    api.create_experiment(traffic=0.5)
    for unit in UNITS[:20]:
        send_alias(api, unit, f"anonymous-{unit}")
    first_arms = find_enrolled(api, units=[f"anonymous-{unit}" for unit in UNITS[:20]])
    second_arms = find_enrolled(api, units=UNITS[:20])
    assert first_arms == {f"anonymous-{unit}": arm for unit, arm in second_arms.items()}


@pytest.mark.parametrize("traffic", [-0.1, 1.5, 50, "0.5", True])
def test_invalid_share_is_rejected(shared_api, traffic):
    body = {"key": "invalid", "arms": ["a", "b"], "traffic": traffic}
    assert "traffic" in assert_problem(shared_api.post("/experiments", json=body), 422)


@sqlite_only
def test_experiments_with_one_seed_admit_units_independently(api):
    for key in ("e", "f"):
        api.create_experiment(key, traffic=0.5)
    shared_units = find_enrolled(api).keys() & find_enrolled(api, "f").keys()
    assert len(shared_units) == pytest.approx(150, abs=35)
