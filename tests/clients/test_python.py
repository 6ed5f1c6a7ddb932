"""The Python client against a running service."""

import socket
import threading
from contextlib import suppress
from decimal import Decimal

import pytest
from armwise_client import ArmwiseError, Refused, Unavailable


def receive_json_message(connection):
    """Read one HTTP message whose body is a JSON object."""
    message = b""
    while not message.endswith(b"}"):
        message += connection.recv(65_536)
    return message


def proxy_two_requests(listener, service_port):
    """Forward two requests to the service, and drop the response to the first."""
    for forwards_response in (False, True):
        downstream, _ = listener.accept()
        with downstream, socket.create_connection(("127.0.0.1", service_port)) as upstream:
            upstream.sendall(receive_json_message(downstream))
            response = receive_json_message(upstream)
            if forwards_response:
                with suppress(OSError):
                    downstream.sendall(response)


def test_single_and_batch_calls_succeed(shared_api, make_client, request):
    client, key = make_client(shared_api.base_url, timeout=10), request.node.callspec.id
    client.create({"key": key, "arms": ["a", {"name": "b", "payload": [1]}]})
    choice = client.choose(key, "u", eligible=["b"])
    assert (choice.arm, choice.payload, choice.reason) == ("b", [1], "assigned")
    assert client.reward(choice, Decimal("1.00")) == "recorded"
    assert client.reward(experiment=key, unit="u", value=1) == "duplicate"

    *choices, error = client.choose_many([{"experiment": key}] * 1_100 + [{"experiment": "absent"}])
    assert (type(error), error.code) == (Refused, "unknown_experiment")
    rewards = [{"decision_id": choice.decision_id, "value": 0} for choice in choices]
    assert client.reward_many(rewards) == ["recorded"] * 1_100
    assert client.status(key)["totals"]["rewards"] == 1_101
    with pytest.raises(Refused, match="absent"):
        client.choose("absent", fallback="a")


def test_timeout_returns_fallback_or_raises_unavailable(make_client):
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_listener:
        port = unresponsive_listener.getsockname()[1]
        client = make_client(f"http://127.0.0.1:{port}", timeout=0.02)
        choice = client.choose("e", fallback="a")
        assert (choice.arm, choice.reason, client.reward(choice)) == ("a", "unavailable", "ignored")
        assert client.choose_many([{"experiment": "e"}] * 2, fallback="a") == [choice] * 2
        with pytest.raises(Unavailable, match="/choose"):
            client.choose("e")


def test_retry_after_dropped_response_creates_one_decision(shared_api, make_client, request):
    key = f"dropped-{request.node.callspec.id}"
    shared_api.create_experiment(key)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        proxy_arguments = (listener, shared_api.base_url.port)
        threading.Thread(target=proxy_two_requests, args=proxy_arguments, daemon=True).start()
        client = make_client(f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=20)
        choice = client.choose(key)
    assert (choice.reason, shared_api.get_totals(key)["decisions"]) == ("repeat", 1)


def test_url_without_scheme_raises_at_construction(make_client):
    with pytest.raises(ArmwiseError, match="http://"):
        make_client("localhost:1")
