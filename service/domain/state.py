"""An experiment's mutable state: the row that every write transaction replaces."""

from typing import Self

from msgspec import field

from policies.core.plan_expiry import is_plan_expired
from policies.experiment.arm_limits import ArmStorage
from service.common.clock import MAX_CLOCK_STEP
from service.common.timestamps import SECOND
from service.domain.reporting import ReportingState
from service.domain.rollout.state import RolloutState
from service.domain.settlement_state import SettlementState
from service.domain.statistics.state import StatisticsState
from service.domain.stored_struct import InlinedStruct, StoredStruct
from service.domain.trial_state import TrialState
from service.schemas.enums import (
    ArmState,
    ExperimentStatus,
    Guarantee,
    GuardrailState,
    ResultReason,
)

MONITOR_INTERVAL = 30 * SECOND
UNSERVED_ARM_STATES = (ArmState.PAUSED, ArmState.RETIRED, ArmState.BLOCKED)
"""An arm in one of these states is not served, even to the units that are enrolled in it."""


class CurrentPlan(StoredStruct):
    """The plan that new units are drawn from, and the counts at which it expires."""

    id: int | None
    """None if `deterministic_arm` has probability 1; such a plan has no row."""
    deterministic_arm: int = field(name="sure_arm")
    expires_at_seq: int = field(name="until_seq")
    expires_at_outcome_count: int = field(name="until_heard")


class AllocationState(InlinedStruct):
    """What plan selection keeps between requests."""

    plan: CurrentPlan | None = None
    observed_outcome_count: int = field(default=0, name="heard")
    """Rewarded decisions, plus the expired ones if the reward's default is null."""
    feature_samples: dict[str, list[float]] = field(default_factory=dict)
    """The first distinct values of each numeric feature."""


class StoredResult(StoredStruct):
    """The result of a stopped experiment. Its JSON keys are also those of the API."""

    reason: ResultReason
    winner: str | None
    sample_count: int = field(name="samples")
    stopped_at: str
    """In ISO 8601 format."""
    delta: float | None
    guarantee: Guarantee
    statement: str
    started_at: str | None = None
    """The time of the first decision, in ISO 8601 format. None if it is not known."""


class StoppingState(InlinedStruct):
    """The result, and what has happened to it since the stop."""

    result: StoredResult | None = None
    is_unsupported: bool = field(default=False, name="unsupported")
    """Whether the evidence, after repairs or overdue rewards, no longer gives `result`."""
    is_contradicted: bool = field(default=False, name="contradicted")
    """Whether a holdback has shown the winner to be worse than the control."""
    status_before_stop: ExperimentStatus | None = None
    """Set if the stopping rule stopped the experiment, which may then resume."""
    withdrawn_result: StoredResult | None = None
    """The result that overdue rewards overturned, until there is a new one."""
    served_arm: int | None = field(default=None, name="serve")
    """The arm that an admin chose to serve after the stop."""
    repair_hold_until: int = field(default=0, name="repairing_until")
    """Until this time, an incomplete repair prevents a verdict."""
    paused_blocked_arms: list[int] = field(default_factory=list)
    """The blocked arms that were paused before, and will be again if their block is lifted."""
    excluded_arms: list[int] = field(default_factory=list)
    """The blocked arms that the design treats as retired. A result freezes this list."""


class TrafficCounters(InlinedStruct):
    """Counts of irregular requests, for the totals and the warnings."""

    late_count: int = field(default=0, name="late")
    overdue_count: int = field(default=0, name="overdue")
    """The late rewards that had occurred inside their window."""
    unmatched_count: int = field(default=0, name="unmatched")
    default_count: int = field(default=0, name="defaults_sent")
    """Rewards equal to the default. They indicate a caller that reports every outcome."""
    clipped_count: int = field(default=0, name="clipped")
    conflict_count: int = field(default=0, name="conflicts")
    """Rewards that were rejected because their decision already had another."""
    revision_count: int = field(default=0, name="revised")
    """Changes to settled decisions, other than repairs."""
    repeated_unit: tuple[int, int] | None = None
    """The decision of a unit that repeats too often to be one user, and the last such time."""
    alias_conflict_count: int = field(default=0, name="alias_conflicts")
    """Decisions whose unit has an earlier one under another name."""


class MetricState(StoredStruct, omit_defaults=True):
    """The part of a named metric that is in the state row. Its statistics have a row of their own.

    The first three fields have the same meaning as those of `ExperimentState` have for the reward.
    """

    settlement: SettlementState = field(default_factory=SettlementState)
    reporting: ReportingState = field(default_factory=ReportingState)
    traffic: TrafficCounters = field(default_factory=TrafficCounters)
    counted_seq: int = 0
    """The statistics include the decisions up to this one. No later one has an event."""
    evidence_terms: list[float] = field(default_factory=list)
    """What the next plan logs for this metric."""
    terms_expire_at: tuple[int, int] = (0, 0)
    """The decision count and the reward count at which `evidence_terms` are computed again."""
    guardrail_states: dict[int, GuardrailState] = field(default_factory=dict)
    """By arm. An arm that is absent is undecided."""


class MonitorState(InlinedStruct):
    """When the monitor checks the experiment, and which warnings it has announced."""

    next_check_at: int | None = field(default=None, name="watch_at")
    """None if nothing has changed since the last check."""
    checked_progress: int = field(default=0, name="watched")
    """`ExperimentState.progress` at the last check."""
    warning_codes: list[str] = field(default_factory=list, name="warnings")
    announced_at: dict[str, int] = field(default_factory=dict, name="warned_at")
    """By warning code."""


class ExperimentState(StoredStruct):
    """Everything about an experiment that changes, except its log and its evidence."""

    arms: list[ArmState]
    clock: int
    """The time of the latest transaction. It never decreases, as the log is ordered by time."""
    sums_rewards: bool = field(name="summed")
    """Whether more rewards may follow a decision's first, until its window closes."""
    statistics: StatisticsState

    status: ExperimentStatus = ExperimentStatus.RUNNING
    seq: int = 0
    """The sequence number of the last decision."""
    clock_rollback: tuple[int, int] | None = None
    """The wall clock went back to the first value from the second. A decision dated between them
    may have been made at any time from the first."""
    audit_count: int = field(default=0, name="audits")
    config_revision: int = field(default=0, name="revision")
    """Incremented whenever the compiled configuration changes."""
    has_amended_arms: bool = field(default=False, name="amended")
    """Whether an arm was ever added, retired or blocked."""
    keeps_period_sums: bool = False
    """As in `ArmStorage`. It is set when an arm is added."""
    omits_retired_pairs: bool = False
    """Whether the "pairs" part of the stored evidence omits the retired arms."""

    allocation: AllocationState = field(default_factory=AllocationState)
    settlement: SettlementState = field(default_factory=SettlementState)
    stopping: StoppingState = field(default_factory=StoppingState)
    reporting: ReportingState = field(default_factory=ReportingState)
    traffic: TrafficCounters = field(default_factory=TrafficCounters)
    monitor: MonitorState = field(default_factory=MonitorState)
    rollout: RolloutState = field(default_factory=RolloutState)
    trial: TrialState | None = None
    metrics: list[MetricState] = field(default_factory=list)
    """The named metrics, in the order of the configuration."""

    @classmethod
    def create_initial(cls, arm_count: int, now: int, *, sums_rewards: bool) -> Self:
        """Return the state of an experiment with `arm_count` arms that is created at `now`.

        `sums_rewards` is whether a decision's rewards are added up until its window closes.
        """
        statistics = StatisticsState.create_empty(arm_count)
        return cls([ArmState.ACTIVE] * arm_count, now, sums_rewards, statistics)

    @property
    def result(self) -> StoredResult | None:
        """None until the experiment stops."""
        return self.stopping.result

    @property
    def due_at(self) -> int | None:
        """When the timer must next advance the cursor of any metric, or act on a duration."""
        if not self.metrics and self.rollout.due_at is None:
            return self.settlement.due_at
        due_times = [metric.settlement.due_at for metric in self.metrics]
        due_times += self.settlement.due_at, self.rollout.due_at
        return min((due_at for due_at in due_times if due_at is not None), default=None)

    @property
    def progress(self) -> int:
        """A counter that grows with each decision and with each settlement."""
        return self.seq + self.settlement.cursor

    @property
    def unreported_count(self) -> int:
        """The number of decisions with no final reward, whether or not their deadline passed."""
        counts = self.statistics.counts
        incomplete_sum_count = self.sums_rewards * sum(counts.unsettled_rewards)
        return sum(counts.decisions) - self.statistics.reward_count + incomplete_sum_count

    @property
    def live_arm_count(self) -> int:
        """The number of arms that are not retired."""
        return len(self.arms) - self.arms.count(ArmState.RETIRED)

    def get_arm_storage(self) -> ArmStorage:
        """Return which sums are stored for the arms."""
        arms = self.arms if self.omits_retired_pairs else []
        retired_arms = (arm for arm, arm_state in enumerate(arms) if arm_state is ArmState.RETIRED)
        return ArmStorage(self.keeps_period_sums, frozenset(retired_arms))

    def get_settlement(self, metric_index: int) -> SettlementState:
        """Return the settlement state of the reward or of the named metric at `metric_index`."""
        return self.metrics[metric_index - 1].settlement if metric_index else self.settlement

    def is_plan_valid(self, plan: CurrentPlan) -> bool:
        """Whether `plan` has not expired."""
        outcome_count = self.allocation.observed_outcome_count
        return not is_plan_expired(
            self.seq, outcome_count, plan.expires_at_seq, plan.expires_at_outcome_count
        )

    def advance_clock(self, now: int) -> None:
        """Set `clock` to `now`; if `now` is much earlier, record the rollback instead."""
        if now >= self.clock:
            self.clock = now
        elif self.clock - now > MAX_CLOCK_STEP and (self.clock_rollback or (0, 0))[1] != self.clock:
            self.clock_rollback = now, self.clock

    def schedule_monitor_check(self) -> None:
        """Schedule a check within `MONITOR_INTERVAL`, or now if `progress` grew by a quarter."""
        monitor = self.monitor
        has_grown = self.progress > 1.25 * monitor.checked_progress + 100
        check_at = self.clock + (0 if has_grown else MONITOR_INTERVAL)
        if monitor.next_check_at is None or check_at < monitor.next_check_at:
            monitor.next_check_at = check_at
