"""The speed of the simulator against River's bandits, on one core.

python -m benchmarks.statistics.simulation_speed

Needs `pip install river`. River's time for RIVER_RUN_COUNT runs is scaled to RUN_COUNT.
"""

import os
import random
import resource
import time

# Before numpy is imported, so that its threads inherit the affinity.
os.sched_setaffinity(0, {0})

from river import bandit, proba  # noqa: E402

from benchmarks.common.instances import TEN_ARM_MEANS, TEXTBOOK_THOMPSON, run_study  # noqa: E402
from benchmarks.common.tables import print_header, print_row  # noqa: E402

RUN_COUNT, RIVER_RUN_COUNT, HORIZON = 1_000, 10, 20_000
RIVER_POLICY_FACTORIES = {
    "thompson": lambda seed: bandit.ThompsonSampling(reward_obj=proba.Beta(), seed=seed),
    "bayes_ucb": lambda seed: bandit.BayesUCB(seed=seed),
    "ucb1": lambda seed: bandit.UCB(delta=1, seed=seed),
}


def time_armwise(policy_name: str) -> tuple[float, float]:
    """Return the seconds for `RUN_COUNT` runs, and their mean regret."""
    experiment = {"policy": TEXTBOOK_THOMPSON if policy_name == "thompson" else policy_name}
    started_at = time.perf_counter()
    result = run_study(experiment, means=TEN_ARM_MEANS, horizon=HORIZON, runs=RUN_COUNT)
    return time.perf_counter() - started_at, result.regret.mean


def time_river(policy_name: str) -> tuple[float, float]:
    """Return the extrapolated seconds for `RUN_COUNT` runs, and the mean regret."""
    rng, arms, total_regret = random.Random(0), range(len(TEN_ARM_MEANS)), 0.0
    started_at = time.perf_counter()
    for seed in range(RIVER_RUN_COUNT):
        policy = RIVER_POLICY_FACTORIES[policy_name](seed)
        for _ in range(HORIZON):
            arm = policy.pull(arms)
            policy.update(arm, rng.random() < TEN_ARM_MEANS[arm])
            total_regret += TEN_ARM_MEANS[0] - TEN_ARM_MEANS[arm]
    seconds = time.perf_counter() - started_at
    return seconds * RUN_COUNT / RIVER_RUN_COUNT, total_regret / RIVER_RUN_COUNT


def main() -> None:
    """Print a row for each policy that both libraries have."""
    titles = ("Armwise, s", "River, s", "Times faster", "Our regret", "River's", "Peak MB")
    print_header("Policy", *titles)
    for name in RIVER_POLICY_FACTORIES:
        seconds, regret = time_armwise(name)
        river_seconds, river_regret = time_river(name)
        figures = (river_seconds, river_seconds / seconds, regret, river_regret)
        cells = (f"{figure:,.0f}" for figure in figures)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print_row(f"`{name}`", f"{seconds:.1f}", *cells, megabytes)


if __name__ == "__main__":
    main()
