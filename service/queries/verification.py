"""Compare an experiment's stored statistics with a rebuild from its log."""

import numpy as np
from msgspec.structs import astuple, fields

from policies.core.arrays import Array
from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.domain.statistics.counts import ArmCounts
from service.domain.statistics.state import StatisticsState
from service.engine.rebuild import create_empty_rebuild, rebuild_statistics


def find_log_mismatches(experiment: Experiment) -> list[str]:
    """Describe each statistic that differs from the log by more than rounding error."""
    return _find_metric_mismatches(experiment, experiment.reward) + [
        f"{metric.config_path}: {mismatch}"
        for metric in experiment.metrics.load_all()
        for mismatch in _find_metric_mismatches(experiment, metric)
    ]


def _find_metric_mismatches(experiment: Experiment, metric: Metric) -> list[str]:
    state, stored = experiment.state, metric.statistics.state
    prefix = create_empty_rebuild(metric)
    prefix.sums.origins = stored.origins  # The Gram matrices are relative to these.
    rebuilt = rebuild_statistics(experiment, metric, prefix=prefix)
    sums = rebuilt.sums

    def is_close(stored_values: object, rebuilt_values: object, scale: float = 0) -> bool:
        actual, expected = np.asarray(stored_values, float), np.asarray(rebuilt_values, float)
        # Voided decisions leave rounding errors in the stored sums.
        magnitude = max(1.0, scale, stored.voided_count / 100, np.abs(expected).max(initial=0))
        is_same_shape = actual.shape == expected.shape
        return is_same_shape and bool(np.allclose(actual, expected, 1e-9, 1e-11 * magnitude))

    totals = {
        "decisions": (state.seq, rebuilt.decision_count),
        "late rewards": (metric.traffic.late_count, rebuilt.late_count),
        "alias conflicts": (metric.traffic.alias_conflict_count, rebuilt.alias_conflict_count),
        "voided decisions": (stored.voided_count, sums.voided_count),
        "settled outcomes": (stored.settled_count, sums.settled_count),
    }
    mismatches = [
        f"{name}: {stored_count} stored, {logged_count} in the log"
        for name, (stored_count, logged_count) in totals.items()
        if stored_count != logged_count
    ]
    # The rounding error of squared deviations is proportional to the raw squares.
    arm_sums = zip(sums.counts.reward_sums, sums.counts.rewards, strict=True)
    max_raw_square = max(total * total / max(count, 1) for total, count in arm_sums)
    for field in fields(ArmCounts):
        scale = 1e-3 * max_raw_square * (field.name == "squared_deviations")
        values = getattr(stored.counts, field.name), getattr(sums.counts, field.name)
        if not is_close(*values, scale):
            mismatches.append(f"the arms' {field.encode_name} differ from the log")
    if not is_close(_list_period_sums(experiment, stored), _list_period_sums(experiment, sums)):
        mismatches.append("the outcomes by period differ from the log")
    if not is_close(_list_limited_sums(stored), _list_limited_sums(sums)):
        mismatches.append("the rewards with outliers replaced differ from the log")
    for scope, evidence in rebuilt.evidence_by_scope.items():
        stored_parts = metric.statistics.evidence.get_scope(scope).parts
        mismatches += [
            f"the evidence's {name} differ from the log, in the scope {scope}"
            for name, part in evidence.parts.items()
            if not is_close(stored_parts[name], part)
        ]
    if (seq := rebuilt.first_mismatched_seq) is not None:
        mismatches.append(f"the logged arm of decision {seq} differs from a replay of its draw")
    return mismatches


def _list_limited_sums(statistics: StatisticsState) -> tuple[list[float], ...]:
    limited_sums = statistics.outliers.limited_sums
    return astuple(limited_sums) if limited_sums else ()


def _list_period_sums(experiment: Experiment, statistics: StatisticsState) -> list[Array]:
    schedule, now = experiment.design.period_schedule, experiment.state.clock
    if (periods := statistics.periods.to_statistics(schedule, now)) is None:
        return []
    sets = periods.eligible_sets
    return [periods.count, periods.excess, *((*sets.count, *sets.excess) if sets else ())]
