"""Each arm's mean and lifts on the reward or a metric, for the status and for Prometheus."""

from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from policies.core.arrays import Array
from policies.reporting.interim import estimate_interim_lifts
from policies.reporting.lifts import estimate_lifts, estimate_relative_lifts
from service.domain.experiment import Experiment
from service.domain.log import EvidenceScope
from service.domain.metrics.metric import Metric
from service.schemas.enums import GuardrailState


@dataclass(frozen=True)
class MetricEstimates:
    """The estimates of `metric`, with NaN where there is none.

    `mean` has one entry for each arm, and each lift has one row of (estimate, low, high).
    """

    metric: Metric
    mean: Array
    lift: Array
    relative_lift: Array
    interim_lift: Array
    relative_interim_lift: Array
    guardrail_states: list[GuardrailState | None]
    """None for the control, and for every arm if the metric is not a guardrail."""

    def list_arm_fields(self) -> list[dict[str, Any]]:
        """Return the fields of each arm's `MetricStatus`."""
        columns = (
            self.mean.tolist(),
            describe_lifts(self.lift, self.relative_lift),
            describe_lifts(self.interim_lift, self.relative_interim_lift),
            self.guardrail_states,
        )
        return [
            {
                "mean": replace_non_finite(mean),
                "lift": lift,
                "interim_lift": interim,
                "guardrail": state,
            }
            for mean, lift, interim, state in zip(*columns, strict=True)
        ]


def estimate_metric(
    experiment: Experiment, metric: Metric, lifts: Array | None = None
) -> MetricEstimates:
    """Return the estimates of `metric` in `experiment`. They depend only on the stored state.

    `lifts` are the absolute lifts on the settled outcomes, which are computed if it is None.
    """
    design, sums = metric.design, metric.statistics.state
    evidence = metric.statistics.evidence.get_scope(sums.latest_scope)
    skipped_decisions = metric.list_skipped_decisions(sums.latest_scope)
    unknown_lifts = relative_lifts = np.full((design.arm_count, 3), np.nan)
    if lifts is None:
        lifts = unknown_lifts
        if not (is_provisional(experiment, metric) or _may_lack_reports(metric)):
            lifts = estimate_lifts(design, evidence, skipped_decisions)
    if not np.isnan(lifts).all():
        relative_lifts = estimate_relative_lifts(design, evidence, skipped_decisions)
    # The means count outliers in full, unlike the statistics that allocation reads.
    moments = sums.counts.to_arm_statistics().compute_moments(design.reward.default)
    return MetricEstimates(
        metric,
        np.where(moments.count > 0, moments.mean, np.nan),
        lifts,
        relative_lifts,
        *estimate_interim_lifts(
            design, metric.statistics.get_arm_statistics(experiment.state.clock)
        ),
        guardrail_states=[
            experiment.guardrails.get_state(metric.index, arm)
            if design.guardrail and arm != design.control_index
            else None
            for arm in range(design.arm_count)
        ],
    )


def estimate_holdback_lifts(experiment: Experiment) -> tuple[Array, Array]:
    """Return each arm's lift and relative lift in the holdback, which `experiment` must have."""
    reward, scope = experiment.reward, EvidenceScope.HOLDBACK
    arguments = (
        experiment.design,
        reward.statistics.evidence.get_scope(scope),
        reward.list_skipped_decisions(scope),
    )
    return estimate_lifts(*arguments), estimate_relative_lifts(*arguments)


def describe_lifts(lifts: Array, relative_lifts: Array) -> list[dict[str, Any] | None]:
    """Return the fields of a `Lift`, or None, for each row of `lifts` and `relative_lifts`."""
    rows = zip(_describe_intervals(lifts), _describe_intervals(relative_lifts), strict=True)
    return [lift and lift | {"relative": relative_lift} for lift, relative_lift in rows]


def is_provisional(experiment: Experiment, metric: Metric) -> bool:
    """Whether the evidence of `metric` may lack overdue outcomes, while `experiment` runs."""
    return metric.reporting.provisional_through is not None and experiment.state.result is None


def replace_non_finite(value: float) -> float | None:
    """Return `value`, or None if it is not finite."""
    return value if isfinite(value) else None


def _may_lack_reports(metric: Metric) -> bool:
    """If every outcome is a default, the reports may not be arriving."""
    return metric.expects_reports and not metric.statistics.state.reward_count


def _describe_intervals(rows: Array) -> list[dict[str, Any] | None]:
    return [
        {"estimate": estimate, "low": low, "high": high} if isfinite(high - low) else None
        for estimate, low, high in rows.tolist()
    ]
