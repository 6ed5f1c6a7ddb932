"""Days, durations, objectives, traffic shares and shipping in the simulator.

The effects are so large that no assertion fails by chance more than about once in 1,000 seeds.
"""

import numpy as np
import pytest

from policies.simulation.results import RunResults
from policies.simulation.rollout.schedule import DailySchedule
from policies.simulation.rollout.timeline import NEVER, Timeline
from policies.simulation.rollout.verdicts import find_missed_winners, find_wrong_winners
from tests.support.policy_helpers import build_design, run_simulation

pytestmark = pytest.mark.usefixtures("coarse_steps")

DAY = 86_400
WEEK = 7 * DAY
WEEKEND_LIFTS = [[], [0.35] * 5 + [-1, -1]]


def simulate_days(stopping, means, days, *, daily_rate=100, metric_configs=None, **scenario):
    options = {"policy": "uniform", "stopping": stopping, "metrics": metric_configs}
    fields = {"runs": 10, "decisions_per_day": daily_rate} | scenario
    return run_simulation(options, means, days * daily_rate, **fields)


def get_shares(report):
    return [share.mean for share in report.shares]


@pytest.mark.parametrize(
    ("stopping", "fields", "pattern"),
    [
        ({"min_duration_seconds": 60}, {}, "decisions_per_day.*min_duration_seconds is 60"),
        ({"max_duration_seconds": 60}, {}, "decisions_per_day.*max_duration_seconds is 60"),
        ({}, {"lifts_by_day": [[], [0.1]]}, "decisions_per_day.*lifts_by_day"),
        ({}, {"traffic_by_day": [0.1, 1]}, "decisions_per_day.*traffic_by_day"),
        ({}, {"lifts_by_day": [[0.1]]}, "lifts_by_day has 1"),
        ({}, {"lifts_by_weekday": [[], [0.1]]}, r"lifts_by_weekday\[1\] has 1"),
        ({}, {"decisions_per_day": 9, "lifts_by_day": [[], [0, 9]]}, "lifts.*not 2"),
        ({}, {"decisions_per_day": 0.01, "lifts_by_weekday": WEEKEND_LIFTS}, "horizon is 100"),
        ({}, {"serve_after_days": 0}, "serve_after_days.*notify"),
    ],
)
def test_invalid_schedule_names_the_field(stopping, fields, pattern):
    with pytest.raises(ValueError, match=pattern):
        run_simulation({"stopping": stopping}, [0.1, 0.2], 100, **fields)


@pytest.mark.parametrize("daily_rate", [0.3, 7, 10.5])
def test_timeline_matches_a_count_of_each_request(daily_rate):
    shares = [0, 0.25, 0, 1, 0.5, 0]
    schedule = DailySchedule(decisions_per_day=daily_rate, traffic_by_day=shares)
    timeline = Timeline(schedule, None)
    request_shares = np.take(shares, schedule.find_day_index(np.arange(80)), mode="clip")
    expected_counts = [0, *request_shares.cumsum().astype(int).tolist()]
    assert [timeline.count_admitted(time) for time in range(81)] == expected_counts
    for count in range(1, expected_counts[-1] + 1):
        assert timeline.find_time(count) == expected_counts.index(count)
    assert timeline.find_time(expected_counts[-1] + 1) == NEVER


def test_regret_is_against_the_long_run_best_arm_on_each_day():
    lifts = {"lifts_by_day": [[], [1, 0]], "lifts_by_weekday": [[], [0] * 5 + [0.5, 0.5]]}
    report = simulate_days(None, [0.2, 0.2], 3, traffic_by_day=[0], start_weekday="friday", **lifts)
    assert get_shares(report) == [1, 0]
    assert report.regret.mean == pytest.approx(100 * (0.2 + 0.1 + 0.1))
    assert (report.reason_rates, report.days.mean) == ({}, 3)


@pytest.mark.parametrize(("minimum", "expected_wrong_rate"), [(None, 1), (WEEK, 0)])
def test_minimum_duration_outlasts_a_novelty_effect(minimum, expected_wrong_rate):
    stopping = {"min_duration_seconds": minimum}
    report = simulate_days(stopping, [0.5, 0.5], 8, daily_rate=300, lifts_by_day=[[], [0.9, -0.6]])
    assert (report.stop_rate, report.wrong_winner_rate) == (1, expected_wrong_rate)
    assert report.days.mean == 7 if minimum else report.days.mean < 1


@pytest.mark.parametrize(("minimum", "is_protected"), [(WEEK - 1, False), (WEEK, True)])
def test_whole_week_rule_holds_a_verdict_on_the_second_friday(minimum, is_protected):
    stopping = {"min_duration_seconds": minimum}
    report = simulate_days(
        stopping, [0.5, 0.5], 13, daily_rate=1_500, runs=40, lifts_by_weekday=WEEKEND_LIFTS
    )
    assert report.wrong_winner_rate < 0.25 if is_protected else report.wrong_winner_rate > 0.6


def test_minimum_holds_eliminations_and_counts_settled_decisions_from_the_first():
    report = simulate_days(
        {"min_duration_seconds": 2 * DAY},
        [0, 1, 0],
        5,
        delays=[100] * 3,
        traffic_by_day=[0, 1],
    )
    assert (report.days.mean, report.samples.mean) == (4, 200)
    assert report.shares[2].mean == pytest.approx(100 / 500, abs=0.03)


def test_guardrail_acts_before_the_minimum():
    report = simulate_days(
        {"min_duration_seconds": WEEK},
        [0.5, 0.5],
        8,
        metric_configs={"errors": {"goal": "minimize", "default": 0, "guardrail": {"margin": 0.1}}},
        metrics={"errors": [0, 1]},
    )
    assert report.reason_rates == {"guardrail": 1}
    assert report.days.mean < 2


@pytest.mark.parametrize(
    ("limits", "means", "expected_reason", "expected_days", "expected_samples"),
    [
        ({"max_duration_seconds": 2 * DAY}, [0.5, 0.5], "max_duration", 2.5, 100),
        ({"max_samples": 50, "min_duration_seconds": 3 * DAY}, [0.5, 0.5], "max_samples", 3, 50),
        ({"max_samples": 90, "min_duration_seconds": 3 * DAY}, [0, 1], "best_arm", 3, 90),
    ],
)
def test_closed_experiment_waits_for_its_outcomes_and_the_minimum(
    limits, means, expected_reason, expected_days, expected_samples
):
    stopping = limits | {"delta": 1e-4}
    report = simulate_days(stopping, means, 4, traffic_by_day=[0.5], delays=[50, 50])
    assert report.reason_rates == {expected_reason: 1}
    assert report.days.mean == pytest.approx(expected_days, abs=0.011)
    assert report.samples.mean == expected_samples
    assert sum(get_shares(report)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("objective", "means", "expected_reason"),
    [("superiority", [0.6, 0.5], "no_difference"), ("non_inferiority", [0.9, 0.1], "inferior")],
)
def test_verdict_without_a_winner_serves_the_control(objective, means, expected_reason):
    stopping = {"objective": objective, "relative_tolerance": 0.4, "delta": 1e-4}
    report = simulate_days(stopping, means, 100)
    assert report.reason_rates == {expected_reason: 1}
    assert (report.stop_rate, report.wrong_winner_rate, report.missed_winner_rate) == (0, 0, 0)
    assert report.shares[0].mean > 0.95


@pytest.mark.parametrize(
    ("objective", "reason", "expected_errors"),
    [
        ("best_arm", "within_tolerance", [1, 0, 0, 0, 0]),
        ("superiority", "superiority", [1, 1, 1, 0, 0]),
        ("superiority", "no_difference", [0, 0, 0, 0, 1]),
        ("non_inferiority", "non_inferior", [1, 1, 0, 0, 0]),
        ("non_inferiority", "inferior", [0, 1, 1, 1, 1]),
    ],
)
@pytest.mark.parametrize(("goal", "sign"), [("maximize", 1), ("minimize", -1)])
def test_verdicts_are_judged_by_the_objective(objective, reason, expected_errors, goal, sign):
    stopping = {"objective": objective, "relative_tolerance": 0.1}
    design = build_design(2, reward={"goal": goal, "default": 0}, stopping=stopping)
    means = np.array([[0.3, 0.3 * (1 + sign * lift)] for lift in (-0.2, -0.1, 0, 0.05, 0.1)])
    winner = np.full(5, -1 if reason in ("no_difference", "inferior") else 1)
    results = RunResults(means, None, None, None, winner, np.full(5, reason), None)
    arguments = design, results, np.ones(2, dtype=bool)
    is_wrong = find_wrong_winners(*arguments) | find_missed_winners(*arguments)
    assert is_wrong.tolist() == expected_errors


@pytest.mark.parametrize(
    ("action", "fields", "expected_winner_days"),
    [("ship", {}, 8), ("notify", {}, 0), ("notify", {"serve_after_days": 3}, 5)],
)
def test_requests_get_the_control_until_the_winner_is_served(action, fields, expected_winner_days):
    stopping = {"action": action, "min_duration_seconds": 2 * DAY}
    report = simulate_days(stopping, [0, 1], 10, traffic_by_day=[0.2, 0.6], **fields)
    assert report.samples.mean == pytest.approx(80, abs=3)
    assert report.shares[1].mean == pytest.approx((expected_winner_days + 0.4) / 10, abs=0.012)


@pytest.mark.parametrize("delays", [None, [20, 20]])
def test_holdback_measures_the_lasting_lift_and_contradicts_the_winner(delays):
    report = simulate_days(
        {"holdback": 0.5}, [0.4, 0.4], 40, lifts_by_day=[[], [1.5, 1.5, -0.75]], delays=delays
    )
    holdback = report.holdback
    assert (holdback.start_rate, holdback.contradiction_rate) == (1, 1)
    assert holdback.lifts.true.mean == pytest.approx(-0.3)
    assert holdback.lifts.at_stop.mean > 0.4
    assert holdback.lifts.in_holdback.mean == pytest.approx(-0.3, abs=0.06)
    assert get_shares(report) == pytest.approx([0.25, 0.75], abs=0.02)


def test_holdback_does_not_start_if_the_control_wins():
    holdback = simulate_days({"holdback": 0.5}, [1, 0], 2).holdback
    assert (holdback.start_rate, holdback.decisions, holdback.lifts) == (0, None, None)


def test_adaptive_shares_do_not_discount_the_weekend_of_the_first_week():
    options = {"policy": "track_and_stop", "stopping": {"min_duration_seconds": WEEK}}
    fields = {"lifts_by_weekday": [[], [0.08] * 5 + [-0.3] * 2, []], "start_weekday": "saturday"}
    report = run_simulation(
        options, [0.1, 0.1, 0.095], 7 * 10**7, runs=3, decisions_per_day=10**7, **fields
    )
    assert (report.stop_rate, report.wrong_winner_rate) == (1, 0)
