"""Which differences between a file and its experiment are edits, errors, or neither."""

from itertools import count

import pytest

from policies.experiment import options
from tests.support.apply import (
    apply_definitions,
    build_definition,
    list_actions,
    list_error_fields,
    post_definitions,
)

KEY_NUMBERS = count()
SUPERIORITY = {"objective": "superiority"}


@pytest.fixture
def key():
    return f"e{next(KEY_NUMBERS)}"


@pytest.fixture
def apply_fields(shared_api, key):
    """A function that applies one definition of `key`, and returns its report."""
    return lambda **fields: apply_definitions(shared_api, build_definition(key, **fields))[0]


@pytest.fixture
def list_conflicts(shared_api, key):
    """A function that applies one definition of `key`, and returns its conflicting fields."""
    return lambda **fields: list_error_fields(
        post_definitions(shared_api, build_definition(key, **fields))
    )


def retire_arm(api, key, name):
    api.request_json("PATCH", f"/experiments/{key}/arms", {"name": name, "state": "retired"})


def test_editable_fields_change_and_return_to_their_defaults(shared_api, key, apply_fields):
    apply_fields(stopping={}, metrics={"m": {}})
    created_config = shared_api.get_status(key)["config"]

    def apply_values(description, payload, traffic, holdback, grace_seconds):
        report = apply_fields(
            description=description,
            arms=["a", {"name": "b", "payload": payload}],
            traffic=traffic,
            stopping={"holdback": holdback},
            reward={"grace_seconds": grace_seconds},
            metrics={"m": {}},
        )
        return {item["field"]: (item["before"], item["after"]) for item in report["changes"]}

    assert apply_values("text", 1, 0.2, 0.1, 5) == {
        "description": ("", "text"),
        "arms.b.payload": (None, 1),
        "traffic": (1, 0.2),
        "stopping.holdback": (0, 0.1),
        "reward.grace_seconds": (8_640, 5),
    }
    assert apply_values("text", 1, 0.2, 0.1, 5) == {}
    assert list(apply_values("text", True, 0.2, 0.1, 5)) == ["arms.b.payload"]
    assert len(apply_values("", None, 1, 0, 8_640)) == 5
    assert shared_api.get_status(key)["config"] == created_config


def test_omitted_editable_fields_keep_their_patched_values(shared_api, key, apply_fields):
    fields = {"stopping": {}, "metrics": {"m": {}}}
    apply_fields(**fields)
    edit = {"traffic": 0, "holdback": 0.1, "grace_seconds": 5, "payloads": {"b": 1}}
    config = shared_api.request_json("PATCH", f"/experiments/{key}", edit)["config"]
    report = apply_fields(description="new", **fields)
    assert shared_api.get_status(key)["config"] == config | {"description": "new"}
    noted_fields = {note.split()[0] for note in report["notes"]}
    assert noted_fields == {
        "traffic",
        "stopping.holdback",
        "reward.grace_seconds",
        "arms.b.payload",
    }


@pytest.mark.parametrize(
    ("created_fields", "applied_fields", "expected_fields"),
    [
        ({"layer": "x"}, {}, ["layer"]),
        ({}, {"layer": "x"}, ["layer"]),
        ({"metrics": {"m": {}}}, {}, ["metrics.m"]),
        ({"metrics": {"m": {}}}, {"metrics": {"n": {}}}, ["metrics.n", "metrics.m"]),
        ({"metrics": {"m": {"guardrail": {}}}}, {"metrics": {"m": {}}}, ["metrics.m.guardrail"]),
        ({"stopping": SUPERIORITY}, {"stopping": {}}, ["stopping.objective"]),
        ({"stopping": {"delta": 0.01}}, {"stopping": {}}, ["stopping.delta"]),
        ({"stopping": SUPERIORITY}, {}, ["stopping"]),
        ({"policy": "uniform", "stopping": None}, {"policy": "uniform"}, ["stopping"]),
        ({"policy": "uniform"}, {}, ["policy.type"]),
        ({"reward": {"window_seconds": 60}}, {}, ["reward.window_seconds"]),
        ({}, {"arms": ["b", "a"]}, ["control"]),
        ({"control": "b"}, {}, ["control"]),
        ({"arms": ["a", "b", "c"]}, {}, ["arms.c"]),
        ({"seed": 1}, {"seed": 2}, ["seed"]),
        ({"seed": 1}, {}, ["seed"]),
        (
            {"policy": {"type": "thompson", "prior": {"alpha": 1, "beta": 1}}},
            {"policy": {"type": "thompson", "prior": {"alpha": 2, "beta": 1}}},
            ["policy.prior"],
        ),
        (
            {"metrics": {"m": {"grace_seconds": 1}}},
            {"metrics": {"m": {"grace_seconds": 2}}},
            ["metrics.m.grace_seconds"],
        ),
    ],
)
def test_other_difference_is_a_conflict(
    apply_fields, list_conflicts, created_fields, applied_fields, expected_fields
):
    apply_fields(**created_fields)
    assert list_conflicts(**applied_fields) == expected_fields


def test_equivalent_spelling_is_no_difference(apply_fields):
    apply_fields(
        arms=["a", {"name": "b", "payload": {"x": 1, "y": 2}}],
        policy="uniform",
        stopping={"delta": 0.05},
        metrics={"m": {}, "n": {}},
        seed=1,
    )
    report = apply_fields(
        arms=[{"name": "b", "payload": {"y": 2, "x": 1}}, {"name": "a"}],
        control="a",
        policy={"type": "uniform"},
        reward="bernoulli",
        metrics={"n": "bernoulli", "m": {"window_seconds": 86_400}},
        seed=1,
    )
    assert (report["action"], report["notes"]) == ("none", [])


def test_null_for_a_default_is_the_same_as_omitting_it(apply_fields):
    apply_fields(seed=None, layer=None, control=None, stopping={"delta": None})
    assert apply_fields(stopping={})["action"] == "none"


def test_changed_default_is_no_conflict(shared_api, key, apply_fields, list_conflicts, monkeypatch):
    apply_fields(stopping=SUPERIORITY)
    monkeypatch.setattr(options, "DEFAULT_DELTA", 0.01)
    assert apply_fields(stopping=SUPERIORITY)["action"] == "none"
    report = apply_fields(stopping=SUPERIORITY, reward="bernoulli", traffic=0.5)
    assert (report["action"], report["notes"]) == ("update", [])
    assert shared_api.get_status(key)["config"]["stopping"]["delta"] == 0.05
    assert list_conflicts(stopping={}) == ["stopping.objective"]
    assert list_conflicts(stopping=SUPERIORITY | {"delta": 0.01}) == ["stopping.delta"]


def test_experiment_without_field_fingerprints_reports_every_omission(
    shared_api, key, apply_fields, list_conflicts
):
    shared_api.create_experiment(f"{key}-source", stopping=SUPERIORITY | {"delta": 0.01})
    shared_api.request_json("POST", f"/experiments/{key}-source/clone", {"key": key})
    (note,) = apply_fields(stopping=SUPERIORITY)["notes"]
    assert note.split()[0] == "stopping.delta"
    assert list_conflicts(stopping={}) == ["stopping.objective"]


def test_new_arm_is_appended_and_retired_arm_stays_retired(shared_api, key, apply_fields):
    apply_fields(arms=["a", "b", "c"], policy={"type": "thompson"})
    retire_arm(shared_api, key, "b")
    arms = ["a", {"name": "d", "payload": 1}, "b", "c"]
    (change,) = apply_fields(arms=arms)["changes"]
    assert (change["field"], change["after"]) == ("arms.d", arms[1])
    assert shared_api.get_arm_values("state", key) == ["active", "retired", "active", "active"]
    assert apply_fields(arms=arms)["action"] == "none"
    assert apply_fields(arms=["a", "c", "d"])["action"] == "none"


def test_file_may_drop_a_retired_control_and_its_prior(shared_api, key, apply_fields):
    prior = {"mean": 0.1, "weight": 10}
    apply_fields(arms="abc", policy={"type": "thompson", "priors": {"a": prior, "b": prior}})
    retire_arm(shared_api, key, "a")
    report = apply_fields(arms="bc", policy={"type": "thompson", "priors": {"b": prior}})
    assert report["action"] == "none"


def test_weights_are_matched_by_arm_name(shared_api, key, apply_fields, list_conflicts):
    def build_fields(**weights):
        return {"arms": weights, "policy": {"type": "uniform", "weights": list(weights.values())}}

    apply_fields(**build_fields(a=2, b=1, c=1))
    assert list_conflicts(**build_fields(a=2, d=1, b=1, c=1)) == ["policy.weights"]
    actions = [apply_fields(**build_fields(a=2, d=1.333, b=1, c=1)) for _ in range(2)]
    assert list_actions(actions) == ["update", "none"]
    retire_arm(shared_api, key, "b")
    assert apply_fields(**build_fields(a=2, c=1, d=1.333))["action"] == "none"
    assert list_conflicts(**build_fields(a=1, c=2, d=1.333)) == ["policy.weights"]


def test_min_share_that_was_adjusted_for_added_arms_is_no_conflict(shared_api, key, apply_fields):
    policy = {"type": "thompson", "min_share": 0.125}
    apply_fields(policy=policy)
    for name in "cdefghi":
        shared_api.request_json("POST", f"/experiments/{key}/arms", {"name": name})
    assert shared_api.get_status(key)["config"]["policy"]["min_share"] < 0.125
    retire_arm(shared_api, key, "i")
    assert apply_fields(arms="abcdefgh", policy=policy)["action"] == "none"


def test_default_min_share_may_depend_on_the_number_of_arms(apply_fields):
    apply_fields(stopping={})
    reports = [apply_fields(arms="abcdefghi", stopping={}) for _ in range(2)]
    assert list_actions(reports) == ["update", "none"]


def test_creation_body_cannot_change_a_stated_grace_of_a_metric(apply_fields, list_conflicts):
    metrics = {"m": {"grace_seconds": 120}}
    for grace_seconds in (60, 120):
        apply_fields(reward={"grace_seconds": grace_seconds}, metrics=metrics)
    conflicts = list_conflicts(reward={"grace_seconds": 60}, metrics=metrics)
    assert conflicts == ["metrics.m.grace_seconds"]


def test_listed_retired_arm_does_not_count_against_a_limit(shared_api, key, apply_fields):
    policy = {"type": "thompson", "min_share": 0.3}
    response = post_definitions(shared_api, build_definition(key, arms="abcd", policy=policy))
    assert response.status_code == 422
    apply_fields(arms="abc", policy=policy)
    retire_arm(shared_api, key, "b")
    assert apply_fields(arms="abcd", policy=policy)["action"] == "update"
