"""Session cookies and their protection against cross-site requests."""

import httpx
import pytest

from tests.support.client import ADMIN_KEY, assert_problem


@pytest.fixture
def client(shared_api):
    """An HTTP client that stores cookies and sends no API key."""
    with httpx.Client(base_url=shared_api.base_url, trust_env=False) as client:
        yield client


def sign_in(client):
    return client.post("/sign-in", headers={"X-API-Key": ADMIN_KEY})


def test_sign_in_with_invalid_key_returns_401(client):
    assert_problem(client.post("/sign-in", headers={"Authorization": "Bearer wrong"}), 401)


def test_session_has_strict_cookie_and_content_security_policy(client):
    cookie = sign_in(client).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=strict" in cookie
    assert ADMIN_KEY not in cookie
    assert "default-src 'none'" in client.get("/").headers["content-security-policy"]


def test_cookie_without_csrf_header_cannot_change_state(client, shared_api):
    shared_api.create_experiment()
    sign_in(client)
    assert_problem(client.post("/experiments/e/pause"), 403)
    assert_problem(client.post("/choose", json={"experiment": "e"}), 401)
    assert_problem(client.post("/sign-in/links"), 401)
    assert client.post("/experiments/e/pause", headers={"X-Requested-With": "armwise"}).is_success


def test_modified_token_or_link_token_is_not_a_valid_session(client, shared_api):
    sign_in(client)
    key_alias, expires_at, signature = client.cookies["armwise_session"].split(".")
    extended_token = f"{key_alias}.{int(expires_at) + 1}.{signature}"
    link_token = shared_api.request_json("POST", "/sign-in/links")["path"].partition("#")[2]
    for token in (extended_token, link_token, "x"):
        response = client.get("/experiments", headers={"Cookie": f"armwise_session={token}"})
        assert_problem(response, 401)
