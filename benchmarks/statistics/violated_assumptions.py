"""Error rates when a stopping rule's assumptions are violated.

python -m benchmarks.statistics.violated_assumptions
"""

from typing import Any

from benchmarks.common.instances import CLOSE_MEANS, DIRECT_TRACKING, Fields, run_study
from benchmarks.common.tables import print_header, print_row

RUN_COUNT = 400
GITTINS = {"type": "gittins", "horizon": 200_000}
NULL_DEFAULT = {"policy": "track_and_stop", "reward": {"default": None}}
Case = tuple[Fields, Fields]
"""The options of an experiment, and the fields of a scenario."""


def make_drift_case(policy: Any, stopping: Any, means: list[float], **drift: Any) -> Case:
    """Return a case whose base rate follows the scenario field `drift`."""
    return {"policy": policy, "stopping": stopping}, {"means": means, "drift": drift}


def make_job_case(means: list[float], day_length: int, period_days: int, **stopping: Any) -> Case:
    """Return a case whose conversions are reported by a job every `period_days`.

    `day_length` is in decisions. The second arm converts after half a day, in a one-day window.
    """
    schedule = {
        "period": period_days * day_length,
        "lag": day_length // 12,
        "grace": day_length // 10,
    }
    scenario = {"means": means, "delays": [0, day_length // 2], "window": day_length}
    experiment = {"policy": "track_and_stop", "stopping": stopping}
    return experiment, scenario | {"report": "conversions", "report_schedule": schedule}


CASES: dict[str, Case] = {
    "Nightly job; .10 .13; 5,000 a day": make_job_case([0.1, 0.13], 5_000, 1),
    "The same, with a `tolerance` of 0.01": make_job_case([0.1, 0.13], 5_000, 1, tolerance=0.01),
    "Weekly job; .030 .036; 2,000 a day": make_job_case([0.03, 0.036], 2_000, 7),
    "`kl_ucb`; jump": make_drift_case("kl_ucb", {}, CLOSE_MEANS, type="jump"),
    "`bayes_ucb`; jump": make_drift_case("bayes_ucb", {}, CLOSE_MEANS, type="jump"),
    "`gittins`; jump": make_drift_case(GITTINS, {}, CLOSE_MEANS, type="jump"),
    "`kl_ucb`; .24 .22 .20; cycle of 5,000": make_drift_case(
        "kl_ucb", {}, [0.24, 0.22, 0.2], type="cycle", period=5_000
    ),
    "`kl_ucb` with `chernoff`; jump": make_drift_case(
        "kl_ucb", "chernoff", CLOSE_MEANS, type="jump"
    ),
    "`kl_ucb` with `chernoff`; 30% up at 8,000": make_drift_case(
        "kl_ucb", "chernoff", CLOSE_MEANS, type="jump", before=1, after=1.3, at=8_000
    ),
    "`direct`; 30% up at 8,000": make_drift_case(
        DIRECT_TRACKING, {}, CLOSE_MEANS, type="jump", before=1, after=1.3, at=8_000
    ),
    "Missing; .105 .10; the better arm loses 60%; cycle": (
        NULL_DEFAULT,
        {"means": [0.105, 0.1], "unreported": [0.6, 0], "drift": {"type": "cycle"}},
    ),
}


def print_error_rates() -> None:
    """Print the rates of wrong winners and of stops in each of `CASES`."""
    print_header("Scenario", "Wrong winners", "Any winner")
    for name, (experiment, scenario) in CASES.items():
        result = run_study(experiment, horizon=200_000, runs=RUN_COUNT, seed=1, **scenario)
        print_row(name, f"{result.wrong_winner_rate:.1%}", f"{result.stop_rate:.0%}")


def print_min_share_effect() -> None:
    """Print the samples and the regret of Thompson sampling with and without `min_share`."""
    print_header("`thompson` with `stopping`", "`min_share`", "Median samples", "Regret to 100,000")
    for means in ([0.05, 0.06], [0.2, 0.22, 0.18]):
        for policy in ({"type": "thompson"}, {"type": "thompson", "min_share": 0}):
            experiment = {"policy": policy, "stopping": {}}
            scenario = {"means": means, "runs": RUN_COUNT, "seed": 1}
            samples = run_study(experiment, horizon=10**7, **scenario).samples
            regret = run_study(experiment, horizon=10**5, **scenario).regret
            min_share = policy.get("min_share", "default")
            print_row(means, min_share, f"{samples.quantiles['p50']:,.0f}", f"{regret.mean:.0f}")


if __name__ == "__main__":
    print_error_rates()
    print_min_share_effect()
