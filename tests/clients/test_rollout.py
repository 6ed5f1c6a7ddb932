"""Ramps, layers, notify and holdbacks, as the Python client and OpenFeature see them."""

from collections import Counter

import pytest
from armwise_client import Refused
from openfeature import api as openfeature
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from tests.support.apply import build_definition
from tests.support.client import ADMIN_KEY
from tests.support.markers import sqlite_only

pytestmark = sqlite_only

UNITS = [f"u{index}" for index in range(200)]
NEW_UNITS = [f"n{index}" for index in range(200)]


@pytest.fixture
def flag_client(api):
    headers = {"X-API-Key": ADMIN_KEY}
    openfeature.set_provider(OFREPProvider(str(api.base_url), headers_factory=lambda: headers))
    yield openfeature.get_client()
    openfeature.shutdown()


def choose_by_unit(client, units, key="e"):
    choices = client.choose_many({"experiment": key, "unit": unit} for unit in units)
    return dict(zip(units, choices, strict=True))


def select_enrolled_arms(choices):
    return {unit: choice.arm for unit, choice in choices.items() if choice.is_enrolled}


def get_bulk_variants(api, unit):
    body = {"context": {"targetingKey": unit}}
    flags = api.request_json("POST", "/ofrep/v1/evaluate/flags", body)["flags"]
    return {flag["key"]: flag["variant"] for flag in flags}


def test_client_ramp_keeps_enrolled_units(api, make_client):
    client = make_client(api.base_url, timeout=10)
    client.create(build_definition(seed=1, traffic=0.2))
    choices = choose_by_unit(client, UNITS)
    first_arms = select_enrolled_arms(choices)
    (other_reply,) = {(item.arm, item.reason) for item in choices.values() if not item.is_enrolled}
    assert other_reply == ("a", "not_in_traffic")
    assert 20 < len(first_arms) < 60
    for unit in (min(first_arms), min(choices.keys() - first_arms)):
        expected_outcome = "recorded" if unit in first_arms else "ignored"
        assert client.reward(choices[unit], 1) == expected_outcome

    assert client.edit("e", traffic=0.6, reason="ramp")["config"]["traffic"] == 0.6
    widened_arms = select_enrolled_arms(choose_by_unit(client, UNITS))
    assert first_arms.items() < widened_arms.items()
    client.edit("e", traffic=0)
    assert select_enrolled_arms(choose_by_unit(client, UNITS + NEW_UNITS)) == widened_arms
    assert client.status("e")["totals"]["unmatched"] == 0


def test_client_layer_partitions_units(api, make_client):
    client = make_client(api.base_url, timeout=10)
    for key in "ef":
        client.create(build_definition(key, seed=1, layer="x", traffic=0.5))
    enrolled_units = [
        unit for key in "ef" for unit in select_enrolled_arms(choose_by_unit(client, UNITS, key))
    ]
    assert sorted(enrolled_units) == sorted(UNITS)
    with pytest.raises(Refused) as error:
        client.edit("e", traffic=0.6)
    assert error.value.code == "layer_full"


def test_client_notify_then_serve_then_holdback(api, make_client):
    client = make_client(api.base_url, timeout=10)
    stopping = {"action": "notify", "holdback": 0.3}
    client.create(build_definition(seed=1, policy="uniform", stopping=stopping))
    arms = select_enrolled_arms(choose_by_unit(client, UNITS))
    client.reward_many(
        {"experiment": "e", "unit": unit, "value": arm == "b"} for unit, arm in arms.items()
    )
    assert client.status("e")["result"]["winner"] == "b"
    assert select_enrolled_arms(choose_by_unit(client, UNITS)) == arms
    assert client.choose("e", "newcomer").arm == "a"

    client.edit("e", serve="b")
    assert {choice.arm for choice in choose_by_unit(client, UNITS).values()} == {"b"}
    choices = choose_by_unit(client, NEW_UNITS)
    counts = Counter((choice.arm, choice.reason) for choice in choices.values())
    assert counts.keys() == {("a", "assigned"), ("b", "assigned"), ("b", "winner")}
    held_arms = select_enrolled_arms(choices)
    assert select_enrolled_arms(choose_by_unit(client, NEW_UNITS)) == held_arms
    assert client.reward(choices[min(held_arms)], 1) == "recorded"
    assert client.status("e")["holdback"]["decisions"] == len(held_arms)

    client.edit("e", holdback=0)
    assert {choice.arm for choice in choose_by_unit(client, NEW_UNITS).values()} == {"b"}


def test_openfeature_layer_enrols_a_unit_in_one_flag(api, flag_client):
    for key in "ef":
        api.create_experiment(key, layer="x", traffic=0.5)
    for unit in UNITS[:6]:
        other_flag, enrolled_flag = sorted(
            (flag_client.get_string_details(key, "", EvaluationContext(unit)) for key in "ef"),
            key=lambda details: details.reason,
        )
        assert (enrolled_flag.reason, other_flag.reason) == ("SPLIT", "DEFAULT")
        assert (other_flag.value, other_flag.flag_metadata["reason"]) == ("a", "not_in_traffic")
        assert api.send_reward(other_flag.flag_metadata, 1) == "ignored"
        assert get_bulk_variants(api, unit) == {enrolled_flag.flag_key: enrolled_flag.variant}


def test_openfeature_single_and_bulk_agree_through_notify_and_holdback(api, flag_client):
    def assert_variant(unit, expected_variant):
        assert flag_client.get_string_value("e", "", EvaluationContext(unit)) == expected_variant
        assert get_bulk_variants(api, unit) == {"e": expected_variant}

    def enrol_unit_by_arm(units):
        choices = api.enrol_units(units)
        return choices, {choice["arm"]: unit for unit, choice in zip(units, choices, strict=True)}

    api.create_experiment(policy="uniform", stopping={"action": "notify", "holdback": 1})
    choices, units_by_arm = enrol_unit_by_arm(UNITS)
    api.send_rewards(choices, lambda arm: arm == "b")
    for arm in "ab":
        assert_variant(units_by_arm[arm], arm)
    assert get_bulk_variants(api, "newcomer").get("e", "a") == "a"
    assert flag_client.get_string_value("e", "", EvaluationContext("newcomer")) == "a"

    api.request_json("PATCH", "/experiments/e", {"serve": "b"})
    assert_variant(units_by_arm["a"], "b")
    assert get_bulk_variants(api, NEW_UNITS[0]) == {}
    _, held_units_by_arm = enrol_unit_by_arm(NEW_UNITS)
    for arm in "ab":
        assert_variant(held_units_by_arm[arm], arm)
    api.request_json("PATCH", "/experiments/e", {"holdback": 0})
    assert_variant(held_units_by_arm["a"], "b")
