"""The defaults that /openapi.json describes match the values that the server resolves."""

import json
import re

import pytest
from jsonschema_rs import Draft202012Validator

from tests.support.policy_helpers import FAMILIES, POLICIES

CONSTANT_DEFAULT_PATTERN = re.compile(r"Default: `([^`]*)`\.$")
TRIAL = {"max_participants": 40}
REWARDS = [reward for reward, _means in FAMILIES.values()]
OPTION_SETS = [
    *({"policy": policy} for policy in POLICIES.values()),
    *({"policy": policy, "stopping": {}} for policy in POLICIES.values()),
    *({"reward": reward} for reward in REWARDS),
    *({"reward": reward | {"window_seconds": 60}, "stopping": {}} for reward in REWARDS),
    *({"reward": reward, "trial": TRIAL} for reward in REWARDS),
    {"policy": {"type": "uniform"}, "trial": TRIAL, "stopping": {}},
    {"features": {"age": "number"}},
]


@pytest.fixture(scope="module")
def components(shared_api):
    return shared_api.request_json("GET", "/openapi.json")["components"]


def test_no_property_has_a_default_keyword(components):
    for schema_name, schema in components["schemas"].items():
        for name, field in schema.get("properties", {}).items():
            assert "default" not in field, f"{schema_name}.{name}"


def test_conditional_defaults_are_not_described_as_constants(components):
    conditional_names = {"window_seconds", "grace_seconds", "default", "clip", "min_share"}
    conditional_names |= {"stopping", "policy", "baseline"}
    for schema_name, schema in components["schemas"].items():
        for name in conditional_names & schema.get("properties", {}).keys():
            description = schema["properties"][name].get("description", "")
            assert not CONSTANT_DEFAULT_PATTERN.search(description), f"{schema_name}.{name}"


def test_described_constant_defaults_hold_in_every_configuration(shared_api, components):
    checked_names = set()
    for index, options in enumerate(OPTION_SETS):
        config = shared_api.create_experiment(f"e{index}", seed=None, **options)["config"]
        for section in ("policy", "reward", "stopping", "trial"):
            if (resolved := config[section]) is None:
                continue
            schema_name = resolved["type"] if section in ("policy", "reward") else section
            properties = components["schemas"][schema_name.title().replace("_", "")]["properties"]
            unsupported_names = {"objective", "action", "holdback"} if config["trial"] else set()
            for name in properties.keys() - options.get(section, {}).keys() - unsupported_names:
                if match := CONSTANT_DEFAULT_PATTERN.search(
                    properties[name].get("description", "")
                ):
                    assert resolved[name] == json.loads(match[1]), (options, section, name)
                    checked_names.add(name)
    assert {"goal", "tolerance", "superiority", "tracking"} <= checked_names


@pytest.mark.parametrize(
    ("options", "is_valid"),
    [
        ({"policy": {}}, False),
        ({"policy": {"horizon": 100, "priors": {}}}, False),
        ({"policy": {"tracking": "direct"}}, False),
        ({"policy": {"type": "track_and_stop", "tracking": "direct"}}, True),
        ({"reward": {}}, True),
        ({"reward": {"window_seconds": 60}}, True),
        ({"reward": {"low": 0, "high": 5}}, False),
        ({"reward": {"sigma": 2}}, False),
        ({"reward": {"type": "poisson"}}, True),
        ({"stopping": {"delta": 0.1}}, True),
    ],
)
def test_schema_requires_type_where_the_server_does(shared_api, components, options, is_valid):
    body = {"key": "typed", "arms": ["a", "b"]} | options
    schema = {"$ref": "#/components/schemas/Definition", "components": components}
    assert Draft202012Validator(schema).is_valid(body) == is_valid
    assert shared_api.post("/experiments", json=body).status_code == (201 if is_valid else 422)
    shared_api.delete("/experiments/typed")
