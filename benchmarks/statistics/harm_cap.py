"""The cap on harmful arms: python -m benchmarks.statistics.harm_cap [--runs 200]

Only conversions are reported, after a lognormal delay with a median of 100 visitors. Unless a table
says otherwise, no window closes, so the stopping rule has no evidence.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.common.instances import FOUR_ARM_MEANS
from benchmarks.common.tables import format_mean, print_header, print_row
from policies.core.arrays import Array
from policies.experiment.design import Design
from policies.inference.harm import find_harmful_arms
from policies.simulation.bandit.runner import BanditRunner
from policies.simulation.scenario import Scenario
from policies.simulation.simulate import simulate_experiment
from tests.support.policy_helpers import build_design

POLICIES = ("thompson", "track_and_stop", "top_two")
HORIZON = 20_000
CONVERSIONS_ONLY = {
    "report": "conversions",
    "window": 10 * HORIZON,
    "conversion_delay": {"median": 100, "sigma": 1},
}
LOOK_RATIO = 1.05
LOW_SHARE = 0.1
"""An arm has lost most of its traffic once its probability is at most this."""
REPAIR_TIME = 5_000


@dataclass(frozen=True)
class Trajectories:
    """The last arm of each run at each look. Arrays are (looks, runs)."""

    visitors: Array
    probability: Array
    is_harmful: Array
    final_counts: Array
    """(runs,): the arm's decisions up to the horizon."""

    def format_first_time(self, is_reached: Array, start: int = 0) -> str:
        """Return the median and 90th percentile of the visitors from `start` to `is_reached`."""
        times = np.where(is_reached & (self.visitors >= start), self.visitors, np.inf).min(axis=0)
        percentiles = np.percentile(times - start, (50, 90), method="higher")
        return " / ".join("never" if np.isinf(time) else f"{time:,.0f}" for time in percentiles)


def create_design(arm_count: int, *, has_cap: bool = True, **options: Any) -> Design:
    """Return the design of `options` for `arm_count` arms, with the cap only if `has_cap`."""
    design: Design = build_design(arm_count, **options)
    design.applies_safety_limits &= has_cap
    return design


def record_trajectories(design: Design, run_count: int, **scenario_fields: Any) -> Trajectories:
    """Simulate `run_count` runs of `design`, and record them at geometrically spaced looks."""
    scenario = Scenario.model_validate({"horizon": HORIZON} | CONVERSIONS_ONLY | scenario_fields)
    means = np.tile(np.array(scenario.means, dtype=float), (run_count, 1))
    runner = BanditRunner(design, scenario, means, np.random.default_rng(1))
    state = runner.state
    looks: list[tuple[Array, Array, Array]] = []

    def record_look(_: float) -> None:
        visitors = state.decision_counts.sum(axis=-1)
        if not looks or visitors.min() >= LOOK_RATIO * looks[-1][0].min():
            statistics = state.get_statistics(np.arange(run_count))
            probabilities = design.compute_plan(statistics, state.active).probabilities
            is_harmful = find_harmful_arms(design.reward, statistics, design.control_index)
            looks.append((visitors, probabilities[:, -1], is_harmful[:, -1]))

    runner.run_to_horizon(record_look)
    visitors, probability, is_harmful = map(np.array, zip(*looks, strict=True))
    return Trajectories(visitors, probability, is_harmful, state.decision_counts[:, -1])


def measure_broken_arm(run_count: int) -> None:
    """Print how soon an arm that never converts loses its traffic, in `run_count` runs."""
    titles = "Visitors until a share of 10% (median / 90%)", f"Its visitors of {HORIZON:,}"
    print_header("Policy", "Control", *titles, "Without the cap")
    for policy in POLICIES:
        for rate in (0.01, 0.05, 0.2):
            capped, uncapped = (
                record_trajectories(
                    create_design(2, policy=policy, has_cap=has_cap), run_count, means=[rate, 0]
                )
                for has_cap in (True, False)
            )
            time = capped.format_first_time(capped.probability <= LOW_SHARE)
            counts = (f"{runs.final_counts.mean():,.0f}" for runs in (capped, uncapped))
            print_row(policy, f"{rate:.0%}", time, *counts)


def measure_recovery(run_count: int) -> None:
    """Print how soon an arm that equals the control is restored, in `run_count` runs."""
    titles = "Capped by 5,000", "Visitors until first restored (median / 90%)"
    print_header("Case", "Control", *titles, "Capped again", f"Share of {5 * HORIZON:,}")
    for rate in (0.01, 0.05, 0.2):
        cases: dict[str, dict[str, Any]] = {
            "Repaired at 5,000": {
                "means": [rate, 0],
                "change": {"at": REPAIR_TIME, "means": [rate, rate]},
            },
            "Converts 5,000 visitors late": {
                "means": [rate, rate],
                "delays": [0, REPAIR_TIME],
                "conversion_delay": None,
            },
        }
        for name, fields in cases.items():
            design = create_design(2, policy="track_and_stop")
            runs = record_trajectories(design, run_count, horizon=5 * HORIZON, **fields)
            was_capped = (runs.is_harmful & (runs.visitors <= REPAIR_TIME)).any(axis=0).mean()
            time = runs.format_first_time(~runs.is_harmful, REPAIR_TIME)
            was_restored = (~runs.is_harmful & (runs.visitors >= REPAIR_TIME)).cumsum(axis=0) > 0
            relapse_rate = (was_restored & runs.is_harmful).any(axis=0).mean()
            shares = f"{relapse_rate:.0%}", f"{runs.final_counts.mean() / (5 * HORIZON):.0%}"
            print_row(name, f"{rate:.0%}", f"{was_capped:.0%}", time, *shares)


def measure_false_flags(run_count: int) -> None:
    """Print the share of `run_count` runs in which a harmless arm is flagged at some look."""
    minimize = {"goal": "minimize", "default": 0}
    cases: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "Both 1%": ({}, {"means": [0.01, 0.01]}),
        "Both 20%": ({}, {"means": [0.2, 0.2]}),
        "Both 5%, `fade`": ({}, {"means": [0.05, 0.05], "drift": {"type": "fade"}}),
        "Both 1%, `minimize`": (minimize, {"means": [0.01, 0.01]}),
        "5% and 4%": ({}, {"means": [0.05, 0.04]}),
    }
    print_header(f"Ever flagged, of {run_count:,} runs", *POLICIES)
    for name, (reward, fields) in cases.items():
        designs = (create_design(2, policy=policy, reward=reward) for policy in POLICIES)
        results = (record_trajectories(design, run_count, **fields) for design in designs)
        print_row(name, *(f"{runs.is_harmful.any(axis=0).mean():.1%}" for runs in results))


def measure_verdicts(run_count: int) -> None:
    """Print the samples to a verdict and the regret of `run_count` runs of track_and_stop."""
    pending = CONVERSIONS_ONLY | {"window": HORIZON}
    cases: dict[str, dict[str, Any]] = {
        "5% and 0%, immediate": {"means": [0.05, 0]},
        "Four arms, immediate": {"means": FOUR_ARM_MEANS},
        "5% and 0%, window of 20,000": {"means": [0.05, 0]} | pending,
        "5% and 2%, window of 20,000": {"means": [0.05, 0.02]} | pending,
        "1% and 0%, window of 20,000": {"means": [0.01, 0]} | pending,
    }
    print_header("Case", "Samples", "Without the cap", "Regret", "Without the cap")
    for name, fields in cases.items():
        scenario = Scenario.model_validate({"horizon": 10 * HORIZON, "runs": run_count} | fields)
        results = [
            simulate_experiment(
                create_design(len(fields["means"]), policy="track_and_stop", has_cap=has_cap),
                scenario,
            )
            for has_cap in (True, False)
        ]
        samples = (format_mean(result.samples) for result in results)
        print_row(name, *samples, *(format_mean(result.regret) for result in results))


def main() -> None:
    """Print the four tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    run_count = parser.parse_args().runs
    measure_broken_arm(run_count)
    measure_recovery(run_count)
    measure_false_flags(2 * run_count)
    measure_verdicts(run_count)


if __name__ == "__main__":
    main()
