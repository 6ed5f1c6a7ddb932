"""Mean regret, and its 99th percentile.

python -m benchmarks.statistics.regret
"""

from benchmarks.common.instances import (
    FIVE_ARM_MEANS,
    TEN_ARM_MEANS,
    TEXTBOOK_THOMPSON,
    Fields,
    run_study,
)
from benchmarks.common.tables import format_mean_ratio, print_header, print_row

CLICK_RATE_DISTRIBUTION = {"type": "lognormal", "median": 0.014, "shared": 0.5, "sigma": 0.3}
TUNING_INSTANCES: dict[str, Fields] = {
    "ten": {"means": TEN_ARM_MEANS, "horizon": 20_000},
    ".1 .2": {"means": [0.1, 0.2], "horizon": 500},
    ".45 .55": {"means": [0.45, 0.55], "horizon": 500},
    "10 uniform means": {"arm_count": 10, "draw_means": {"type": "uniform"}, "horizon": 1_000},
    "5 click rates": {"arm_count": 5, "draw_means": CLICK_RATE_DISTRIBUTION, "horizon": 100_000},
}
HELD_OUT_INSTANCES: dict[str, Fields] = {
    "five": {"means": FIVE_ARM_MEANS, "horizon": 5_000},
    ".9 .85 .8": {"means": [0.9, 0.85, 0.8], "horizon": 3_000},
    ".03 .02": {"means": [0.03, 0.02], "horizon": 50_000},
    "30 means under .2": {
        "arm_count": 30,
        "draw_means": {"type": "uniform", "high": 0.2},
        "horizon": 10_000,
    },
    "3 uniform means": {"arm_count": 3, "draw_means": {"type": "uniform"}, "horizon": 200},
}


def print_regrets(instances: dict[str, Fields]) -> None:
    """Print each policy's regret on each instance, then the ratios of `gittins` to the others."""
    print_header("Instance", "Horizon", "`gittins`", "`thompson`", "`kl_ucb`")
    rows = []
    for name, scenario in instances.items():
        gittins = {"type": "gittins", "horizon": scenario["horizon"]}
        regrets = [
            run_study({"policy": policy}, runs=2_000, seed=1, **scenario).regret
            for policy in (gittins, TEXTBOOK_THOMPSON, "kl_ucb")
        ]
        rows.append(regrets)
        cells = (f"{regret.mean:.1f} ({regret.quantiles['p99']:.0f})" for regret in regrets)
        print_row(name, f"{scenario['horizon']:,}", *cells)
    ratios = []
    for column in (1, 2):
        means = [(row[0].mean, row[column].mean) for row in rows]
        tails = [(row[0].quantiles["p99"], row[column].quantiles["p99"]) for row in rows]
        ratios.append(f"{format_mean_ratio(means)} ({format_mean_ratio(tails)})")
    print_row("`gittins` as a share of it", "", "", *ratios)


if __name__ == "__main__":
    print_regrets(TUNING_INSTANCES)
    print_regrets(HELD_OUT_INSTANCES)
