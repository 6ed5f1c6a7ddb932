"""How real tests end: python -m benchmarks.statistics.flat_tests --upworthy PATH --asos PATH

Data: the Upworthy Research Archive (Matias, Munger, Aubin Le Quere, Ebersole 2021), and Datasets
for Online Controlled Experiments (Liu, Cardoso, Couturier, McCoy 2021). Both are CC BY 4.0.

Every Upworthy test is simulated once under `track_and_stop`, with its observed click rates as the
true means, its first arm as the control, and a budget of `--budget` decisions. Observed rates
include sampling noise, so these tests are less flat than the real ones were.

Every ASOS experiment is replayed on metric 1 from its snapshots, as in `asos_metrics`. Its traffic
split is the logged one, its budget is the users that it had, and its last snapshot's means stand
for the true ones. A verdict can come only at a snapshot, so the samples are an upper bound.

- Ended: the share of tests with a verdict within the budget.
- Samples: the outcomes up to the verdict, or the whole budget without one.
- Served arm: the winner, or the control after a verdict without one. Without a verdict, it is the
  service's fallback: the control unless it was eliminated, and otherwise the leader.
- Lift given up: the best arm's mean minus the served arm's, as a share of the control's mean. Its
  average is weighted by the control's mean, because one Upworthy control has no click.
- Lost in all: the reward lost to the best arm over the whole budget, during the test and after it,
  as a share of what the control would have earned.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.common.instances import Fields, build_study
from benchmarks.common.tables import print_header, print_row
from benchmarks.common.upworthy import load_all_click_rates
from benchmarks.statistics.asos_metrics import (
    Snapshot,
    build_evidence,
    load_experiments,
    remove_spikes,
)
from policies.core.arrays import Array
from policies.core.stopping_result import StopReason
from policies.experiment.design import Design
from policies.experiment.options import Options
from policies.simulation.bandit.runner import BanditRunner
from policies.simulation.bandit.stopping import select_fallback_arms

STOPPING_CONFIGS: dict[str, Fields] = {
    "Default": {},
    "`superiority`, 10%": {"objective": "superiority", "relative_tolerance": 0.1},
    "`best_arm`, 10%": {"relative_tolerance": 0.1},
}
ASOS_STOPPING_CONFIGS = STOPPING_CONFIGS | {
    "`superiority`, 1%": {"objective": "superiority", "relative_tolerance": 0.01}
}
"""Lifts in the ASOS data are a few percent at most."""
LARGE_LIFT = 0.1
CONTROL_INDEX = 0


@dataclass(frozen=True)
class Ending:
    """How one test with the true `means` ended. `regret` is the mean loss per budgeted decision."""

    means: Array
    has_verdict: bool
    sample_count: float
    served_index: int
    regret: float

    @property
    def shortfall(self) -> float:
        """The best arm's mean minus the served arm's."""
        return float(self.means.max() - self.means[self.served_index])


def simulate_tests(tests: list[list[float]], stopping: Fields, budget: int) -> list[Ending]:
    """Simulate each of `tests`, a list of true means, under `stopping` for `budget` decisions."""
    tests_by_arm_count = defaultdict(list)
    for means in tests:
        tests_by_arm_count[len(means)].append(means)
    endings = []
    for arm_count, group in sorted(tests_by_arm_count.items()):
        experiment = {"policy": "track_and_stop", "stopping": stopping}
        study = build_study(experiment, means=group[0], horizon=budget)
        design, rng = study.experiment.build_design(), np.random.default_rng(arm_count)
        runner = BanditRunner(design, study, np.array(group), rng)
        results, state = runner.run_to_horizon(), runner.state
        served_indices = select_fallback_arms(
            design, state, np.arange(len(group)), np.ones(arm_count, dtype=bool)
        )
        columns = np.isfinite(results.stopped_at), results.samples, served_indices
        endings += map(Ending, results.means, *columns, results.regret[:, -1] / budget)
    return endings


def replay_snapshots(snapshots: dict[float, Snapshot], stopping: Fields) -> Ending:
    """Evaluate the rule of `stopping` on metric 1 of each of `snapshots`, until a verdict."""
    history = [snapshot["1"] for snapshot in snapshots.values()]
    final_counts, final_means, _ = history[-1]
    options = Options.model_validate({"policy": "uniform", "stopping": stopping})
    active = np.ones(len(final_means), dtype=bool)
    # A mask of retired arms turns off the bets on rivals, which must be named before each draw.
    design = Design(options, [str(index) for index in range(len(active))], CONTROL_INDEX, ~active)
    for moments in history:
        verdict = design.evaluate_stopping(build_evidence(design, moments), active)
        active = verdict.active
        if has_verdict := bool(verdict.reason != StopReason.CONTINUE.value):
            break
    is_winner_served = has_verdict or not active[CONTROL_INDEX]
    served_index = int(verdict.winner) if is_winner_served else CONTROL_INDEX
    counts, gaps, budget = moments[0], final_means.max() - final_means, final_counts.sum()
    regret = counts @ gaps + (budget - counts.sum()) * gaps[served_index]
    return Ending(final_means, has_verdict, counts.sum(), served_index, regret / budget)


def print_summary(endings_by_config: dict[str, list[Ending]]) -> None:
    """Print the figures of the module docstring for each entry of `endings_by_config`."""
    print_header(
        *("Stopping", "Ended", "Median samples", "Mean samples", "Lift given up"),
        *(f"Tests that give up over {LARGE_LIFT:.0%}", "Lost in all"),
    )
    for name, endings in endings_by_config.items():
        sample_counts = [ending.sample_count for ending in endings]
        control_means = np.array([ending.means[CONTROL_INDEX] for ending in endings])
        shortfalls = np.array([ending.shortfall for ending in endings])
        print_row(
            name,
            f"{np.mean([ending.has_verdict for ending in endings]):.1%}",
            f"{np.median(sample_counts):,.0f}",
            f"{np.mean(sample_counts):,.0f}",
            f"{shortfalls.sum() / control_means.sum():.2%}",
            f"{np.mean(shortfalls > LARGE_LIFT * control_means):.1%}",
            f"{sum(ending.regret for ending in endings) / control_means.sum():.2%}",
        )


def print_served_arms(endings_by_config: dict[str, list[Ending]]) -> None:
    """Print the tests and the lift given up in `endings_by_config`, by the kind of served arm."""
    kinds = ("Best arm", "Control, not best", "Better than control, not best", "Worse than control")
    print_header("Stopping: tests (lift given up)", *kinds)
    for name, endings in endings_by_config.items():
        control_sum = sum(ending.means[CONTROL_INDEX] for ending in endings)
        shortfalls_by_kind: list[list[float]] = [[] for _ in kinds]
        for ending in endings:
            lift = ending.means[ending.served_index] - ending.means[CONTROL_INDEX]
            conditions = ending.shortfall == 0, lift == 0, lift > 0, True
            shortfalls_by_kind[conditions.index(True)].append(ending.shortfall)
        print_row(
            name, *(f"{len(part):,} ({sum(part) / control_sum:.2%})" for part in shortfalls_by_kind)
        )


def print_tables(title: str, endings_by_config: dict[str, list[Ending]]) -> None:
    """Print `title`, the lift that the tests offer, and both tables of `endings_by_config`."""
    all_means = [ending.means for ending in next(iter(endings_by_config.values()))]
    best_sum, control_sum = np.sum([(means.max(), means[CONTROL_INDEX]) for means in all_means], 0)
    print(
        f"\n{title}: {len(all_means):,} tests. Always serving the control gives up "
        f"{best_sum / control_sum - 1:.2%}."
    )
    print_summary(endings_by_config)
    print_served_arms(endings_by_config)


def main() -> None:
    """Print the tables of each data set whose path is on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upworthy", type=Path)
    parser.add_argument("--asos", type=Path)
    parser.add_argument("--budget", type=int, default=1_000_000, help="decisions per Upworthy test")
    arguments = parser.parse_args()
    if not (arguments.upworthy or arguments.asos):
        parser.error("expected --upworthy, --asos or both")
    if arguments.upworthy:
        tests = list(load_all_click_rates(arguments.upworthy).values())
        endings_by_config = {
            name: simulate_tests(tests, stopping, arguments.budget)
            for name, stopping in STOPPING_CONFIGS.items()
        }
        print_tables(f"Upworthy, with a budget of {arguments.budget:,}", endings_by_config)
    if arguments.asos:
        experiments = list(map(remove_spikes, load_experiments(arguments.asos).values()))
        endings_by_config = {
            name: [replay_snapshots(snapshots, stopping) for snapshots in experiments]
            for name, stopping in ASOS_STOPPING_CONFIGS.items()
        }
        print_tables("ASOS", endings_by_config)


if __name__ == "__main__":
    main()
