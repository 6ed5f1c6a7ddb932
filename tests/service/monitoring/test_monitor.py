"""The history that the monitor records."""

import numpy as np

from service.monitoring import monitor
from service.schemas.records import Point
from tests.support.client import make_bernoulli_sampler
from tests.support.guardrails import run_guardrail_breach
from tests.support.markers import sqlite_only


def test_history_covers_experiment_with_bounded_point_count(server, rng, monkeypatch):
    monkeypatch.setattr(monitor, "MAX_HISTORY_POINTS", 10)
    api = server.api
    api.create_experiment(policy="uniform")
    for _ in range(25):
        api.send_rewards(api.choose_arms(20), make_bernoulli_sampler(rng, a=0.45, b=0.5))
        server.run_monitor()
    points = api.request_json("GET", "/experiments/e/history")["points"]
    decision_counts = [point["decisions"] for point in points]
    assert len(points) == 11
    assert decision_counts == sorted(decision_counts)
    assert decision_counts[0] <= 20
    assert decision_counts[-1] == 500
    assert max(np.diff(decision_counts)) <= 100
    assert points[-1]["arms"][1]["lift"] == api.get_status()["arms"][1]["lift"]


@sqlite_only
def test_history_has_metrics_and_is_bounded_by_arms_times_metrics(server, monkeypatch):
    monkeypatch.setattr(monitor, "MAX_HISTORY_ESTIMATES", 30)
    api = server.api
    run_guardrail_breach(api)
    for _ in range(7):
        api.choose_arm()
        server.run_monitor()
    points = api.request_json("GET", "/experiments/e/history")["points"]
    assert len(points) == 30 // (3 * 2) + 1
    stored_arm, current_arm = points[-2]["arms"][1], api.get_status()["arms"][1]
    for field in ("lift", "interim_lift", "metrics"):
        assert stored_arm[field] == current_arm[field]
    assert stored_arm["lift"]["relative"]


def test_point_without_metrics_or_relative_lift_is_parsed():
    point = Point.model_validate_json(
        """{"at": "2027-01-01T10:00:00Z", "decisions": 9, "settled": 9, "arms": [{"name": "b",
        "decisions": 4, "allocation": 0.5, "mean": 0.5, "probability_best": 0.5,
        "lift": {"estimate": 0, "low": -0.4, "high": 0.4}, "evidence_against": null}]}"""
    )
    (arm,) = point.arms
    assert (arm.lift.relative, arm.interim_lift, arm.metrics) == (None, None, {})
