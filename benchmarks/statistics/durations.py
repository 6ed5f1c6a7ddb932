"""Minimum durations, ramps and holdbacks, when the means vary by day.

    python -m benchmarks.statistics.durations [track_and_stop] [thompson] [cost] [ramp] [holdback]

Each argument selects a table, and the default is all of them. The control converts 10% of the time.
"""

import sys
from collections.abc import Callable
from functools import partial
from itertools import product
from statistics import mean
from typing import Any

from benchmarks.common.instances import Fields, run_study
from benchmarks.common.tables import format_mean, print_header, print_row
from policies.experiment.durations import WEEK_SECONDS
from policies.simulation.simulate import Simulation
from policies.simulation.spread import Spread

BASE_RATE = 0.1
WORLDS = {
    "novelty": ("lifts_by_day", [0.15] + [-0.05] * 6),
    "weekend": ("lifts_by_weekday", [0.08] * 5 + [-0.3] * 2),
}
"""The scenario field and the first week's lifts of the second arm."""
THIRD_ARM_LIFT = -0.05
"""Constant. A copy of another arm would tie with it, and so prevent most verdicts."""
MINIMUMS = {"none": None, "plain": WEEK_SECONDS - 1, "whole weeks": WEEK_SECONDS}
"""A minimum of one second under a week has no whole-week rule."""
Z_SCORES = (1, 2, 4, 12)
"""The traffic levels: the first week's difference in standard errors, under an even split."""
RUN_COUNTS = {"track_and_stop": 400, "thompson": 200}
START_WEEKDAYS = {
    "track_and_stop": ("monday", "tuesday", "thursday", "saturday", "sunday"),
    "thompson": ("monday", "saturday"),
}
COST_CASES = ((2, 8_000), (2, 2_500), (2, 1_200), (2, 400), (3, 8_000), (3, 2_500))
"""The number of arms, and the decisions a day for each arm."""
WRONG_WINNER_DAY_COUNT = 21
"""After day 19, no sum over the days so far favours a challenger, in either world."""


def simulate_days(
    policy: str, stopping: Fields, daily_rate: int, day_count: int, **scenario: Any
) -> Simulation:
    """Simulate `policy` with `stopping` in `scenario`, for `day_count` days at `daily_rate`."""
    fields = {"decisions_per_day": daily_rate, "horizon": daily_rate * day_count, "seed": 1}
    experiment = {"policy": policy, "stopping": stopping}
    return run_study(experiment, **{"runs": RUN_COUNTS[policy]} | fields | scenario)


def compute_daily_rate(lifts: list[float], arm_count: int, z_score: float) -> int:
    """Return the rate at which a week of `lifts` on `arm_count` arms is `z_score` errors."""
    size_per_arm = 2 * BASE_RATE * (1 - BASE_RATE) * (z_score / (BASE_RATE * mean(lifts))) ** 2
    return round(arm_count * size_per_arm / len(lifts))


def print_wrong_winners(policy: str) -> None:
    """Print the share of the runs of `policy` that a worse arm wins, by traffic level."""
    print_header(f"`{policy}`: world, start, minimum", "Arms", *(f"z = {z}" for z in Z_SCORES))
    cases = [
        *(("novelty", "monday", minimum) for minimum in ("none", "whole weeks")),
        *(("weekend", "monday", minimum) for minimum in ("none", "plain")),
        *(("weekend", weekday, "whole weeks") for weekday in START_WEEKDAYS[policy]),
    ]
    for (world, weekday, minimum), arm_count in product(cases, (2, 3)):
        field_name, lifts = WORLDS[world]
        reports = (
            simulate_days(
                policy,
                {"min_duration_seconds": MINIMUMS[minimum]},
                compute_daily_rate(lifts, arm_count, z_score),
                WRONG_WINNER_DAY_COUNT,
                means=[BASE_RATE, BASE_RATE, BASE_RATE * (1 + THIRD_ARM_LIFT)][:arm_count],
                start_weekday=weekday,
                **{field_name: [[], lifts, []][:arm_count]},
            )
            for z_score in Z_SCORES
        )
        rates = (f"{report.wrong_winner_rate:.1%}" for report in reports)
        print_row(f"{world}, {weekday.title()}, {minimum}", arm_count, *rates)


def print_costs() -> None:
    """Print the mean days to the stop under each minimum, for a constant lift of 10%."""
    print_header("`track_and_stop`: arms", "Decisions a day", *MINIMUMS)
    for arm_count, rate_per_arm in COST_CASES:
        means, daily_rate = [BASE_RATE] * (arm_count - 1) + [0.11], arm_count * rate_per_arm
        stoppings = ({"min_duration_seconds": seconds} for seconds in MINIMUMS.values())
        reports = (
            simulate_days("track_and_stop", stopping, daily_rate, 364, means=means, runs=1_000)
            for stopping in stoppings
        )
        cells = (format_mean(report.days) for report in reports if report.days)
        print_row(arm_count, f"{daily_rate:,}", *cells)


def print_ramps() -> None:
    """Print the share of runs in which an arm that equals the control is declared superior."""
    ramp = {"traffic_by_day": [0.01] * 2 + [0.05] * 2 + [0.25] * 3 + [1]}
    # The first users convert three times as often as the last, and weekends are weak.
    daily_lifts, weekday_lifts = [2, 2, 1, 1, 0.5, 0.5, 0.5, 0], [0] * 5 + [-0.4] * 2
    print_header("False winners", "Arms", "No ramp", "Ramp", "Ramp and a moving base rate")
    for (policy, run_count), arm_count in product(
        (("track_and_stop", 2_000), ("thompson", 400)), (2, 3)
    ):
        base_rates = {
            "lifts_by_day": [daily_lifts] * arm_count,
            "lifts_by_weekday": [weekday_lifts] * arm_count,
        }
        scenario = {"means": [BASE_RATE] * arm_count, "runs": run_count}
        reports = (
            simulate_days(policy, {"objective": "superiority"}, 10_000, 28, **scenario | fields)
            for fields in ({}, ramp, ramp | base_rates)
        )
        cells = (
            f"{report.wrong_winner_rate:.1%} ± {report.wrong_winner_rate_standard_error:.1%}"
            for report in reports
        )
        print_row(f"`{policy}`", arm_count, *cells)


def print_holdbacks() -> None:
    """Print the lift at the stop and in a 10% holdback, relative to the control's mean."""

    def format_lift(lift: Spread) -> str:
        return f"{lift.mean / BASE_RATE:+.1%} ± {lift.standard_error / BASE_RATE:.1%}"

    print_header("True lift", "Runs that ship", "At the stop", "In the holdback", "Contradicted")
    stopping = {"holdback": 0.1, "max_duration_seconds": 4 * WEEK_SECONDS}
    for name, lifts in (
        ("+3%", [0.03]),
        ("+5%", [0.05]),
        ("+10%", [0.1]),
        ("+15% on day one, then −5%", WORLDS["novelty"][1]),
    ):
        scenario = {"means": [BASE_RATE] * 2, "lifts_by_day": [[], lifts], "runs": 2_000}
        holdback = simulate_days("track_and_stop", stopping, 10_000, 182, **scenario).holdback
        assert holdback is not None
        assert holdback.lifts is not None
        estimates = map(format_lift, (holdback.lifts.at_stop, holdback.lifts.in_holdback))
        print_row(
            name, f"{holdback.start_rate:.0%}", *estimates, f"{holdback.contradiction_rate:.1%}"
        )


TABLES: dict[str, Callable[[], None]] = {
    **{policy: partial(print_wrong_winners, policy) for policy in RUN_COUNTS},
    "cost": print_costs,
    "ramp": print_ramps,
    "holdback": print_holdbacks,
}

if __name__ == "__main__":
    for table_name in sys.argv[1:] or TABLES:
        TABLES[table_name]()
