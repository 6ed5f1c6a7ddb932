"""Verdicts on real shop experiments: python -m benchmarks.statistics.asos_metrics PATH/asos.csv

The data are from Liu, Cardoso, Couturier and McCoy (2021), Datasets for Online Controlled
Experiments, CC BY 4.0. Metric 1 is the reward, and metrics 2 to 4 are guardrails to maximize.

The file has cumulative counts, means and variances, in which a user's values keep growing, so the
difference of two snapshots is not a sample of new users. Each snapshot is therefore evaluated as
one settled sample: every arm has two groups of outcomes, at 0 and at one positive value, that match
its count, mean and variance. The arms' probabilities are their shares of the users, and outcomes
are standardised by the snapshot's pooled moments. There are no bets on rivals, which must be named
before the draw. A metric without a variance in a snapshot is not tested there.

In some snapshots one arm's row is stale or incomplete. Those are omitted, unless `--keep-spikes`.
"""

import argparse
import csv
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.common.tables import print_header, print_row
from policies.core.arrays import Array, normalize_weights
from policies.core.evidence import Evidence, OutcomeGroups
from policies.core.plan import Plan
from policies.core.statistics import ArmStatistics
from policies.experiment.design import Design
from policies.experiment.metric_design import MetricDesign
from policies.experiment.options import Options
from policies.reporting.lifts import estimate_relative_lifts

GUARDRAIL_METRIC_IDS = ("2", "3", "4")
RELATIVE_MARGINS = (0.02, 0.01, 0.0)
MAX_SPIKE_Z_SCORE = 3
"""Consecutive snapshots share most users, so their differences agree within a standard error."""

Snapshot = dict[str, Array]
"""By metric ID: the count, mean and variance of each arm, (3, arms), with the control first."""


@dataclass(frozen=True)
class Conclusion:
    """How an experiment ended, and the day if it did. `blocks` describes each blocked arm."""

    outcome: str
    day: float | None
    blocks: list[str]

    def format_cell(self) -> str:
        """Return the text for the table."""
        ending = self.outcome if self.day is None else f"{self.outcome}, day {self.day:g}"
        return ending + "".join(f"; {block}" for block in self.blocks)


def load_experiments(path: Path) -> dict[str, dict[float, Snapshot]]:
    """Return the snapshots in the file at `path` that cover every arm, by experiment and day."""
    rows_by_key: defaultdict[tuple[str, float, str], list[dict[str, str]]] = defaultdict(list)
    variant_ids = defaultdict(set)
    with path.open() as file:
        for row in csv.DictReader(file):
            day = round(float(row["time_since_start"]), 1)
            rows_by_key[row["experiment_id"], day, row["metric_id"]].append(row)
            variant_ids[row["experiment_id"]].add(row["variant_id"])
    experiments: dict[str, dict[float, Snapshot]] = {name: {} for name in sorted(variant_ids)}
    for (name, day, metric_id), rows in sorted(rows_by_key.items()):
        rows.sort(key=lambda row: row["variant_id"])
        cells = [
            [rows[0][f"{column}_c"], *(row[f"{column}_t"] for row in rows)]
            for column in ("count", "mean", "variance")
        ]
        if len(rows) == len(variant_ids[name]) and all(map(all, cells)):
            experiments[name].setdefault(day, {})[metric_id] = np.array(cells, dtype=float)
    return experiments


def remove_spikes(snapshots: dict[float, Snapshot]) -> dict[float, Snapshot]:
    """Return `snapshots` without those in which a difference departs from both its neighbours."""
    spike_days = set()
    for metric_id in ("1", *GUARDRAIL_METRIC_IDS):
        days = [day for day, snapshot in snapshots.items() if metric_id in snapshot]
        if len(days) < 3:
            continue
        count, mean, variance = np.stack([snapshots[day][metric_id] for day in days], axis=1)
        mean_variance = variance / count
        threshold = MAX_SPIKE_Z_SCORE * np.sqrt(mean_variance + mean_variance[:, :1])[1:-1]
        steps = np.diff(mean - mean[:, :1], axis=0)
        min_step = np.minimum(np.abs(steps[:-1]), np.abs(steps[1:]))
        is_spike = (steps[:-1] * steps[1:] < 0) & (min_step > threshold)
        spike_days.update(np.array(days[1:-1])[is_spike.any(axis=-1)])
    return {day: snapshot for day, snapshot in snapshots.items() if day not in spike_days}


def build_design(is_blocked: Array, relative_margin: float | None) -> Design:
    """Return the design without the arms in `is_blocked`; no `relative_margin`, no guardrails."""
    metric = {"type": "gaussian", "default": 0, "guardrail": {"relative_margin": relative_margin}}
    metrics = None if relative_margin is None else dict.fromkeys(GUARDRAIL_METRIC_IDS, metric)
    options = Options.model_validate({"policy": "uniform", "metrics": metrics})
    arm_names = ["control", *(f"treatment {index}" for index in range(1, len(is_blocked)))]
    return Design(options, arm_names, 0, is_blocked)


def build_evidence(design: MetricDesign, moments: Array) -> Evidence:
    """Return the evidence of `design` for outcomes with each arm's count, mean and variance."""
    count, mean, variance = moments
    statistics = ArmStatistics(count, count, mean, count * variance, 0 * count)
    plan = Plan(normalize_weights(count), design.compute_standardisation(statistics))
    positive_value = np.ones_like(mean) if design.reward.is_bounded else mean + variance / mean
    positive_count = count * mean / positive_value
    outcomes = OutcomeGroups(
        count.shape,
        np.tile(np.arange(len(count)), 2),
        np.concatenate((positive_value, 0 * positive_value)),
        np.concatenate((positive_count, count - positive_count)),
    )
    evidence = design.create_evidence()
    design.add_outcomes(evidence, plan, outcomes)
    return evidence


def replay_experiment(
    snapshots: dict[float, Snapshot], relative_margin: float | None
) -> Conclusion:
    """Apply the guardrails at `relative_margin`, and the stopping rule, to each of `snapshots`."""
    arm_count = next(iter(snapshots.values()))["1"].shape[-1]
    is_blocked, active = np.zeros(arm_count, dtype=bool), np.ones(arm_count, dtype=bool)
    design = build_design(is_blocked, relative_margin)
    has_passed = np.zeros((len(design.metrics), arm_count), dtype=bool)
    blocks: list[str] = []
    outcome = "none"
    for day, snapshot in snapshots.items():
        for index, metric in enumerate(design.metrics):
            assert metric.guardrail is not None
            if metric.name not in snapshot:
                continue
            result = metric.guardrail.evaluate_evidence(
                build_evidence(metric, snapshot[metric.name])
            )
            has_passed[index] |= result.pass_ratio >= 1
            for arm in np.flatnonzero((result.breach_ratio >= 1) & ~is_blocked):
                is_blocked[arm] = True
                blocks.append(f"metric {metric.name} blocks {design.arm_names[arm]}, day {day:g}")
                design, active = build_design(is_blocked, relative_margin), ~is_blocked
        if is_blocked[1:].all():
            return Conclusion("blocked", day, blocks)
        verdict = design.evaluate_stopping(build_evidence(design, snapshot["1"]), active)
        active, winner, outcome = verdict.active, int(verdict.winner), "none"
        if verdict.reason:
            if winner == 0 or not relative_margin or has_passed[:, winner].all():
                return Conclusion("treatment" if winner else "control", day, blocks)
            outcome = "held"
    return Conclusion(outcome, None, blocks)


def format_final_lift(moments: Array) -> str:
    """Return the relative lift of the best treatment in the reward's `moments`."""
    design = build_design(np.zeros(moments.shape[-1], dtype=bool), None)
    lifts = estimate_relative_lifts(design, build_evidence(design, moments))
    estimate, low, high = lifts[np.nanargmax(lifts[:, 0])]
    return f"{estimate:+.1%} ({low:+.1%}, {high:+.1%})"


def main() -> None:
    """Print one row for each experiment, and the number with each outcome."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep-spikes", action="store_true")
    arguments = parser.parse_args()
    margins = (None, *RELATIVE_MARGINS)
    titles = ["No guardrails", *(f"Margin {margin:.0%}" for margin in RELATIVE_MARGINS)]
    outcome_counts: list[Counter[str]] = [Counter() for _ in margins]
    experiments = load_experiments(arguments.data)
    total_count = sum(map(len, experiments.values()))
    if not arguments.keep_spikes:
        experiments = {name: remove_spikes(snapshots) for name, snapshots in experiments.items()}
    print(f"{sum(map(len, experiments.values())):,} of {total_count:,} snapshots")
    print_header("Experiment", "Arms", "Days", "Users", "Final lift in metric 1", *titles)
    for name, snapshots in experiments.items():
        last_day = max(snapshots)
        moments = snapshots[last_day]["1"]
        conclusions = [replay_experiment(snapshots, margin) for margin in margins]
        for counts, conclusion in zip(outcome_counts, conclusions, strict=True):
            counts[conclusion.outcome] += 1
        size = moments.shape[-1], f"{last_day:g}", f"{moments[0].sum():,.0f}"
        print_row(
            name, *size, format_final_lift(moments), *map(Conclusion.format_cell, conclusions)
        )
    print_header("Outcome", *titles)
    for outcome in ("treatment", "control", "blocked", "held", "none"):
        print_row(outcome, *(counts[outcome] for counts in outcome_counts))


if __name__ == "__main__":
    main()
