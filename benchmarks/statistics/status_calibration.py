"""The calibration of the forecasts, ties and means in a status.

    python -m benchmarks.statistics.status_calibration

Instances marked * were not used to set any constant.
"""

import numpy as np

from benchmarks.common.instances import (
    CLOSE_MEANS,
    DIRECT_TRACKING,
    FIVE_ARM_MEANS,
    FOUR_ARM_MEANS,
    Fields,
)
from benchmarks.common.tables import print_header, print_row
from tests.support.snapshots import RecordedRuns

RUN_COUNT = 100
SEED = 1
TRACK_AND_STOP = {"policy": "track_and_stop"}
UNIFORM = {"policy": "uniform"}
CHERNOFF = {"policy": DIRECT_TRACKING}
REVENUE = {"reward": {"type": "bounded", "low": 0, "high": 500, "clip": True}}
RATING = {"reward": {"type": "bounded", "low": 1, "high": 5}}
GAUSSIAN = {"reward": "gaussian"}
STAGES = {"Early": (0.02, 0.2), "Middle": (0.2, 0.6), "Late": (0.6, np.inf)}
"""Ranges of the outcomes at a look, as multiples of the instance's median length."""

Instance = tuple[str, Fields, list[float], Fields]
"""A name, the experiment's options, the true means, and the scenario's other fields."""


def configure_thompson(arm_count: int) -> Fields:
    """Return the options of Thompson sampling with a stopping rule and a minimum share."""
    return {"policy": {"type": "thompson", "min_share": 0.25 / arm_count}, "stopping": {}}


def configure_tolerance(tolerance: float) -> Fields:
    """Return the options of `track_and_stop` with this `tolerance`."""
    return TRACK_AND_STOP | {"stopping": {"tolerance": tolerance}}


def build_objective_instance(objective: str, means: list[float]) -> Instance:
    """Return `track_and_stop` on these `means`, with `objective` and a 10% relative tolerance."""
    stopping = {"objective": objective, "relative_tolerance": 0.1}
    return f"* `{objective}`, 10%", TRACK_AND_STOP | {"stopping": stopping}, means, {}


FORECAST_INSTANCES: list[Instance] = [
    ("`track_and_stop`", TRACK_AND_STOP, [0.10, 0.11], {}),
    ("`track_and_stop`", TRACK_AND_STOP, FIVE_ARM_MEANS, {}),
    ("`uniform`", UNIFORM, FOUR_ARM_MEANS, {}),
    ("`thompson`", configure_thompson(2), [0.05, 0.06], {}),
    ("tolerance 0.01", configure_tolerance(0.01), [0.1, 0.1], {}),
    ("tolerance 0.02", configure_tolerance(0.02), [0.3, 0.3, 0.29], {}),
    ("`chernoff`", CHERNOFF, [0.2, 0.25], {}),
    (
        "`bounded` revenue",
        TRACK_AND_STOP | REVENUE,
        [2, 2.6],
        {"skew": [1.0, 1.0], "nonzero": 0.05},
    ),
    ("* `track_and_stop`", TRACK_AND_STOP, [0.03, 0.036, 0.025], {}),
    ("* `uniform`", UNIFORM, [0.2, 0.22, 0.18, 0.25, 0.21, 0.2], {}),
    ("* `thompson`", configure_thompson(3), [0.2, 0.24, 0.21], {}),
    ("* tolerance 0.01", configure_tolerance(0.01), [0.2, 0.215], {}),
    ("* `chernoff`", CHERNOFF, [0.3, 0.4, 0.25], {}),
    ("* `bounded` rating", UNIFORM | RATING, [3.9, 3.95, 3.8], {"sigma": 0.8}),
    ("* `gaussian`", TRACK_AND_STOP | GAUSSIAN, [10, 10.3, 9.8], {"sigma": 5}),
    build_objective_instance("superiority", [0.2, 0.2]),
    build_objective_instance("superiority", [0.2, 0.22]),
    build_objective_instance("superiority", [0.2, 0.2, 0.2, 0.2]),
    build_objective_instance("superiority", [0.2, 0.2, 0.19, 0.225]),
    build_objective_instance("non_inferiority", [0.2, 0.2]),
    build_objective_instance("non_inferiority", [0.2, 0.16, 0.15]),
    build_objective_instance("best_arm", [0.1, 0.13, 0.13, 0.12]),
]
TIE_INSTANCES: list[Instance] = [
    ("* `track_and_stop`", TRACK_AND_STOP, [0.10, 0.11], {}),
    ("* `track_and_stop`", TRACK_AND_STOP, [0.03, 0.033], {}),
    ("* `uniform`", UNIFORM, [0.10, 0.10, 0.11], {}),
    ("* `thompson`", configure_thompson(2), [0.05, 0.055], {}),
    ("* `track_and_stop`", TRACK_AND_STOP, [0.5, 0.5], {"horizon": 200_000}),
    ("* `track_and_stop`", TRACK_AND_STOP, [0.1, 0.1], {"horizon": 500_000}),
]
FADE_INSTANCES: list[Instance] = [
    (f"* `{name}`", options, means, {"drift": {"type": "fade"}, "horizon": 600_000})
    for name, options in (("track_and_stop", TRACK_AND_STOP), ("thompson", configure_thompson(4)))
    for means in (CLOSE_MEANS, [0.10, 0.11, 0.10, 0.09], CLOSE_MEANS[::-1])
]


def record_runs(instance: Instance, **schedule: float) -> tuple[str, RecordedRuns]:
    """Simulate `instance` with the look `schedule`, and return its row label and its runs."""
    name, options, means, fields = instance
    runs = RecordedRuns(options, RUN_COUNT, means=means, seed=SEED, **schedule, **fields)
    return f"{name}: {' '.join(f'{mean:g}' for mean in means)}", runs


def print_coverage() -> None:
    """Print how often the `samples_left` interval contains the true count, at each stage."""
    print_header(
        "`samples_left` covers the truth", "Median length", *STAGES, "High / low", "Not null"
    )
    for instance in FORECAST_INSTANCES:
        name, runs = record_runs(instance, look_ratio=1.6)
        median_length = np.median(runs.samples)
        looks = [
            look for look in runs.looks if look.settled_count >= STAGES["Early"][0] * median_length
        ]
        forecasts = [(look, look.build_report().remaining_samples) for look in looks]
        non_null = [(look, forecast) for look, forecast in forecasts if forecast]
        cells = []
        for start, end in STAGES.values():
            is_covered = [
                runs.is_covered(look, forecast)
                for look, forecast in non_null
                if start <= look.settled_count / median_length < end
            ]
            cells.append(f"{np.mean(is_covered):.0%}" if is_covered else "null")
        # Looks are evenly spaced in the logarithm, so each stands for a span proportional to it.
        spans = [sum(look.settled_count for look, _ in group) for group in (non_null, forecasts)]
        width = np.median([forecast.high / forecast.low for _, forecast in non_null])
        print_row(
            name, f"{median_length:,.0f}", *cells, f"{width:.0f}", f"{spans[0] / spans[1]:.0%}"
        )


def print_tie_rates() -> None:
    """Print how often, and how early, the `tie` warning is raised."""
    print_header("`tie`", "Raised at any look", "Median outcomes when first raised")
    for instance in TIE_INSTANCES:
        name, runs = record_runs(instance, first_look=10_000, look_ratio=1.15)
        first_ties = list(runs.find_first_ties().values())
        median = f"{np.median(first_ties):,.0f}" if first_ties else ""
        print_row(name, f"{len(first_ties) / RUN_COUNT:.0%}", median)


def print_inversions() -> None:
    """Print how often another arm's mean exceeds the winner's, with and without adjustment."""
    print_header(
        "Another arm is above the winner, under `fade`", "Stops", "`mean`", "`adjusted_mean`"
    )
    for instance in FADE_INSTANCES:
        name, runs = record_runs(instance, first_look=np.inf)
        inversions = []
        for stop in runs.stops:
            report = stop.build_report()
            leaders = np.argmax((report.mean, report.adjusted_mean), axis=-1)
            inversions.append(leaders != runs.winner[stop.run_index])
        print_row(name, len(inversions), *(f"{rate:.0%}" for rate in np.mean(inversions, axis=0)))


if __name__ == "__main__":
    print_coverage()
    print_tie_rates()
    print_inversions()
