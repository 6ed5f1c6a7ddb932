"""Wrong-winner rates at delta = 0.05: python -m benchmarks.statistics.error_rates"""

from typing import Any

from benchmarks.common.instances import CLOSE_MEANS, DIRECT_TRACKING, Fields, run_study
from benchmarks.common.tables import print_header, print_row
from policies.simulation.simulate import Simulation

RUN_COUNT = 1_000
HORIZON = 400_000
REVENUE = {"type": "bounded", "low": 0, "high": 500, "clip": True}
SCENARIOS: dict[str, Fields] = {
    **{
        f"Base rate: {drift}": {"means": CLOSE_MEANS, "horizon": HORIZON, "drift": {"type": drift}}
        for drift in ("cycle", "fade", "jump")
    },
    "Near tie: .300 .299": {"means": [0.3, 0.299], "horizon": HORIZON},
    "Near tie: .300 and three of .299": {"means": [0.3, 0.299, 0.299, 0.299], "horizon": HORIZON},
    ".10 at once; .15 after 3,000 decisions": {
        "means": [0.10, 0.15],
        "horizon": 100_000,
        "report": "conversions",
        "delays": [0, 3_000],
    },
}
NULL_CASES: dict[str, tuple[Any, float, Fields]] = {
    "`bernoulli`, 2%": ("bernoulli", 0.02, {}),
    "`bounded` revenue, 95% zeros": (REVENUE, 2, {"skew": [1.0, 1.0], "nonzero": 0.05}),
    "`poisson`, 0.1": ("poisson", 0.1, {}),
    "`exponential`": ("exponential", 30, {}),
    "`gaussian`": ("gaussian", 0, {}),
    "`gaussian`, on that revenue": ("gaussian", 2, {"skew": [1.0, 1.0], "nonzero": 0.05}),
    "`gaussian`, on lognormals of σ 0.1 and 2": ("gaussian", 5, {"skew": [0.1, 2.0]}),
    "`gaussian`, σ 0.3 and 1.5, 80% zeros": ("gaussian", 5, {"skew": [0.3, 1.5], "nonzero": 0.2}),
}
"""A reward, the mean of both arms, and the scenario fields that set the distribution."""


def format_rates(result: Simulation) -> str:
    """Return the wrong-winner rate, with the stop rate in brackets."""
    return f"{result.wrong_winner_rate:.1%} ({result.stop_rate:.0%})"


def print_wrong_winner_rates() -> None:
    """Print the rates of both rules in `SCENARIOS`, and of the default with missing outcomes."""
    print_header("Scenario", "Default", "Direct, `chernoff`")
    for name, scenario in SCENARIOS.items():
        policies = ("track_and_stop", DIRECT_TRACKING)
        results = (run_study({"policy": policy}, runs=RUN_COUNT, **scenario) for policy in policies)
        print_row(name, *map(format_rates, results))
    experiment = {"policy": "track_and_stop", "reward": {"default": None}}
    scenario = {"means": [0.105, 0.10], "unreported": [0.1, 0.4], "drift": {"type": "fade"}}
    result = run_study(experiment, horizon=HORIZON, runs=RUN_COUNT, **scenario)
    print_row(".105 .10, with 10% and 40% missing, under fade", format_rates(result), "")


def print_false_positive_rates() -> None:
    """Print the stop rates in `NULL_CASES`, where the means are equal and any winner is wrong."""
    print_header("Two arms with one mean", "Split 1:1", "Split 9:1")
    for name, (reward, mean, fields) in NULL_CASES.items():
        scenario = {"means": [mean, mean], "horizon": 50_000, "runs": RUN_COUNT, "seed": 1} | fields
        policies = ({"type": "uniform", "weights": weights} for weights in ([1, 1], [9, 1]))
        experiments = ({"policy": policy, "reward": reward} for policy in policies)
        results = (run_study(experiment, **scenario) for experiment in experiments)
        print_row(name, *(f"{result.stop_rate:.1%}" for result in results))


if __name__ == "__main__":
    print_wrong_winner_rates()
    print_false_positive_rates()
