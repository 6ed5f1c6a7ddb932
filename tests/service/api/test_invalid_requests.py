"""An invalid request is rejected with a problem document and changes no state."""

import codecs
import json

import pytest

from policies.experiment.arm_limits import MAX_LIVE_ARMS
from service.common import limits
from tests.support.client import assert_problem


@pytest.fixture(scope="module")
def api(shared_api):
    shared_api.create_experiment()
    shared_api.choose_arm("u")
    return shared_api


@pytest.fixture(autouse=True)
def unchanged_experiments(api):
    initial_experiments = api.request_json("GET", "/experiments")
    yield
    assert api.request_json("GET", "/experiments") == initial_experiments


def build_nested_list(depth):
    return json.loads("[" * depth + "1" + "]" * depth)


def build_arms_with_payload(payload):
    return ["a", {"name": "b", "payload": payload}]


@pytest.mark.parametrize("value", ["NaN", "1e999", '"1"', "2", "0.5", "null", "[1]", "9" * 400])
def test_invalid_bernoulli_value_returns_422(api, value):
    response = api.post("/reward", content=f'{{"experiment":"e","unit":"u","value":{value}}}')
    assert assert_problem(response, 422, "invalid_request").startswith("value")


@pytest.mark.parametrize(
    ("overrides", "expected_terms"),
    [
        ({"occurred_at": "2027-01-01T10:00:00"}, ["occurred_at", "offset"]),
        ({"occurred_at": "yesterday"}, ["occurred_at"]),
        ({"occurred_at": 1798797600}, ["occurred_at"]),
        ({"occurred_at": "9999-12-31T23:59:59-23:00"}, ["occurred_at"]),
        ({"decision_id": "x"}, ["decision_id", "experiment", "unit"]),
        ({"unit": None}, ["decision_id", "experiment", "unit"]),
        ({"unit": ""}, ["unit", "256"]),
        ({"unit": "x" * 257}, ["unit", "256"]),
        ({"unit": "a\0b"}, ["unit", "control"]),
        ({"unit": 4.2}, ["unit", "string", "integer"]),
        ({"unit": True}, ["unit", "string", "integer"]),
        ({"vlaue": 1}, ["vlaue"]),
    ],
)
def test_invalid_reward_returns_422_naming_the_field(api, overrides, expected_terms):
    body = {"experiment": "e", "unit": "u", "value": 1} | overrides
    detail = assert_problem(api.post("/reward", json=body), 422, "invalid_request")
    assert all(term in detail for term in expected_terms), detail


@pytest.mark.parametrize(
    ("overrides", "expected_terms"),
    [
        ({"key": "a b"}, ["key"]),
        ({"key": "a\n"}, ["key"]),
        ({"key": "k" * 101}, ["key"]),
        ({"arms": ["a"]}, ["arms", "2"]),
        ({"arms": ["a", "a"]}, ["arm", "'a'"]),
        ({"arms": ["a", 1]}, ["arms.1.name", "string"]),
        ({"arms": list(map(str, range(MAX_LIVE_ARMS + 1)))}, ["arms", "2000"]),
        ({"arms": list(map(str, range(201))), "policy": "track_and_stop"}, ["200"]),
        ({"arms": build_arms_with_payload(build_nested_list(33))}, ["arms.1.payload", "32"]),
        ({"arms": build_arms_with_payload("x" * 70_000)}, ["arms.1.payload", "65536"]),
        ({"arms": build_arms_with_payload([float("nan")])}, ["arms.1.payload", "NaN"]),
        ({"control": "c"}, ["control", "'c'"]),
        ({"policy": "thomson"}, ["policy", "thompson"]),
        ({"polcy": "thompson"}, ["polcy"]),
        ({"policy": "kl_ucb", "stopping": {"type": "betting"}}, ["kl_ucb", "deterministic"]),
        ({"reward": {"goal": "minimize"}}, ["minimize", "default"]),
        ({"reward": {"type": "bounded", "low": 1, "high": 1}}, ["low", "high"]),
        ({"stopping": {"delta": 0}}, ["delta"]),
        ({"seed": "1"}, ["seed"]),
    ],
)
def test_invalid_definition_returns_422_naming_the_field(api, overrides, expected_terms):
    body = json.dumps({"key": "new", "arms": ["a", "b"]} | overrides)
    detail = assert_problem(api.post("/experiments", content=body), 422, "invalid_request")
    assert all(term in detail for term in expected_terms), detail


@pytest.mark.parametrize("path", ["/choose", "/reward/batch", "/experiments"])
@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"null", b"[]", b"\xff\xfe{}", b'{"key": "\\ud800"}', b"[" * 100_000, b"9" * 9000],
    ids=lambda body: repr(body[:16]),
)
def test_body_that_is_not_a_json_object_returns_422(api, path, body):
    assert_problem(api.post(path, content=body), 422)


@pytest.mark.parametrize("path", ["/choose", "/experiments"])
def test_oversized_body_returns_413(api, path):
    fixed_length_body = b" " * (limits.MAX_BODY_BYTES + 1)
    chunked_body = iter([b" " * 100_000] * 30)
    for body in (fixed_length_body, chunked_body):
        assert_problem(api.post(path, content=body), 413, "body_too_large")


def test_oversized_batch_returns_422_naming_the_limit(api):
    response = api.post("/choose/batch", json={"requests": [{"experiment": "e"}] * 1001})
    assert "1000" in assert_problem(response, 422, "invalid_request")


@pytest.mark.parametrize("content_type", ["application/x-www-form-urlencoded", "text/plain"])
def test_json_parser_ignores_content_type_and_byte_order_mark(api, content_type):
    bodies_by_path = {
        "/choose": b'{"experiment": "e", "unit": "u"}',
        "/experiments": b'{"key": "e", "arms": ["a", "b"], "seed": 1}',
    }
    headers = {"content-type": content_type}
    for path, body in bodies_by_path.items():
        assert api.post(path, content=codecs.BOM_UTF8 + body, headers=headers).status_code == 200


def test_unknown_route_returns_404(api):
    assert_problem(api.get("/nope"), 404, "unknown_route")


@pytest.mark.parametrize("url", ["/experiments/a%00b", "/experiments?limit=0"])
def test_invalid_path_or_query_parameter_returns_422(api, url):
    assert_problem(api.get(url), 422, "invalid_request")


def test_unsupported_method_returns_405_with_allow_header(api):
    for response in (api.get("/choose"), api.put("/experiments")):
        assert_problem(response, 405, "method_not_allowed")
        assert "POST" in response.headers["allow"]
