"""Verdicts under realistic patterns of reward reporting, over HTTP.

    python -m benchmarks.service.traffic_patterns [--asos PATH]

The service runs in this process on SQLite, with a clock that the benchmark advances. With --asos,
it replays real daily conversion rates instead (Liu, Cardoso, Couturier and McCoy 2021, CC BY 4.0).
"""

import argparse
import csv
import random
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common.tables import print_header, print_row
from tests.support.backend import (
    DAY,
    HOUR,
    make_batch_job_model,
    make_latency_model,
    make_lossy_model,
    make_order_model,
    make_session_model,
    remove_dates,
    run_backend,
)
from tests.support.server import InProcessServer

DEFAULT_DELAYS = {"a": (0, 0), "b": (4 * HOUR, 20 * HOUR)}
"""The range of each arm's conversion delay, in seconds."""
ASOS_VISITORS_PER_STEP = 100
ASOS_STEP_SECONDS = 4 * HOUR


@dataclass(frozen=True)
class Case:
    """An outcome `model` of `tests.support.backend`, its true best arm, and the traffic."""

    model: Callable[..., Any]
    best_arm: str | None
    visitors_per_step: int = 200
    step_seconds: int = 2 * HOUR
    max_steps: int = 400
    experiment: dict[str, Any] = field(default_factory=dict)
    sort_by_arm: bool = False


def make_job_case(rate_a: float, rate_b: float, period: int = DAY, **options: Any) -> Case:
    """Return a case whose conversions are reported by a batch job every `period` seconds."""
    rates, delays = {"a": rate_a, "b": rate_b}, options.pop("delays", DEFAULT_DELAYS)
    skipped_days = options.pop("skipped_days", ())
    model = make_batch_job_model(lambda arm, _: rates[arm], delays, period, skipped_days)
    return Case(model, "b", **options)


def make_undated_case(case: Case) -> Case:
    """Return `case` with its rewards sent without `occurred_at`."""
    return replace(case, model=remove_dates(case.model), max_steps=100)


def make_order_case(large_share: float, amount: float, clip: bool = True) -> Case:
    """Return a case in which `large_share` of arm b pays `amount`, above the upper bound."""
    model = make_order_model({"a": [(0.1, 100)], "b": [(0.06, 100), (large_share, amount)]})
    reward = {"type": "bounded", "low": 0, "high": 300} | ({} if clip else {"clip": False})
    return Case(model, "b", 500, 6 * HOUR, 200 if clip else 40, {"reward": reward})


def make_session_case(rates_b: tuple[float, float], delay: int, visitors_per_hour: int) -> Case:
    """Return a case in which arm b converts at `rates_b`: in the session, and after `delay`."""
    return Case(
        make_session_model({"a": (0.1, 0), "b": rates_b}, delay), "b", visitors_per_hour, HOUR
    )


def make_latency_case(typical_ms: float, slow_share: float, slow_ms: float) -> Case:
    """Return a case in which arm b has the lower typical latency and the higher mean."""
    model = make_latency_model({"a": (200, 0, 0), "b": (typical_ms, slow_share, slow_ms)})
    return Case(model, "a", 500, 1, 60, {"reward": {"type": "gaussian", "goal": "minimize"}})


def make_lossy_case(factor: float, loss_rate: float, lossy_arm: str, start: int) -> Case:
    """Return a case in which, for 8 seconds from `start`, the rates are multiplied by `factor`
    and `lossy_arm` loses `loss_rate` of its reports."""
    model = make_lossy_model({"a": 0.105, "b": 0.1}, lossy_arm, loss_rate, factor, start, start + 8)
    return Case(model, "a", 500, 1, start + 16, {"reward": {"default": None, "window_seconds": 1}})


CASES = {
    "Nightly job; 10% at once, 13% after 4 to 20 hours": make_job_case(0.1, 0.13),
    "The same, with a `tolerance` of 0.01": make_job_case(
        0.1, 0.13, experiment={"stopping": {"tolerance": 0.01}}
    ),
    "The first, with no job at weekends": make_job_case(0.1, 0.13, skipped_days=(2, 3)),
    "The first, with no `occurred_at`": make_undated_case(make_job_case(0.1, 0.13)),
    "A job every 5 days, sorted by arm; 4% and 6%": make_job_case(
        0.04, 0.06, 5 * DAY, visitors_per_step=100, step_seconds=4 * HOUR, sort_by_arm=True
    ),
    "Nightly job, one-hour window; 20% and 26%": make_job_case(
        0.2,
        0.26,
        delays={"a": (0, 0), "b": (0.5 * HOUR, 0.9 * HOUR)},
        experiment={"reward": {"window_seconds": HOUR}},
    ),
    "Cap of 300; 3% of b pay 350": make_order_case(0.03, 350),
    "Cap of 300; 4% of b pay 2,000": make_order_case(0.04, 2_000),
    'The first of these with `"clip": false`': make_order_case(0.03, 350, clip=False),
    "0, then 1 an hour later; 10% and 7% + 7%; 200 an hour": make_session_case(
        (0.07, 0.07), HOUR, 200
    ),
    "The same after 3 hours; 10% and 4% + 12%; 60 an hour": make_session_case(
        (0.04, 0.12), 3 * HOUR, 60
    ),
    "The same after 2 hours; 10% and 0% + 14%; 300 an hour": make_session_case(
        (0, 0.14), 2 * HOUR, 300
    ),
    "Latency 200 ms, and 175 ms with 5 s in 2%": make_latency_case(175, 0.02, 5_000),
    "Latency 200 ms, and 150 ms with 10 s in 1%": make_latency_case(150, 0.01, 10_000),
    "10.5% and 10%; rates double while a loses 90% of reports": make_lossy_case(2, 0.9, "a", 8),
    "The same; rates fall by 80% while b loses 70%": make_lossy_case(0.2, 0.7, "b", 20),
}


def run_case(case: Case, seed: int) -> tuple[str | None, str | None]:
    """Return the winner of the first result, and the winner of the final supported result."""
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as directory:
        server = InProcessServer(f"sqlite:///{directory}/armwise.db")
        server.api.create_experiment(policy="track_and_stop", seed=seed, **case.experiment)
        # A random start hour varies the phase of the reporting job.
        start = rng.randrange(24) * HOUR if case.step_seconds >= HOUR else 0
        summary = run_backend(
            server,
            "e",
            case.model,
            rng,
            start=start,
            sort_by_arm=case.sort_by_arm,
            visitors_per_step=case.visitors_per_step,
            step_seconds=case.step_seconds,
            max_steps=case.max_steps,
        )
        server.stop()
    return summary.first_winner, summary.winner


def print_results(name: str, cases: Iterable[Case]) -> None:
    """Run each of `cases` once, and print the counts of correct, wrong and withdrawn winners."""
    results = [(case.best_arm, *run_case(case, seed)) for seed, case in enumerate(cases)]
    correct_count = sum(winner is not None and winner == best for best, _, winner in results)
    wrong_count = sum(winner not in (None, best) for best, _, winner in results)
    withdrawn_count = sum(first not in (None, best, winner) for best, first, winner in results)
    print_row(name, len(results), correct_count, wrong_count, withdrawn_count)


def load_daily_rates(path: Path) -> list[list[float]]:
    """Return, for each experiment, the control's new conversions per new visitor on each day."""
    totals_by_experiment: defaultdict[str, dict[float, tuple[float, float]]] = defaultdict(dict)
    with path.open() as file:
        for row in csv.DictReader(file):
            if row["metric_id"] == "1":
                count, day = float(row["count_c"]), float(row["time_since_start"])
                totals_by_experiment[row["experiment_id"]][day] = (
                    count,
                    count * float(row["mean_c"]),
                )
    series = []
    for totals_by_day in totals_by_experiment.values():
        days = sorted(totals_by_day)
        totals = np.array([(0, 0), *(totals_by_day[day] for day in days)]).T
        visitors, conversions = (
            np.diff(np.interp(np.arange(int(days[-1]) + 1), [0, *days], total)) for total in totals
        )
        series.append((conversions / np.maximum(visitors, 1)).clip(0, 0.7).tolist())
    return series


def make_asos_case(rates: list[float], lifted_arm: str | None, lift: float) -> Case:
    """Return a case that replays the daily `rates`. With a `lifted_arm`, they repeat until there
    is a verdict."""

    def get_rate(arm: str, now: float) -> float:
        return rates[int(now // DAY) % len(rates)] * (1 + lift * (arm == lifted_arm))

    case = Case(make_batch_job_model(get_rate, DEFAULT_DELAYS), lifted_arm, ASOS_VISITORS_PER_STEP)
    day_count = 1_000 if lifted_arm else len(rates)
    max_steps = day_count * DAY // ASOS_STEP_SECONDS
    return replace(case, step_seconds=ASOS_STEP_SECONDS, max_steps=max_steps)


def main() -> None:
    """Run the synthetic cases, or the ASOS replay."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--asos", type=Path, help="asos.csv")
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--only", default="", help="part of a case's name")
    arguments = parser.parse_args()
    print_header("Traffic", "Runs", "Right winner", "Wrong winner", "Wrong, and withdrawn")
    if arguments.asos is None:
        for name, case in CASES.items():
            if arguments.only in name:
                print_results(name, [case] * arguments.runs)
        return
    series = load_daily_rates(arguments.asos)
    print_results("No lift", [make_asos_case(rates, None, 0) for rates in series] * 3)
    print_results("30% on the slower arm", [make_asos_case(rates, "b", 0.3) for rates in series])
    print_results("30% on the faster arm", [make_asos_case(rates, "a", 0.3) for rates in series])


if __name__ == "__main__":
    main()
