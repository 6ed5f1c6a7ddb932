"""Clients that disconnect, send an incomplete body or exhaust the body buffer."""

import socket
from contextlib import ExitStack

from service.api import body
from service.common import limits
from tests.support.client import ADMIN_KEY, assert_state_matches_log
from tests.support.markers import sqlite_only
from tests.support.programs import wait_until


def start_choose_request(server, content_length, content):
    """Send the headers of POST /choose followed by `content`, and return the open socket."""
    url = server.api.base_url
    connection = socket.create_connection((url.host, url.port), timeout=30)
    headers = f"Host: x\r\nX-API-Key: {ADMIN_KEY}\r\nContent-Length: {content_length}\r\n"
    connection.sendall(f"POST /choose HTTP/1.1\r\n{headers}\r\n".encode() + content)
    return connection


def test_disconnected_client_is_enrolled_at_most_once(server):
    server.api.create_experiment()
    for unit in range(50):
        content = b'{"experiment": "e", "unit": %d}' % unit
        start_choose_request(server, len(content), content).close()
        mismatched_content = b'{"experiment": "e", "unit": "cut short"}'
        start_choose_request(server, len(content) + 1, mismatched_content).close()
    for unit in range(50):
        server.api.choose_arm(unit)
    assert server.api.get_totals()["decisions"] == 50
    assert_state_matches_log(server.url)


@sqlite_only
def test_incomplete_body_returns_408_without_blocking_other_requests(server, monkeypatch):
    monkeypatch.setattr(limits, "BODY_TIMEOUT_SECONDS", 0.5)
    server.api.create_experiment()
    with ExitStack() as stack:
        connections = [
            stack.enter_context(start_choose_request(server, 100, b'{"exp')) for _ in range(50)
        ]
        assert server.api.choose_arm()["reason"] == "assigned"
        assert {connection.recv(12) for connection in connections} == {b"HTTP/1.1 408"}
    assert server.api.get_totals()["decisions"] == 1


@sqlite_only
def test_full_body_buffer_rejects_only_large_bodies(server, monkeypatch):
    monkeypatch.setattr(body, "MAX_BUFFERED_BYTES", 100_000)
    server.api.create_experiment()
    large_body = b'{"experiment": "e"}' + b" " * 500_000
    with start_choose_request(server, 10**6, b" " * 90_000):
        wait_until(lambda: server.api.post("/choose", content=large_body).status_code == 503)
        assert server.api.choose_arm()["reason"] == "assigned"
