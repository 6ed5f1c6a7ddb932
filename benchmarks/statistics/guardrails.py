"""Guardrails at delta = 0.05: python -m benchmarks.statistics.guardrails

The default takes about 8 minutes. With --full, every cell is simulated, with 1,000 runs.
"""

import sys
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from benchmarks.common.instances import build_study
from benchmarks.common.tables import print_header, print_row
from policies.experiment.fallback import NO_ARM
from policies.simulation.rollout.verdicts import find_wrong_winners
from policies.simulation.simulate import run_simulations
from tests.support.guardrail_cases import ADDITIVE_DRIFT, GuardrailCase

RUN_COUNT = 300
FULL_RUN_COUNT = 1_000
POLICIES = ("thompson", "track_and_stop")
DRIFTS = (None, "cycle", "fade", "jump")
SETTINGS = (
    (2, "bernoulli", "margin"),
    (4, "bernoulli", "relative_margin"),
    (2, "exponential", "relative_margin"),
    (4, "exponential", "margin"),
)
"""The arm count, the metric and the margin. Any two of them occur in every combination."""
BLOCK_SCENARIOS = {
    "2 arms": ([0.10, 0.11], [0.01, 0.02]),
    "4 arms, one best": ([0.10, 0.12, 0.10, 0.15], [0.01, 0.01, 0.01, 0.02]),
    "4 arms, near tie": ([0.10, 0.101, 0.10, 0.11], [0.01, 0.01, 0.01, 0.02]),
}
"""The means of the reward and of the errors. The last arm converts best, and doubles the errors."""
BLOCK_HORIZON = 200_000


def print_rates(
    title: str,
    measure_rate: Callable[[GuardrailCase], float],
    run_count: int,
    stride: int,
    drifts: tuple[str | None, ...] = DRIFTS,
) -> None:
    """Print `measure_rate` of `run_count` runs for each setting, at every `stride`th drift."""
    print_header(title, *(drift or "no drift" for drift in drifts))
    for (policy_index, policy), (index, setting) in product(
        enumerate(POLICIES), enumerate(SETTINGS)
    ):
        cells = (
            f"{measure_rate(GuardrailCase(policy, *setting, drift, runs=run_count)):.1%}"
            if (policy_index + index + drift_index) % stride == 0
            else ""
            for drift_index, drift in enumerate(drifts)
        )
        arm_count, family, margin_field = setting
        print_row(f"`{policy}`, {arm_count} arms, {family}, `{margin_field}`", *cells)


def measure_miss_rate(case: GuardrailCase) -> float:
    """Return the share of the intervals of `case` that ever miss, among those that ever exist."""
    miss_rate, interval_rate = case.measure_miss_rates()
    return float(miss_rate / interval_rate)


def print_block_times(run_count: int, stride: int) -> None:
    """Print when a doubled error rate is blocked in `run_count` runs, and what wins afterwards.

    Each policy and scenario is simulated without drift and under a cycle, or at a `stride` of 2,
    under one of them.
    """
    print_header(
        "Errors 1% to 2%, margin 0.2%", "Blocked", "Median", "90%", "Winner", "Wrong winner"
    )
    errors = {"goal": "minimize", "default": 0, "guardrail": {"margin": 0.002}}
    for index, (policy, name) in enumerate(product(POLICIES, BLOCK_SCENARIOS)):
        means, error_rates = BLOCK_SCENARIOS[name]
        for drift in (None, "cycle")[index % stride :: stride]:
            study = build_study(
                {"policy": policy, "stopping": {}, "metrics": {"errors": errors}},
                means=means,
                metrics={"errors": error_rates},
                drift=drift and {"type": drift},
                horizon=BLOCK_HORIZON,
                runs=run_count,
            )
            design = study.experiment.build_design()
            results = run_simulations(design, study)
            assert results.guardrails is not None
            blocked_at = results.guardrails.blocked_at[:, -1]
            is_blocked = np.isfinite(blocked_at)
            is_wrong = find_wrong_winners(design, results, np.array(error_rates) < 0.02)
            print_row(
                f"`{policy}`, {name}, {drift or 'no drift'}",
                f"{is_blocked.mean():.1%}",
                *(f"{time:,.0f}" for time in np.quantile(blocked_at[is_blocked], (0.5, 0.9))),
                f"{(results.winner != NO_ARM)[is_blocked].mean():.1%}",
                f"{is_wrong[is_blocked].mean():.1%}",
            )


def print_tables(*, is_full: bool) -> None:
    """Print every table: with `is_full` all of its cells, and otherwise a balanced subset."""
    run_count, stride = (FULL_RUN_COUNT, 1) if is_full else (RUN_COUNT, 2)
    for title, harm, table_stride in (
        ("equal to the control", 0, stride**2),
        ("exactly at the margin", 1, stride),
    ):
        measure_rate = partial(GuardrailCase.measure_false_block_rate, harm=harm)
        print_rates(f"Blocks an arm that is {title}", measure_rate, run_count, table_stride)
    title = "An arm just beyond the margin wins"
    print_rates(title, GuardrailCase.measure_harmful_winner_rate, run_count, stride)
    title = "A relative interval ever misses (the margin is unused)"
    print_rates(title, measure_miss_rate, run_count, stride, (*DRIFTS, ADDITIVE_DRIFT))
    print_block_times(run_count, stride)


if __name__ == "__main__":
    print_tables(is_full="--full" in sys.argv[1:])
