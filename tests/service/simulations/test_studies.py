"""POST /simulations."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.client import assert_problem

EXPERIMENT = {"arms": ["a", "b", "c"], "policy": "track_and_stop"}
STUDY = {"experiment": EXPERIMENT, "means": [0.5, 0.25, 0.2], "horizon": 20_000, "runs": 400}
METRICS = {
    "experiment": EXPERIMENT | {"metrics": {"time": "gaussian", "views": "poisson"}},
    "metrics": {"time": [1, 1, 1], "views": [1, 1, 1]},
}


def run_study(api, study):
    # The worker process has a low priority, so on a busy machine it needs a long timeout.
    return api.request_json("POST", "/simulations", study, timeout=120)


def test_schema_example_returns_a_report_and_stores_nothing(shared_api):
    schemas = shared_api.request_json("GET", "/openapi.json")["components"]["schemas"]
    initial_experiments = shared_api.request_json("GET", "/experiments")
    report = run_study(shared_api, schemas["Study"]["examples"][0])
    assert report["stop_rate"] == 1
    assert report["samples"]["mean"] > report["theory"]["samples_lower_bound"]
    assert shared_api.request_json("GET", "/experiments") == initial_experiments


@pytest.mark.parametrize(
    ("overrides", "code", "expected_terms"),
    [
        ({"means": [0.5, 0.2]}, "invalid_request", ["means", "2", "3"]),
        ({"means": [0.5, 0.2, 2]}, "invalid_request", ["mean", "0", "1", "2"]),
        ({"means": None}, "invalid_request", ["draw_means"]),
        ({"experiment": 5}, "invalid_request", ["experiment", "object"]),
        (
            {"experiment": EXPERIMENT | {"stopping": {"max_duration_seconds": 60}}},
            "invalid_request",
            ["decisions_per_day", "max_duration_seconds"],
        ),
        (
            {
                "experiment": {"arms": list("abc"), "trial": {"max_participants": 60}},
                "decisions_per_day": 5,
            },
            "invalid_request",
            ["decisions_per_day", "trial"],
        ),
        ({"runs": 1_000_000}, "simulation_too_large", ["runs", "armwise simulate"]),
        ({"metrics": {"time": [1, 1, 1]}}, "invalid_request", ["metrics.time"]),
        (METRICS | {"runs": 30_000}, "simulation_too_large", ["metrics", "270,000"]),
        (METRICS | {"horizon": 2_000_000}, "simulation_too_large", ["metrics", "1,600,000,000"]),
    ],
)
def test_invalid_study_returns_422_naming_the_field(shared_api, overrides, code, expected_terms):
    detail = assert_problem(shared_api.post("/simulations", json=STUDY | overrides), 422, code)
    assert all(term in detail for term in expected_terms), detail


def test_client_disconnect_cancels_running_and_queued_studies(shared_api):
    long_study = STUDY | {"means": [0.5] * 3, "horizon": 10**9, "runs": 60_000}

    def post_with_timeout(_index):
        try:
            return shared_api.post("/simulations", json=long_study, timeout=2).status_code
        except httpx.TimeoutException:
            return None

    # One study runs and four are queued, so two of the seven are rejected.
    with ThreadPoolExecutor(7) as pool:
        assert list(pool.map(post_with_timeout, range(7))).count(503) == 2
    assert run_study(shared_api, STUDY)["stop_rate"] == 1
