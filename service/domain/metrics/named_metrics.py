"""An experiment's named metrics, which are loaded and brought up to date only when they are used.

A choice therefore does no work for them. A metric counts the new decisions in bulk, from the log,
at its next use or once it is `MAX_UNCOUNTED_DECISIONS` behind.
"""

from collections.abc import Collection

import msgspec

from policies.core.plan_expiry import is_plan_expired
from service.domain.compiled_config import CompiledConfig
from service.domain.log import ExperimentLog
from service.domain.metrics.metric import Metric
from service.domain.state import ExperimentState, MetricState
from service.domain.statistics.draws import group_draws
from service.domain.statistics.state import StatisticsState

MAX_UNCOUNTED_DECISIONS = 1_000
TERMS_GROWTH_DIVISOR = 25
"""A metric's evidence terms expire when its decisions or outcomes grow by 1 part in this many."""


class NamedMetrics:
    """The metrics of `config` other than the reward. `state` and `log` are the experiment's.

    The methods that return metrics require that the log holds every decision up to `state.seq`.
    """

    def __init__(self, config: CompiledConfig, state: ExperimentState, log: ExperimentLog) -> None:
        self.indices = range(1, len(config.metrics))
        self._config, self._state, self._log = config, state, log
        self._loaded: dict[int, Metric] = {}
        self._used: dict[int, Metric] = {}
        """The metrics that were returned, and so may have changed, since the last save."""

    def get_state(self, index: int) -> MetricState:
        """Return the stored state of the metric at `index`, without loading its statistics."""
        return self._state.metrics[index - 1]

    def load_metric(self, index: int) -> Metric:
        """Return the metric at `index`, with every decision counted."""
        return self._load_metrics((index,))[0]

    def load_all(self) -> list[Metric]:
        """Return all named metrics, with every decision counted."""
        return self._load_metrics(self.indices)

    def list_used(self) -> list[Metric]:
        """Return the metrics that may have changed since the last save."""
        return list(self._used.values())

    def list_evidence_terms(self) -> list[float]:
        """Return the terms that a new plan logs, for each metric in turn."""
        if not self._config.design.tracks_pairwise_sums:
            return []
        return [term for state in self._state.metrics for term in state.evidence_terms]

    def replace_config(self, config: CompiledConfig, log: ExperimentLog) -> None:
        """Switch to `config` and its `log`. To add an arm, first load all metrics' evidence."""
        self._config, self._log = config, log
        for index, previous in self._loaded.items():
            # After a block a metric stays the same object, as its cursor may be advancing.
            has_same_arms = previous.design.arm_count == config.design.arm_count
            if has_same_arms and previous.grace == config.metrics[index].grace:
                continue
            metric = self._build_metric(index, previous.statistics.state)
            metric.statistics.evidence.copy_loaded_scopes(previous.statistics.evidence)
            self._loaded[index] = self._used[index] = metric

    def prepare_save(self) -> list[Metric]:
        """Update each metric's part of the state, and return the metrics that must be saved."""
        if not self.indices:
            return []
        seq = self._state.seq
        for state, config in zip(self._state.metrics, self._config.metrics[1:], strict=True):
            if state.settlement.due_at is None and state.settlement.cursor < seq:
                state.settlement.due_at = self._state.clock + config.window + config.grace
            if seq - state.counted_seq >= MAX_UNCOUNTED_DECISIONS or not state.evidence_terms:
                self.load_all()
        metrics, self._used = self.list_used(), {}
        for metric in metrics:
            self._update_evidence_terms(metric)
        return metrics

    def _load_metrics(self, indices: Collection[int]) -> list[Metric]:
        metrics = []
        for index in indices:
            if (metric := self._loaded.get(index)) is None:
                metric = self._loaded[index] = self._build_metric(index, self._load_sums(index))
            metric.log.source, metric.log.samplers = self._log.source, self._log.samplers
            self._used[index] = metric
            metrics.append(metric)
        self._count_new_decisions(metrics)
        return metrics

    def _load_sums(self, index: int) -> StatisticsState:
        if data := self._log.select_metric(index).load_sums(None):
            return msgspec.json.decode(data, type=StatisticsState)
        return StatisticsState.create_empty(self._config.design.arm_count)

    def _build_metric(self, index: int, sums: StatisticsState) -> Metric:
        config, log = self._config.metrics[index], self._log.select_metric(index)
        return Metric(index, config, self.get_state(index), sums, log)

    def _count_new_decisions(self, metrics: list[Metric]) -> None:
        """The metrics that have counted the same decisions share one read of the log."""
        seq = self._state.seq
        metrics_by_seq: dict[int, list[Metric]] = {}
        for metric in metrics:
            state = self.get_state(metric.index)
            if state.counted_seq < seq:
                metrics_by_seq.setdefault(state.counted_seq, []).append(metric)
                state.counted_seq = seq
        for counted_seq, lagging_metrics in metrics_by_seq.items():
            log, design = lagging_metrics[0].log, lagging_metrics[0].design
            decisions = log.scan_decisions(counted_seq, seq - counted_seq)
            has_sets = bool(self._state.statistics.periods.eligible_sets)
            groups = group_draws(decisions, design.period_schedule, log, has_eligible_sets=has_sets)
            for metric in lagging_metrics:
                metric.statistics.add_draws(groups)

    def _update_evidence_terms(self, metric: Metric) -> None:
        state, sums = self.get_state(metric.index), metric.statistics.state
        seq, reward_count = state.counted_seq, sums.reward_count
        if is_plan_expired(seq, reward_count, *state.terms_expire_at):
            statistics = sums.counts.to_arm_statistics(sums.outliers.limited_sums)
            state.evidence_terms = metric.design.compute_standardisation(statistics).tolist()
            state.terms_expire_at = (
                seq + seq // TERMS_GROWTH_DIVISOR + 1,
                reward_count + reward_count // TERMS_GROWTH_DIVISOR + 1,
            )
