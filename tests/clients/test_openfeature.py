"""The OFREP routes, called through OpenFeature's own Python provider."""

import pytest
from openfeature import api as openfeature
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from tests.support.client import ADMIN_KEY
from tests.support.trial import TrialDriver


@pytest.fixture(scope="module")
def flag_client(shared_api):
    shared_api.create_experiment("plain")
    shared_api.create_experiment(
        "typed", [{"name": "on", "payload": True}, {"name": "also", "payload": True}]
    )
    shared_api.create_experiment("contextual", features={"age": "number"})
    TrialDriver(shared_api, "trial").enrol_participants(1)
    provider = OFREPProvider(
        str(shared_api.base_url), headers_factory=lambda: {"X-API-Key": ADMIN_KEY}
    )
    openfeature.set_provider(provider)
    yield openfeature.get_client()
    openfeature.shutdown()


def test_provider_evaluates_flag_to_the_assigned_arm(flag_client, shared_api):
    context = EvaluationContext("u", {"age": 30, "email": "not a feature"})
    details = flag_client.get_string_details("plain", "default", context)
    assert details.value == details.variant == shared_api.choose_arm("u", "plain")["arm"]
    assert details.reason == "SPLIT"
    assert shared_api.send_reward(details.flag_metadata, 1) == "recorded"
    assert flag_client.get_boolean_value("typed", False, context) is True
    assert flag_client.get_string_value("contextual", "default", context) in ("a", "b")
    assert "not a feature" not in shared_api.get("/experiments/contextual/export").text


@pytest.mark.parametrize(
    ("flag_key", "context", "expected_code"),
    [
        ("absent", EvaluationContext("u"), "FLAG_NOT_FOUND"),
        ("no such", EvaluationContext("u"), "FLAG_NOT_FOUND"),
        ("trial", EvaluationContext("p0"), "FLAG_NOT_FOUND"),
        ("plain", None, "TARGETING_KEY_MISSING"),
        ("contextual", EvaluationContext("v", {"age": "old"}), "INVALID_CONTEXT"),
    ],
)
def test_error_returns_default_value_with_error_code(flag_client, flag_key, context, expected_code):
    details = flag_client.get_string_details(flag_key, "default", context)
    assert (details.value, details.error_code.value) == ("default", expected_code)
    assert details.error_message


def test_bulk_evaluation_creates_no_decisions(flag_client, shared_api):
    for key in ("enrolled", "unenrolled", "e"):
        shared_api.create_experiment(key)
    assigned_arm = shared_api.choose_arm("p0", "enrolled")["arm"]
    shared_api.post_action("stop", winner="b")
    body = {"context": {"targetingKey": "p0"}}
    flags = shared_api.request_json("POST", "/ofrep/v1/evaluate/flags", body)["flags"]
    variants = [(flag["key"], flag["variant"]) for flag in flags]
    assert variants == [("e", "b"), ("enrolled", assigned_arm)]
    assert shared_api.get_totals("unenrolled")["decisions"] == 0
