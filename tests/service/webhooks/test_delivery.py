"""Webhook registration and delivery. Requests go only to a mock receiver on loopback."""

import json

import pytest
from standardwebhooks import Webhook

from tests.support.client import assert_problem, make_bernoulli_sampler
from tests.support.markers import sqlite_only
from tests.support.mock_server import MockReply, run_mock_server
from tests.support.programs import wait_until
from tests.support.server import InProcessServer


@pytest.fixture
def receiver():
    with run_mock_server(lambda _request: MockReply(204)) as mock_server:
        # With a host name, the Host header differs from the address that the service connects to.
        mock_server.url = f"http://localhost:{mock_server.server_port}"
        yield mock_server


@pytest.fixture
def server(database_url):
    with InProcessServer(database_url, private_webhooks=True) as server:
        yield server


def get_webhook(server):
    return server.api.request_json("GET", "/webhooks")["webhooks"][0]


@sqlite_only
def test_holdback_that_contradicts_the_winner_is_announced(server, receiver):
    api = server.api
    api.request_json("POST", "/webhooks", {"url": receiver.url, "events": ["result.contradicted"]})
    api.create_experiment(stopping={"holdback": 1})
    api.post_action("stop", winner="b")

    api.send_rewards(api.choose_arms(100), lambda arm: int(arm == "a"))

    wait_until(lambda: receiver.requests)
    (request,) = receiver.requests
    assert json.loads(request.body)["data"] == {"experiment": "e", "arm": "b", "decisions": 100}


def test_eliminations_stops_and_new_warnings_are_delivered_signed(server, receiver, rng):
    api = server.api
    secret = api.request_json("POST", "/webhooks", {"url": f"{receiver.url}/in?t=1"})["secret"]
    api.create_experiment(arms=["a", "größe"], policy="uniform")
    api.run_until_stopped(make_bernoulli_sampler(rng, a=0.1, größe=0.9))
    api.create_experiment("f", policy="kl_ucb")
    for _ in range(2):
        api.choose_arm(key="f")
        server.run_monitor()
    wait_until(lambda: not get_webhook(server)["pending"])

    verifier = Webhook(secret)
    messages = [verifier.verify(request.body, request.headers) for request in receiver.requests]
    data_by_type = {message["type"]: message["data"] for message in messages}
    assert len(messages) == 3
    assert data_by_type["arm.eliminated"] == {"experiment": "e", "arm": "a"}
    assert data_by_type["experiment.stopped"]["result"]["winner"] == "größe"
    assert data_by_type["warning.raised"]["code"] == "no_lift"
    for request in receiver.requests:
        assert (f"http://{request.headers['host']}", request.path) == (receiver.url, "/in?t=1")
    assert secret not in api.get("/webhooks").text + api.get("/audit").text


def test_redirect_is_not_followed_and_message_is_retried_after_restart(server, receiver):
    redirect = MockReply(307, headers={"Location": f"{receiver.url}/elsewhere"})
    receiver.build_reply = lambda _request: redirect
    server.api.request_json("POST", "/webhooks", {"url": f"{receiver.url}/in"})
    server.api.create_experiment()
    server.api.post_action("stop")
    assert wait_until(lambda: get_webhook(server)["error"]) == "HTTP 307"

    receiver.build_reply = lambda _request: MockReply(200)
    server.restart(down_seconds=10)
    wait_until(lambda: not get_webhook(server)["pending"])
    first_attempt, retry = receiver.requests
    assert first_attempt.path == retry.path == "/in"
    assert first_attempt.headers["webhook-id"] == retry.headers["webhook-id"]


@sqlite_only
def test_address_is_validated_again_at_each_delivery(server, receiver):
    server.api.request_json("POST", "/webhooks", {"url": receiver.url})
    server.settings = {}
    server.restart()
    server.api.create_experiment()
    server.api.post_action("stop")
    assert "ARMWISE_WEBHOOKS_ALLOW_PRIVATE" in wait_until(lambda: get_webhook(server)["error"])
    assert receiver.requests == []


def test_private_or_malformed_url_returns_422_by_default(shared_api, receiver):
    authority = receiver.url.removeprefix("http://")
    expected_terms_by_url = {
        receiver.url: "ARMWISE_WEBHOOKS_ALLOW_PRIVATE",
        f"ftp://{authority}": "https",
        f"http://a:b@{authority}": "password",
    }
    for url, expected_term in expected_terms_by_url.items():
        assert expected_term in assert_problem(shared_api.post("/webhooks", json={"url": url}), 422)
    assert receiver.requests == []
