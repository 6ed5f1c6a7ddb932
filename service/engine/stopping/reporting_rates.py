"""Compare how often each arm's outcomes are reported, for a caller that reports every outcome."""

import numpy as np

from policies.core.arrays import Array
from policies.reporting.diagnostics import find_outlier_arm
from policies.stopping.rule import Stopping
from service.domain.metrics.metric import Metric

MIN_DEFAULT_SHARE = 0.1
"""If a smaller share of rewards equals the default, the caller reports only conversions."""
MIN_COMPLETE_RATE = 0.9


class ReportingRates:
    """The share of the settled decisions with a report of `metric`: `by_arm`, and `pooled`."""

    def __init__(self, metric: Metric) -> None:
        self._metric, self._counts = metric, metric.statistics.state.counts
        self._reported_counts = np.array(self._counts.rewards) - self._counts.unsettled_rewards
        self._settled_counts = self._reported_counts + self._counts.expired
        self.by_arm = self._reported_counts / np.maximum(self._settled_counts, 1)
        self.pooled = self._reported_counts.sum() / max(self._settled_counts.sum(), 1)

    def find_outlying_arm(self) -> int | None:
        """Return the arm whose rate differs significantly from `pooled`, or None."""
        metric = self._metric
        min_default_count = MIN_DEFAULT_SHARE * metric.statistics.state.reward_count
        reports_defaults = metric.traffic.default_count >= min_default_count > 0
        # If only conversions are reported, the reporting rate is the measured outcome itself.
        if metric.design.reward.default is not None and not reports_defaults:
            return None
        return find_outlier_arm(self._reported_counts, self._settled_counts, self.pooled)

    def would_change_leader(self, is_candidate: Array, stopping: Stopping | None) -> bool:
        """Whether the leader in `is_candidate` changes if lost rewards have the reported mean.

        The control leads unless an arm passes the margin that the objective of `stopping` sets.
        """
        family = self._metric.design.reward
        if family.default is None or self.by_arm.max() < MIN_COMPLETE_RATE:
            return False
        reported_mean = self._counts.to_arm_statistics().mean
        counted_mean = family.default + (reported_mean - family.default) * self.by_arm
        scores = family.sign * np.array((counted_mean, reported_mean))
        scores, control = np.where(is_candidate, scores, -np.inf), self._metric.design.control_index
        is_control = np.arange(len(is_candidate)) == control
        is_changed = any(
            len(set((scores + margin * is_control).argmax(axis=-1))) > 1
            for margin in _list_control_margins(stopping, reported_mean[control])
        )
        return is_changed and self.find_outlying_arm() is not None


def _list_control_margins(stopping: Stopping | None, control_mean: float) -> tuple[float, ...]:
    """The differences from the control at which the answer to `stopping.objective` changes."""
    if stopping is None or stopping.objective == "best_arm":
        return (0,)
    tolerance = float(stopping.compute_tolerance(control_mean))
    return (0, tolerance) if stopping.objective == "superiority" else (-tolerance,)
