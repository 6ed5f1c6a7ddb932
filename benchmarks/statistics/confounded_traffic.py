"""Regret on traffic that biases the observed means.

    python -m benchmarks.statistics.confounded_traffic

Restricted requests, overdispersed rewards, an arm whose conversions are slow, and a leader whose
mean drops.
"""

import numpy as np

from benchmarks.common.instances import Fields, build_study
from benchmarks.common.tables import format_mean, print_header, print_row
from policies.simulation.results import RunResults
from policies.simulation.simulate import run_simulations
from policies.simulation.spread import compute_spread


def run_scenario(policy: str, reward: Fields | str, scenario: Fields) -> RunResults:
    """Return the per-run results of `policy` in `scenario`."""
    study = build_study({"policy": policy, "reward": reward}, seed=1, **scenario)
    return run_simulations(study.experiment.build_design(), study)


def format_regret(runs: RunResults) -> str:
    """Return the mean regret at the horizon, with its standard error."""
    return format_mean(compute_spread(runs.regret[:, -1]))


def print_eligible_sets() -> None:
    """Print the regret when eligible sets have different base rates."""
    policies = ("thompson", "kl_ucb")
    print_header("Regret in 20,000 restricted requests", *(f"`{policy}`" for policy in policies))
    scenarios: dict[str, tuple[list[float], list[Fields]]] = {
        "half: a .10, b .08; half: only a, .03": (
            [0.10, 0.08],
            [{"share": 0.5}, {"share": 0.5, "eligible": [0], "factor": 0.3}],
        ),
        "30%: .10 .08 .09; 70%: a and c, at 0.3 times": (
            [0.10, 0.08, 0.09],
            [{"share": 0.3}, {"share": 0.7, "eligible": [0, 2], "factor": 0.3}],
        ),
        "20%: a .04, b .06; 80%: a .20, c .16": (
            [0.04, 0.06, 0.032],
            [{"share": 0.2, "eligible": [0, 1]}, {"share": 0.8, "eligible": [0, 2], "factor": 5}],
        ),
        "half: a .10, b .08; half: c .02, d .03": (
            [0.10, 0.08, 0.02, 0.03],
            [{"share": 0.5, "eligible": [0, 1]}, {"share": 0.5, "eligible": [2, 3]}],
        ),
    }
    for name, (means, segments) in scenarios.items():
        scenario = {"means": means, "segments": segments, "horizon": 20_000, "runs": 50}
        results = (run_scenario(policy, "bernoulli", scenario) for policy in policies)
        print_row(name, *map(format_regret, results))


def print_overdispersion() -> None:
    """Print the regret when the variance exceeds that of the reward's declared family."""
    print_header(
        "`thompson`, 20,000 decisions", "Regret", "Runs where the worse arm takes over 90%"
    )
    known_sigma = {"type": "gaussian", "sigma": 1}
    scenarios: dict[str, tuple[Fields | str, list[float], Fields]] = {
        "poisson 3.0 3.3, variance 11 times the mean": ("poisson", [3, 3.3], {"dispersion": 11}),
        "exponential 3.0 3.3, lognormal σ 1.5": ("exponential", [3, 3.3], {"skew": [1.5, 1.5]}),
        "poisson 0.5 0.6, variance 5 times the mean": ("poisson", [0.5, 0.6], {"dispersion": 5}),
        "exponential 10 12, lognormal σ 2": ("exponential", [10, 12], {"skew": [2, 2]}),
        "gaussian 0 0.3, `sigma` 1 declared and 4 true": (known_sigma, [0, 0.3], {"sigma": 4}),
        "true poisson 3.0 3.3": ("poisson", [3, 3.3], {}),
        "true exponential 3.0 3.3": ("exponential", [3, 3.3], {}),
    }
    for name, (reward, means, fields) in scenarios.items():
        scenario = {"means": means, "horizon": 20_000, "runs": 400} | fields
        runs = run_scenario("thompson", reward, scenario)
        print_row(name, format_regret(runs), f"{np.mean(runs.shares[:, 0] > 0.9):.1%}")


def print_unequal_delays() -> None:
    """Print the regret when the conversion delay depends on the arm."""
    print_header("`thompson`, conversions only, 100,000 decisions", "Regret", "Best arm's share")
    for means, delays, window in (
        ([0.10, 0.13], [0, 5_000], 5_000),
        ([0.10, 0.13], [0, 20_000], 20_000),
        ([0.10, 0.13], [0, 15_000], 30_000),
        ([0.05, 0.04, 0.07], [100, 0, 8_000], 10_000),
        ([0.13, 0.10], [0, 5_000], 5_000),
        ([0.10, 0.13], [5_000, 5_000], 5_000),
        ([0.10, 0.05, 0.02, 0.01], [0, 0, 0, 0], 100_000),
    ):
        scenario = {"means": means, "delays": delays, "window": window, "report": "conversions"}
        runs = run_scenario("thompson", "bernoulli", scenario | {"horizon": 100_000, "runs": 50})
        name = f"means {means}, delays {delays}, window {window}"
        print_row(name, format_regret(runs), f"{runs.shares[:, np.argmax(means)].mean():.0%}")


def print_leader_drop() -> None:
    """Print the regret when the best arm's mean drops during the run."""
    print_header("`thompson`, 100,000 decisions", "Regret", "Runs where it keeps most of the rest")
    horizon = 100_000
    for means, later_mean, change_time in (
        ([0.10, 0.07, 0.07], 0, 50_000),
        ([0.10, 0.07, 0.07], 0.04, 50_000),
        ([0.30, 0.20], 0.10, 20_000),
        ([0.05, 0.04, 0.03, 0.02, 0.01], 0.01, 35_000),
    ):
        change = {"at": change_time, "means": [later_mean, *means[1:]]}
        scenario = {"means": means, "change": change, "horizon": horizon, "runs": 200}
        runs = run_scenario("thompson", "bernoulli", scenario)
        # This assumes that the leader had every decision before the change.
        later_share = (runs.shares[:, 0] * horizon - change_time) / (horizon - change_time)
        name = f"{means}; the leader drops to {later_mean} at {change_time:,}"
        print_row(name, format_regret(runs), f"{np.mean(later_share > 0.5):.1%}")


if __name__ == "__main__":
    print_eligible_sets()
    print_overdispersion()
    print_unequal_delays()
    print_leader_drop()
