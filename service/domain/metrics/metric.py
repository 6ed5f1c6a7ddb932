"""One measured outcome of an experiment's decisions. The reward is a metric too."""

from policies.core.plan import Plan
from service.domain.compiled_config import MetricConfig
from service.domain.log import REWARD_INDEX, EvidenceScope, ExperimentLog
from service.domain.reporting import Deadlines
from service.domain.state import ExperimentState, MetricState
from service.domain.statistics.metric import MetricStatistics
from service.domain.statistics.state import StatisticsState


class Metric:
    """The metric at `index`: its `config`, its cursor and counters from `state`, and its `sums`.

    `log` reads this metric's events. `name` is None for the reward. `window` and `grace` are as
    configured, in microseconds.
    """

    def __init__(
        self,
        index: int,
        config: MetricConfig,
        state: ExperimentState | MetricState,
        sums: StatisticsState,
        log: ExperimentLog,
    ) -> None:
        self.index, self.is_reward = index, index == REWARD_INDEX
        self.design, self.name, self.log = config.design, config.design.name, log
        self.window, self.grace = config.window, config.grace
        self.settlement, self.reporting = state.settlement, state.reporting
        self.traffic = state.traffic
        self.statistics = MetricStatistics(config.design, sums, state.settlement, log)
        self.deadlines = Deadlines(config.window, config.grace, state.reporting)

    @property
    def config_path(self) -> str:
        """Where this metric is in the configuration, for messages."""
        return "reward" if self.is_reward else f"metrics.{self.name}"

    @property
    def non_default_reward_count(self) -> int:
        """The number of reported outcomes that differ from the default."""
        return self.statistics.state.reward_count - self.traffic.default_count

    @property
    def expects_reports(self) -> bool:
        """False for a named metric whose default is its best outcome, as for errors."""
        family = self.design.reward
        has_best_default = family.default is not None and family.default <= family.origin
        return self.is_reward or not (family.goal == "minimize" and has_best_default)

    def list_skipped_decisions(
        self, scope: EvidenceScope = EvidenceScope.VERDICT
    ) -> list[tuple[Plan | None, int]]:
        """Return the plan and arm of each pending decision that `scope` has skipped."""
        settlement = self.settlement
        is_frozen = settlement.cursor_at_stop is not None and scope is EvidenceScope.VERDICT
        decisions = settlement.skipped_at_stop if is_frozen else settlement.skipped
        if scope is EvidenceScope.HOLDBACK:
            decisions = [row for row in decisions if settlement.is_in_holdback(row.seq)]
        return [(self.log.get_plan(skipped.plan_id), skipped.arm) for skipped in decisions]
