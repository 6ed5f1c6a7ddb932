"""Armwise's results against published ones: python -m benchmarks.statistics.published_results"""

from unittest.mock import patch

import numpy as np

from benchmarks.common.instances import (
    DIRECT_TRACKING,
    FIVE_ARM_MEANS,
    FOUR_ARM_MEANS,
    TEN_ARM_MEANS,
    TEXTBOOK_THOMPSON,
    run_study,
)
from benchmarks.common.tables import format_mean, print_header, print_row
from policies.allocation.gittins import compute_exact_index

TRACK_AND_STOP_RESULTS = (
    ("four", FOUR_ARM_MEANS, "4,052", 989.8, ".417 .390 .136 .057"),
    ("five", FIVE_ARM_MEANS, "1,406", 326.6, ".336 .251 .177 .132 .104"),
)
"""An instance's name and means, then its published samples, characteristic time and weights."""
GITTINS_INDICES = {40: ".8107 .8698 .8969 .6199 .7239", 80: ".8558 .9002 .9204 .6803 .7689"}
"""Published indices, by the number of remaining pulls."""
UNIFORM_MEANS = {"draw_means": {"type": "uniform"}}


def print_track_and_stop_rows() -> None:
    """Print the optimal weights, the characteristic time and the samples of direct tracking."""
    experiment = {"policy": DIRECT_TRACKING, "stopping": {"delta": 0.1}}
    scenario = {"runs": 3_000, "threshold": "published"}
    for name, means, samples, characteristic_time, weights in TRACK_AND_STOP_RESULTS:
        result = run_study(experiment, means=means, horizon=10**7, **scenario)
        assert result.theory is not None
        computed = " ".join(f"{weight:.3f}"[1:] for weight in result.theory.optimal_weights)
        print_row(f"{name}: w*", weights, computed)
        print_row(f"{name}: T*", characteristic_time, f"{result.theory.characteristic_time:.1f}")
        label = f"{name}: samples, direct, unproven threshold"
        print_row(label, samples, format_mean(result.samples))

    # The service computes plans and evaluates the rule at intervals; the paper, at every sample.
    with (
        patch("policies.allocation.policy.PLAN_GROWTH_FRACTION", 0.004),
        patch("policies.experiment.metric_design.CHECK_INTERVAL_DIVISOR", 1_000),
    ):
        for name, means, samples, _, _ in TRACK_AND_STOP_RESULTS:
            result = run_study(experiment, means=means, horizon=10**6, **scenario)
            label = f"{name}: the same, in blocks a fifth as long"
            print_row(label, samples, format_mean(result.samples))


def print_regret_rows() -> None:
    """Print the regret of three policies on ten arms."""
    for name, published_regret in (("kl_ucb", 131), ("bayes_ucb", 115), ("thompson", 91)):
        experiment = {"policy": TEXTBOOK_THOMPSON if name == "thompson" else name}
        regret = run_study(experiment, means=TEN_ARM_MEANS, horizon=20_000, runs=2_000).regret
        print_row(f"ten: regret of `{name}`", f"{published_regret} ± 2", format_mean(regret))
    experiment = {"policy": TEXTBOOK_THOMPSON}
    regret = run_study(experiment, arm_count=10, horizon=1_000, runs=4_000, **UNIFORM_MEANS).regret
    print_row("10 uniform means: regret of `thompson`", 27.8, format_mean(regret))


def print_gittins_rows() -> None:
    """Print finite-horizon Gittins indices, and the policy's successes against the optimum."""
    alpha, beta = np.array([[1.0, 2, 3, 1, 2], [1, 1, 1, 2, 2]])
    for remaining_pulls, published in GITTINS_INDICES.items():
        indices = compute_exact_index(alpha, alpha + beta, remaining_pulls)
        computed = " ".join(f"{index:.4f}"[1:] for index in indices)
        print_row(f"Gittins indices, {remaining_pulls} pulls left", published, computed)

    experiment = {"policy": {"type": "gittins", "horizon": 60}}
    regret = run_study(experiment, arm_count=2, horizon=60, runs=20_000, **UNIFORM_MEANS).regret
    # The larger of two uniform means is 2/3 on average, so 60 pulls of it give 40 successes.
    successes = f"{40 - regret.mean:.3f} ± {regret.standard_error:.3f}"
    print_row("Successes in 60 pulls: the optimum, and `gittins`", 38.562, successes)


def print_commit_comparison() -> None:
    """Print the regret of `explore_then_commit` relative to KL-UCB+, on two Gaussian arms."""
    print_header("Horizon", "`explore_then_commit`", "`kl_ucb` `plus`", "Ratio")
    for horizon in (10**4, 10**5, 10**6, 10**8):
        policies = (
            {"type": "explore_then_commit", "horizon": horizon},
            {"type": "kl_ucb", "variant": "plus"},
        )
        reward, scenario = {"type": "gaussian", "sigma": 1}, {"means": [0.2, 0], "horizon": horizon}
        commit_regret, ucb_regret = (
            run_study({"policy": policy, "reward": reward}, runs=20_000, **scenario).regret
            for policy in policies
        )
        ratio = f"{commit_regret.mean / ucb_regret.mean:.2f}"
        print_row(f"{horizon:,}", format_mean(commit_regret), format_mean(ucb_regret), ratio)


if __name__ == "__main__":
    print_header("Figure", "Published", "Ours")
    print_track_and_stop_rows()
    print_regret_rows()
    print_gittins_rows()
    print_commit_comparison()
