"""Objectives and relative tolerances at delta = 0.05: python -m benchmarks.statistics.objectives

The default takes about 12 minutes. With --full, every setting is simulated, with 2,000 runs.
"""

import sys
from itertools import product

import numpy as np

from benchmarks.common.instances import run_study
from benchmarks.common.tables import format_mean, print_header, print_row
from policies.stopping.guardrail import Guardrail, GuardrailRule
from tests.policies.builders import build_rate_evidence
from tests.support.objective_cases import ERRORS, ObjectiveCase
from tests.support.policy_helpers import build_design

RUN_COUNT = 500
FULL_RUN_COUNT = 2_000
POLICIES = ("track_and_stop", "thompson")
FACTORS = (POLICIES, (2, 4), ("bernoulli", "exponential"), ("tolerance", "relative_tolerance"))
DRIFTS = ("fade", "jump", "cycle")
SAMPLE_SCENARIOS = {
    "Two tied challengers, 15% better": [0.2, 0.2, 0.23, 0.23],
    "One challenger, 15% better": [0.2, 0.2, 0.2, 0.23],
    "All equal": [0.2] * 4,
}
SAMPLE_SETTINGS = (
    ("track_and_stop", "best_arm"),
    ("track_and_stop", "superiority"),
    ("uniform", "superiority"),
    ("thompson", "superiority"),
)
SAMPLE_HORIZON = 400_000
RELATIVE_TOLERANCE = 0.1


def print_error_rates(run_count: int, *, is_full: bool) -> None:
    """Print how often each verdict is wrong in `run_count` runs, without drift and with it.

    Unless `is_full`, half of the settings are used, in which any three factors take all values.
    """
    print_header("Wrong: constant, drifting", *(f"`{reason}`" for reason in ERRORS))
    all_levels = product((0, 1), repeat=len(FACTORS))
    for index, levels in enumerate(row for row in all_levels if is_full or sum(row) % 2):
        policy, arm_count, family, field = (
            factor[level] for factor, level in zip(FACTORS, levels, strict=True)
        )
        drift = "ramp" if field == "tolerance" else DRIFTS[index % len(DRIFTS)]
        cases = [
            ObjectiveCase(policy, arm_count, family, field, case_drift, runs=run_count)
            for case_drift in (None, drift)
        ]
        cells = (
            ", ".join(f"{case.measure_error_rate(reason):.1%}" for case in cases)
            for reason in ERRORS
        )
        print_row(f"`{policy}`, {arm_count} arms, {family}, `{field}`, {drift}", *cells)


def print_challenger_error_rates(run_count: int) -> None:
    """Print best_arm's errors between challengers in `run_count` runs, under each drift."""
    print_header("Wrong `within_tolerance`: 4 arms, bernoulli, `relative_tolerance`", *DRIFTS)
    for policy in POLICIES:
        cases = (
            ObjectiveCase(policy, 4, "bernoulli", "relative_tolerance", drift, 50_000, run_count)
            for drift in DRIFTS
        )
        rates = (case.measure_error_rate("within_tolerance") for case in cases)
        print_row(f"`{policy}`", *(f"{rate:.1%}" for rate in rates))


def print_sample_counts(run_count: int) -> None:
    """Print the mean samples to a verdict in `run_count` runs, at a 10% relative tolerance."""
    titles = (f"`{objective}`, `{policy}`" for policy, objective in SAMPLE_SETTINGS)
    print_header("Samples: 4 arms, control at 0.2", *titles)
    for name, means in SAMPLE_SCENARIOS.items():
        cells = []
        for policy, objective in SAMPLE_SETTINGS:
            stopping = {"objective": objective, "relative_tolerance": RELATIVE_TOLERANCE}
            experiment = {"policy": policy, "stopping": stopping}
            simulation = run_study(experiment, means=means, horizon=SAMPLE_HORIZON, runs=run_count)
            cells.append(format_mean(simulation.samples))
        print_row(name, *cells)


def print_bet_comparison() -> None:
    """Print the outcomes, with no noise, that show an equal arm to be within a relative margin.

    The direct bet of non_inferiority is compared with a guardrail's bound on the control's mean.
    """
    print_header("Outcomes to show an equal arm within", "Direct bet", "Bound on the mean")
    counts = np.geomspace(100, 1e6, 4_000)
    for margin in (0.02, 0.05, 0.1, 0.2):
        stopping = {"objective": "non_inferiority", "relative_tolerance": margin}
        design = build_design(2, policy="uniform", stopping=stopping)
        evidence = build_rate_evidence(design, np.full((len(counts), 2), 0.2), counts[:, None])
        result = design.evaluate_stopping(evidence, np.ones((len(counts), 2), dtype=bool))
        guardrail = GuardrailRule(Guardrail(relative_margin=margin), design.reward, 2, 0, 0.05, 1)
        has_passed = guardrail.evaluate_evidence(evidence).pass_ratio[:, 1] >= 1
        required_counts = (2 * counts[mask][0] for mask in (result.reason > 0, has_passed))
        print_row(f"{margin:.0%} of 0.2", *(f"{count:,.0f}" for count in required_counts))


def print_tables(*, is_full: bool) -> None:
    """Print every table: with `is_full` all settings, and otherwise a balanced subset."""
    run_count = FULL_RUN_COUNT if is_full else RUN_COUNT
    print_error_rates(run_count, is_full=is_full)
    print_challenger_error_rates(run_count)
    print_sample_counts(run_count)
    print_bet_comparison()


if __name__ == "__main__":
    print_tables(is_full="--full" in sys.argv[1:])
