"""Regret under a drifting base rate, delayed conversions, and a change of the best arm.

python -m benchmarks.statistics.nonstationary_rewards
"""

from typing import Any
from unittest.mock import patch

from benchmarks.common.instances import FIVE_ARM_MEANS, TEXTBOOK_THOMPSON, Fields, run_study
from benchmarks.common.tables import format_mean_ratio, print_header, print_row
from benchmarks.statistics.regret import TUNING_INSTANCES
from policies.core.periods import PeriodStatistics

RUN_COUNT = 500
BASE_INSTANCE = {"means": [0.12, 0.10, 0.10, 0.09], "horizon": 100_000}
STATIONARY_INSTANCES = {".12 .10 .10 .09": BASE_INSTANCE, **TUNING_INSTANCES}
DRIFT_INSTANCES = {
    drift: BASE_INSTANCE | {"drift": {"type": drift}} for drift in ("cycle", "fade", "jump")
}
HELD_OUT_INSTANCES = {
    "five, cycle of 3,000": {
        "means": FIVE_ARM_MEANS,
        "horizon": 30_000,
        "drift": {"type": "cycle", "period": 3_000},
    },
    ".02 .016 .015, ramp to 3×": {
        "means": [0.02, 0.016, 0.015],
        "horizon": 200_000,
        "drift": {"type": "ramp", "end": 3, "time": 50_000},
    },
    "gaussian 10.2 10 10, 20% up at 500": {
        "reward": "gaussian",
        "means": [10.2, 10, 10],
        "sigma": 3,
        "horizon": 20_000,
        "drift": {"type": "jump", "before": 1, "after": 1.2, "at": 500},
    },
}


def compute_regret(policy: Fields | str, reward: Any = "bernoulli", **scenario: Any) -> float:
    """Return the mean regret of `policy` in `scenario`."""
    experiment = {"policy": policy, "reward": reward}
    return run_study(experiment, runs=RUN_COUNT, seed=1, **scenario).regret.mean


def print_baseline_comparison(title: str, instances: dict[str, Fields]) -> None:
    """Print the regret of Thompson sampling with a moving and with a fixed baseline."""
    print_header(title, "`moving`", "`fixed`", "Ratio")
    regret_pairs = []
    for name, instance in instances.items():
        moving = compute_regret("thompson", **instance)
        fixed = compute_regret(TEXTBOOK_THOMPSON, **instance)
        regret_pairs.append((moving, fixed))
        print_row(name, f"{moving:.1f}", f"{fixed:.1f}", f"{moving / fixed:.3f}")
    print_row("Geometric mean", "", "", format_mean_ratio(regret_pairs))


def print_delay_comparison() -> None:
    """Print the regret of three treatments of decisions whose conversions may still arrive."""
    print_header("Slow conversions", "Learnt delays", "Waiting for windows", "Pending as failures")
    for name, means, horizon, median_delay in (
        (".10 .05 .03", [0.10, 0.05, 0.03], 10_000, 300),
        (".12 .10 .10 .09", BASE_INSTANCE["means"], 100_000, 3_000),
        ("five", FIVE_ARM_MEANS, 10_000, 1_000),
    ):
        scenario, window = {"means": means, "horizon": horizon}, horizon // 5
        delayed_scenario = scenario | {
            "report": "conversions",
            "window": window,
            "conversion_delay": {"median": median_delay, "sigma": 2},
        }
        modelled = compute_regret("thompson", **delayed_scenario)
        delays = [window] * len(means)
        waiting = compute_regret(TEXTBOOK_THOMPSON, {"default": None}, delays=delays, **scenario)
        with patch.object(PeriodStatistics, "compute_exposed_count", lambda self, _: self.count):
            unadjusted = compute_regret(TEXTBOOK_THOMPSON, **delayed_scenario)
        print_row(name, *(f"{regret:.1f}" for regret in (modelled, waiting, unadjusted)))


def print_half_life_comparison() -> None:
    """Print the regret before and after the best arm changes, for three values of `half_life`."""
    print_header(".10 .07 .07 become .07 .07 .10 at 100,000 of 200,000", "Regret before", "After")
    scenario = {"means": [0.10, 0.07, 0.07], "change": {"at": 100_000, "means": [0.07, 0.07, 0.10]}}
    for half_life in (None, 20_000, 5_000):
        policy = {"type": "thompson", "half_life": half_life}
        before = compute_regret(policy, horizon=100_000, **scenario)
        total = compute_regret(policy, horizon=200_000, **scenario)
        print_row(f"`half_life` {half_life}", f"{before:.0f}", f"{total - before:.0f}")


if __name__ == "__main__":
    print_baseline_comparison("Nothing moves", STATIONARY_INSTANCES)
    print_baseline_comparison("The base rate moves", DRIFT_INSTANCES)
    print_baseline_comparison("Held out", HELD_OUT_INSTANCES)
    print_delay_comparison()
    print_half_life_comparison()
