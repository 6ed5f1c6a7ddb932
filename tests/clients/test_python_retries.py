"""The Python client against a mock server. Its fake clock advances only during sleep calls."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import pairwise
from types import SimpleNamespace

import pytest
from armwise_client import Refused, Unavailable, clients, retries

from service.common import errors
from service.engine import standard_protocol
from tests.support.mock_server import MockReply, run_mock_server

JSON_HEADERS = {"Content-Type": "application/json"}
RECORDED_RECEIPT = {"outcome": "recorded", "status": "running"}
UNAVAILABLE_ITEM = {"error": errors.build_unavailable_error().to_document()}


@pytest.fixture
def clock(monkeypatch):
    def sleep(seconds):
        fake_clock.now += seconds

    async def sleep_async(seconds):
        sleep(seconds)

    fake_clock = SimpleNamespace(now=0.0, sleep=sleep, monotonic=lambda: fake_clock.now)
    monkeypatch.setattr(retries, "time", fake_clock)
    monkeypatch.setattr(clients, "time", fake_clock)
    monkeypatch.setattr(clients, "asyncio", SimpleNamespace(sleep=sleep_async))
    return fake_clock


@pytest.fixture
def server():
    with run_mock_server(None) as mock_server:
        yield mock_server


def simulate_outage(server, clock, seconds, retry_after=None, status=503):
    """Make `server` return `status` for the first `seconds`; return the list of request times."""
    request_times, headers = [], {"Content-Type": "application/problem+json"}
    if retry_after is not None:
        headers["Retry-After"] = retry_after

    def build_reply(_request):
        request_times.append(clock.now)
        if clock.now < seconds:
            return MockReply(status, errors.build_unavailable_error().to_document(), headers)
        return MockReply(200, RECORDED_RECEIPT | {"arm": "b", "reason": "assigned"}, JSON_HEADERS)

    server.build_reply = build_reply
    return request_times


def set_batch_handler(server, build_result):
    def build_reply(request):
        items = json.loads(request.body)["requests"]
        return MockReply(200, {"results": [build_result(item) for item in items]}, JSON_HEADERS)

    server.build_reply = build_reply


@pytest.mark.parametrize("retry_after", [None, "0", "-5", "nan", "soon"])
def test_client_retries_with_backoff_until_the_outage_ends(make_client, server, clock, retry_after):
    request_times = simulate_outage(server, clock, 25, retry_after)
    assert make_client(server.url, timeout=30).reward("id", 1) == "recorded"
    assert 25 <= clock.now <= 25 + retries.MAX_BACKOFF_SECONDS
    assert len(request_times) < 60


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_the_minimum_delay(make_client, server, clock, status):
    request_times = simulate_outage(server, clock, 10, "4", status)
    assert make_client(server.url, timeout=30).choose("e", fallback="a").arm == "b"
    delays = [later - earlier for earlier, later in pairwise(request_times)]
    assert len(delays) == 3
    assert all(4 <= delay < 5 for delay in delays)


def test_retry_after_accepts_an_http_date(make_client, server, clock):
    retry_at = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    request_times = simulate_outage(server, clock, 1, retry_at)
    assert make_client(server.url, timeout=7_200).reward("id", 1) == "recorded"
    assert request_times == [0, pytest.approx(3_600, abs=60)]


def test_retry_after_beyond_timeout_returns_fallback_without_waiting(
    make_client, server, clock, caplog
):
    request_times = simulate_outage(server, clock, 600, "600")
    client = make_client(server.url, timeout=30)
    assert client.choose("e", fallback="a").reason == "unavailable"
    assert client.choose_many([{"experiment": "e"}], fallback="a")[0].reason == "unavailable"
    assert request_times == [0, 0]
    assert "after 0.00 seconds (timeout: 30, attempts: 1): HTTP 503" in caplog.text


def test_retry_after_beyond_timeout_allows_one_final_attempt(make_client, server, clock):
    request_times = simulate_outage(server, clock, 2, "120")
    assert make_client(server.url, timeout=30).reward("id", 1) == "recorded"
    assert request_times == [0, 29]


def test_unavailable_error_includes_the_elapsed_time(make_client, server, clock):
    simulate_outage(server, clock, 60, "1")
    with pytest.raises(Unavailable, match=r"/reward failed after 29\.00 seconds \(timeout: 30,"):
        make_client(server.url, timeout=30).reward("id", 1)
    assert clock.now == pytest.approx(29)


def test_only_batch_items_with_status_503_are_resent(make_client, server, clock):
    recovery_times = {"a": 0, "b": 2, "c": 0, "d": 0.01}
    set_batch_handler(
        server,
        lambda item: (
            UNAVAILABLE_ITEM
            if clock.now < recovery_times[item["unit"]]
            else {"outcome": item["unit"]}
        ),
    )
    requests = [{"unit": unit} for unit in recovery_times]
    assert make_client(server.url).reward_many(requests) == list("abcd")
    first_batch, second_batch, *later_batches = (
        json.loads(request.body)["requests"] for request in server.requests
    )
    assert (first_batch, second_batch) == (requests, requests[1::2])
    assert later_batches == [[{"unit": "b"}]] * len(later_batches)


def test_batch_timeout_preserves_completed_results(make_client, server, clock):
    choice = {"arm": "b", "reason": "assigned"}
    set_batch_handler(server, lambda item: UNAVAILABLE_ITEM if item["unit"] == 1 else choice)
    client, requests = (
        make_client(server.url),
        [{"experiment": "e", "unit": unit} for unit in range(3)],
    )
    assert [result.arm for result in client.choose_many(requests, fallback="a")] == list("bab")
    with pytest.raises(Unavailable, match="503 for 1 of its items") as raised:
        client.choose_many(requests)
    assert [result and result.arm for result in raised.value.results] == ["b", None, "b"]


def test_batch_item_with_status_500_does_not_affect_others(
    make_client, shared_api, monkeypatch, request
):
    def inject_failure(apply_command):
        def apply_or_raise(unit_of_work, experiment, command, *arguments):
            if command.unit == "1":
                raise ZeroDivisionError
            return apply_command(unit_of_work, experiment, command, *arguments)

        return apply_or_raise

    monkeypatch.setattr(
        standard_protocol, "choose_arm", inject_failure(standard_protocol.choose_arm)
    )
    monkeypatch.setattr(
        standard_protocol, "record_reward", inject_failure(standard_protocol.record_reward)
    )
    client, key = make_client(shared_api.base_url, timeout=10), request.node.callspec.id
    shared_api.create_experiment(key)
    requests = [{"experiment": key, "unit": unit} for unit in range(3)]

    first, failed, last = client.choose_many(requests)
    assert (first.reason, last.reason) == ("assigned", "assigned")
    assert (type(failed), failed.status, failed.code) == (Refused, 500, "internal_error")
    reasons = [choice.reason for choice in client.choose_many(requests, fallback="a")]
    assert reasons == ["repeat", "unavailable", "repeat"]
    first, failed, last = client.reward_many(item | {"value": 1} for item in requests)
    assert (first, failed.status, last) == ("recorded", 500, "recorded")


def test_alias_is_retried_during_an_outage(make_client, server, clock):
    request_times = simulate_outage(server, clock, 0.1)
    assert make_client(server.url).alias("u", "v") == "recorded"
    assert len(request_times) > 1


def test_event_with_status_503_is_resent(make_client, server, clock):
    set_batch_handler(
        server, lambda item: UNAVAILABLE_ITEM if clock.now < item["value"] else {"results": []}
    )
    assert make_client(server.url).track_many([{"value": 0}, {"value": 0.01}]) == [[], []]
    assert json.loads(server.requests[-1].body) == {"requests": [{"value": 0.01}]}


def test_unavailable_error_omits_the_unit(make_client, server, clock):
    with pytest.raises(Unavailable, match="/assignments failed"):
        make_client(server.url).list_assignments(
            "user-42"
        )  # The mock server answers a GET with 501.
