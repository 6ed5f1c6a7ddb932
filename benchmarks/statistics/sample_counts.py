"""Samples until a verdict: python -m benchmarks.statistics.sample_counts [PATH/upworthy.csv]

Compares the default `track_and_stop` with direct tracking under the proven `chernoff` threshold.
"""

import argparse
import random
from pathlib import Path
from statistics import geometric_mean, mean

from benchmarks.common.instances import (
    DIRECT_TRACKING,
    FIVE_ARM_MEANS,
    FOUR_ARM_MEANS,
    TEN_ARM_MEANS,
    TWO_ARM_MEANS,
    run_study,
)
from benchmarks.common.tables import format_mean, format_mean_ratio, print_header, print_row
from benchmarks.common.upworthy import load_click_rates
from policies.simulation.simulate import Simulation

INSTANCES = {
    "four": (FOUR_ARM_MEANS, 0.1),
    "five": (FIVE_ARM_MEANS, 0.1),
    "pair": (TWO_ARM_MEANS, 0.05),
    "ten": (TEN_ARM_MEANS, 0.05),
}
"""The means and the delta of each instance."""


def run_both_policies(
    means: list[float], delta: float, run_count: int, seed: int = 1
) -> list[Simulation]:
    """Return the results of the default policy and of direct tracking, in that order."""
    scenario = {"means": means, "horizon": 10**8, "runs": run_count, "seed": seed}
    return [
        run_study({"policy": policy, "stopping": {"delta": delta}}, **scenario)
        for policy in ("track_and_stop", DIRECT_TRACKING)
    ]


def compare_on_instance(name: str) -> tuple[float, float]:
    """Print the row of `INSTANCES[name]`, and return the mean samples of both policies."""
    default, direct = run_both_policies(*INSTANCES[name], run_count=2_000)
    sample_counts = default.samples.mean, direct.samples.mean
    cells = format_mean(default.samples), format_mean(direct.samples)
    print_row(name, *cells, format_mean_ratio([sample_counts]), f"{default.wrong_winner_rate:.2%}")
    return sample_counts


def compare_on_upworthy(path: Path, test_count: int) -> tuple[float, float]:
    """Print the row of `test_count` random tests, and return both geometric means of samples."""
    tests = random.Random(1).sample(sorted(load_click_rates(path).items()), test_count)
    results = [run_both_policies(means, 0.05, 50, seed) for seed, (_, means) in enumerate(tests)]
    sample_counts = (
        geometric_mean(default.samples.mean for default, _ in results),
        geometric_mean(direct.samples.mean for _, direct in results),
    )
    cells = [f"{count:,.0f}" for count in sample_counts] + [format_mean_ratio([sample_counts])]
    wrong_winner_rate = mean(default.wrong_winner_rate for default, _ in results)
    print_row(f"Upworthy, {test_count} tests", *cells, f"{wrong_winner_rate:.2%}")
    return sample_counts


def main() -> None:
    """Print the table, with an Upworthy row if the command line has the data's path."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--tests", type=int, default=40, help="how many Upworthy tests to draw")
    arguments = parser.parse_args()
    print_header("Instance", "Default", "Direct, `chernoff`", "Ratio", "Wrong winners")
    sample_counts = [compare_on_instance(name) for name in INSTANCES]
    if arguments.data:
        sample_counts.append(compare_on_upworthy(arguments.data, arguments.tests))
    print_row("Geometric mean", "", "", format_mean_ratio(sample_counts), "")


if __name__ == "__main__":
    main()
