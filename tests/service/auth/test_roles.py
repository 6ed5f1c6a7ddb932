"""The routes that each role may call."""

import httpx
import pytest

from tests.support.client import ADMIN_KEY, ApiClient, assert_problem, list_routes

PUBLIC_ROUTES = {"GET /healthz", "GET /readyz"}
SERVING_ROUTES = {f"POST /{path}" for path in ("choose", "reward", "choose/batch", "reward/batch")}
SERVING_ROUTES |= {"POST /events", "POST /events/batch", "POST /aliases", "GET /assignments"}
BULK_FLAG_ROUTES = {"POST /ofrep/v1/evaluate/flags"}
SINGLE_FLAG_ROUTES = {"POST /ofrep/v1/evaluate/flags/{key}"}
ASSIGNMENT_ROUTES = {"GET /experiments/{key}/assignment"}
READ_ROUTES = {"GET /experiments", "GET /assignments", "GET /metrics", "POST /simulations"} | {
    f"GET /experiments/{{key}}{suffix}"
    for suffix in ("", "/history", "/audit", "/export", "/verification")
}
KEY_ROUTES = {"GET /keys", "POST /keys", "DELETE /keys/{id}"}
KIT_ROUTES = {"GET /experiments/{key}/kits/{code}"}
BUNDLE_ROUTES = {"GET /experiments/{key}/bundle"}
UNBLINDED_ROUTES = {
    f"GET /experiments{suffix}" for suffix in ("", "/{key}", "/{key}/audit", "/{key}/export")
}


@pytest.fixture(scope="module")
def all_routes(shared_api):
    return list_routes(shared_api)


def create_client(api, role, name=None, **key_fields):
    """Return a client that authenticates with a new key of `role`."""
    api_key = api.request_json("POST", "/keys", {"name": name or role, "role": role} | key_fields)
    return ApiClient(api.base_url, api_key["key"])


def find_authorized_routes(client, routes, key="absent"):
    """Return the `routes` that respond with neither 401 nor 403 for the experiment `key`.

    The requests have no body and `key` defaults to an unknown experiment, so no state changes.
    """

    def is_authorized(route):
        method, path = route.format(key=key, id="absent", code="absent").split()
        return client.request(method, path).status_code not in (401, 403)

    return set(filter(is_authorized, routes))


@pytest.mark.parametrize(
    ("role", "expected_routes"),
    [
        ("serve", SERVING_ROUTES | ASSIGNMENT_ROUTES | BULK_FLAG_ROUTES | SINGLE_FLAG_ROUTES),
        ("read", READ_ROUTES | ASSIGNMENT_ROUTES),
    ],
)
def test_role_is_authorized_only_for_its_routes(shared_api, all_routes, role, expected_routes):
    client = create_client(shared_api, role, f"a {role}")
    assert find_authorized_routes(client, all_routes) == expected_routes | PUBLIC_ROUTES


def test_admin_is_authorized_for_all_routes_except_kits_and_bundles(shared_api, all_routes):
    client = create_client(shared_api, "admin", "an admin")
    assert find_authorized_routes(client, all_routes) == all_routes - KIT_ROUTES - BUNDLE_ROUTES


def test_trial_roles_are_authorized_only_for_their_trial(shared_api, all_routes):
    trial = shared_api.create_experiment("trial", seed=None, trial={"max_participants": 10})
    custodian = ApiClient(shared_api.base_url, trial["custodian_key"])
    dispenser = create_client(custodian, "dispenser")
    dispenser_routes = PUBLIC_ROUTES | KIT_ROUTES | ASSIGNMENT_ROUTES

    assert find_authorized_routes(dispenser, all_routes, "trial") == dispenser_routes
    assert find_authorized_routes(custodian, all_routes, "trial") == (
        dispenser_routes | UNBLINDED_ROUTES | KEY_ROUTES | BUNDLE_ROUTES
    )
    assert find_authorized_routes(custodian, all_routes) == (
        PUBLIC_ROUTES | KEY_ROUTES | {"GET /experiments"}
    )


def test_invalid_key_is_authorized_only_for_public_routes(shared_api, all_routes):
    client = ApiClient(shared_api.base_url, "wrong")
    assert find_authorized_routes(client, all_routes) == PUBLIC_ROUTES


def test_scoped_admin_cannot_access_other_experiments(shared_api, all_routes):
    scoped = create_client(shared_api, "admin", "scoped", experiments=["own"])
    # The handlers of these routes check the scope, because the path names no experiment.
    handler_checked_routes = {"GET /experiments", "POST /experiments", "POST /simulations"}
    handler_checked_routes |= {"POST /apply"}
    assert find_authorized_routes(scoped, all_routes) == (
        PUBLIC_ROUTES | SERVING_ROUTES | BULK_FLAG_ROUTES | handler_checked_routes
    )

    shared_api.create_experiment("other")
    scoped.create_experiment("own")
    choices = shared_api.choose_arm(key="other"), scoped.choose_arm(key="own")
    experiments = scoped.request_json("GET", "/experiments")["experiments"]
    assert [experiment["key"] for experiment in experiments] == ["own"]
    assert_problem(scoped.post("/experiments", json={"key": "new", "arms": ["a", "b"]}), 403)
    assert_problem(scoped.post("/experiments/own/clone", json={"key": "new"}), 403)
    assert_problem(scoped.post("/choose", json={"experiment": "other"}), 403)

    rewards = [{"decision_id": choice["decision_id"], "value": 1} for choice in choices]
    assert_problem(scoped.post("/reward", json=rewards[0]), 403)
    batch = scoped.request_json("POST", "/reward/batch", {"requests": rewards})
    other_result, own_result = batch["results"]
    assert (other_result["error"]["status"], own_result["outcome"]) == (403, "recorded")
    assert shared_api.get_totals("other")["rewards"] == 0


def test_all_routes_except_health_checks_require_a_key(shared_api, all_routes):
    invalid_headers = ({"X-API-Key": "no"}, {"Authorization": b"Bearer \xff"})
    valid_headers = ({"X-API-Key": ADMIN_KEY}, {"Authorization": f"bearer {ADMIN_KEY}"})
    flag_routes = BULK_FLAG_ROUTES | SINGLE_FLAG_ROUTES
    with httpx.Client(base_url=shared_api.base_url, trust_env=False) as anonymous:
        assert anonymous.get("/openapi.json").status_code == 200
        for method, path in map(str.split, flag_routes):  # OFREP defines its own error format.
            response = anonymous.request(method, path, content=b"{")
            assert (response.status_code, response.json()["errorCode"]) == (401, "GENERAL")
        for method, path in map(str.split, all_routes - flag_routes - PUBLIC_ROUTES):
            response = anonymous.request(method, path, content=b"{")
            assert_problem(response, 401, "missing_key")
            assert response.headers["www-authenticate"] == "Bearer"
            for headers in invalid_headers:
                assert_problem(anonymous.request(method, path, headers=headers), 401, "invalid_key")
        for headers in valid_headers:
            assert anonymous.get("/experiments", headers=headers).status_code == 200
        for path in ("/healthz", "/readyz"):
            assert anonymous.get(path).json() == {"status": "ok"}
