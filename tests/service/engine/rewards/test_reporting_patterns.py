"""Backend reporting patterns that would bias a naive verdict toward the worse arm.

Each seeded run fails by chance for under 5% of seeds.
"""

import pytest

from tests.support.backend import (
    DAY,
    HOUR,
    make_batch_job_model,
    make_latency_model,
    make_lossy_model,
    make_order_model,
    make_session_model,
    run_backend,
)
from tests.support.client import (
    assert_state_matches_log,
)
from tests.support.markers import sqlite_only

REVENUE = {"type": "bounded", "low": 0, "high": 300}
ORDERS = {"a": [(0.2, 100)], "b": [(0.1, 100), (0.1, 350)]}
CONVERSION_DELAYS = {"a": (0, 0), "b": (4 * HOUR, 20 * HOUR)}


def run_and_verify_backend(server, model, rng, **options):
    """Call `run_backend` with default sizes, then compare the stored state with the log."""
    defaults = {"visitors_per_step": 100, "step_seconds": 2 * HOUR, "max_steps": 200}
    summary = run_backend(server, "e", model, rng, **defaults | options)
    assert_state_matches_log(server.url)
    return summary


@sqlite_only
@pytest.mark.parametrize(("job_period", "tolerance"), [(DAY, 0), (DAY, 0.03), (4 * DAY, 0.03)])
@pytest.mark.usefixtures("coarse_steps")
def test_batch_job_reporting_selects_arm_with_higher_and_later_conversions(
    server, rng, job_period, tolerance
):
    reward, stopping = {"window_seconds": DAY}, {"tolerance": tolerance}
    server.api.create_experiment(policy="track_and_stop", reward=reward, stopping=stopping)
    rates = {"a": 0.1, "b": 0.2}
    model = make_batch_job_model(lambda arm, _now: rates[arm], CONVERSION_DELAYS, job_period)
    summary = run_and_verify_backend(server, model, rng, sort_by_arm=True)
    assert (summary.first_winner, summary.winner) == ("b", "b")
    assert summary.status["totals"]["late"] == 0


@sqlite_only
@pytest.mark.usefixtures("coarse_steps")
def test_verdict_waits_for_batch_job_that_skips_weekends(server, rng):
    server.api.create_experiment(policy="track_and_stop")
    rates = {"a": 0.1, "b": 0.16}
    model = make_batch_job_model(
        lambda arm, _now: rates[arm], CONVERSION_DELAYS, skipped_days=(2, 3)
    )
    summary = run_and_verify_backend(
        server, model, rng, visitors_per_step=200, step_seconds=4 * HOUR
    )
    assert summary.first_winner == "b"


@sqlite_only
def test_grace_decreases_when_delayed_reports_become_rare(server):
    api = server.api
    api.create_experiment(policy="uniform", stopping=None)
    choices, occurred_at = api.choose_arms(3), server.format_time()
    server.advance_clock(10 * DAY)
    for choice in choices:
        api.send_reward(choice, 1, occurred_at=occurred_at)
    assert "long_grace" in api.get_warnings()
    api.send_rewards(api.choose_arms(1_400)[::2], 1)
    server.advance_clock(2 * DAY)
    assert (api.get_totals()["pending"], api.get_warnings()) == (0, {})


@sqlite_only
def test_no_verdict_before_reporting_starts_or_after_it_stops(server):
    api = server.api
    api.create_experiment(
        policy="uniform", reward={"window_seconds": 10}, stopping={"tolerance": 0.03}
    )
    choices, occurred_at = api.choose_arms(1_000), server.format_time()
    server.advance_clock(20)
    assert (api.get_totals()["settled"], api.get_status()["result"]) == (1_000, None)
    api.send_rewards(choices[:100:4], 1, occurred_at=occurred_at)
    api.choose_arms(3_000)
    server.advance_clock(100)
    assert (api.get_totals()["settled"], api.get_status()["result"]) == (4_000, None)
    assert "reporting_stopped" in api.get_warnings()


@sqlite_only
def test_orders_above_upper_bound_are_clipped_by_default(server, rng):
    server.api.create_experiment(policy="track_and_stop", reward=REVENUE)
    assert run_and_verify_backend(server, make_order_model(ORDERS), rng).winner == "b"
    assert "clipped_rewards" in server.api.get_warnings()


@sqlite_only
@pytest.mark.usefixtures("coarse_steps")
def test_rejected_orders_block_verdict_that_they_could_overturn(server, rng):
    api, model = server.api, make_order_model(ORDERS)
    api.create_experiment(policy="uniform", reward=REVENUE | {"clip": False})
    summary = run_and_verify_backend(
        server, model, rng, visitors_per_step=200, step_seconds=DAY, max_steps=20
    )
    assert (summary.first_winner, summary.status["arms"][1]["state"]) == (None, "active")
    assert "'b'" in api.get_warnings()["refused_rewards"]

    clipped_requests = [
        {"decision_id": row["decision_id"], "value": 300, "occurred_at": row["decided_at"]}
        for row in api.export_rows()
        if row["reported"] is None
    ]
    api.post_batch("/reward/batch", clipped_requests)
    server.advance_clock(40 * DAY)
    assert api.get_status()["result"]["winner"] == "b"
    assert "refused_rewards" not in api.get_warnings()
    assert_state_matches_log(server.url)


@sqlite_only
@pytest.mark.parametrize(("visitors_per_step", "first_winner"), [(10, "b"), (300, "a")])
def test_purchases_after_reported_zero_give_correct_winner(
    server, rng, visitors_per_step, first_winner
):
    """With high traffic, a result precedes the first delayed purchase and is then withdrawn."""
    server.api.create_experiment(policy="track_and_stop", reward={"window_seconds": 4 * HOUR})
    model = make_session_model({"a": (0.2, 0), "b": (0, 0.45)}, delay=2 * HOUR)
    summary = run_and_verify_backend(
        server, model, rng, visitors_per_step=visitors_per_step, step_seconds=HOUR
    )
    assert (summary.first_winner, summary.winner) == (first_winner, "b")
    assert server.api.count_audit_entries("result_withdrawn") == (first_winner == "a")


@sqlite_only
@pytest.mark.usefixtures("coarse_steps")
def test_latency_verdict_waits_for_slow_requests(server, rng):
    server.api.create_experiment(policy="uniform", reward={"type": "gaussian", "goal": "minimize"})
    model = make_latency_model({"a": (200, 0, 0), "b": (175, 0.02, 5_000)})
    summary = run_and_verify_backend(
        server, model, rng, visitors_per_step=300, step_seconds=1, max_steps=60
    )
    assert summary.first_winner == "a"


@sqlite_only
@pytest.mark.usefixtures("coarse_steps")
def test_reports_lost_during_rate_spike_do_not_favour_other_arm(server, rng):
    server.api.create_experiment(policy="uniform", reward={"default": None, "window_seconds": 10})
    model = make_lossy_model({"a": 0.21, "b": 0.2}, "a", 0.9, factor=4, start=200, end=240)
    summary = run_and_verify_backend(
        server, model, rng, visitors_per_step=110, step_seconds=10, max_steps=40
    )
    lift = summary.status["arms"][1]["lift"]
    assert summary.first_winner is None
    assert lift["low"] < -0.01 < lift["high"]
