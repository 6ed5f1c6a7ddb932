"""The interface through which the model reads and appends to the decision log."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Protocol, Self

from policies.core.plan import Plan
from service.domain.compiled_config import CompiledConfig
from service.domain.decision import Decision, EventKind
from service.domain.sampling import SINGLE_ARM, ArmSet, Sampler

REWARD_INDEX = 0
"""The reward's metric index. The named metrics follow in the order of the configuration."""


class EvidenceScope(StrEnum):
    """Which decisions a copy of the evidence includes. The values are stored."""

    VERDICT = "verdict"
    """Those that had settled by the stop."""
    SETTLED = "settled"
    """All that have settled, also after the stop."""
    WITH_UNCOUNTED = "with_uncounted"
    """As `SETTLED`, with each rejected or unconfirmed reward at the nearest valid value."""
    HOLDBACK = "holdback"
    """The settled decisions of the holdback."""


class PlanRow(NamedTuple):
    """A row of the plans table. `data` is the output of `Sampler.encode`."""

    experiment_id: int
    id: int
    arm_count: int
    data: bytes


class EventRow(NamedTuple):
    """A row of the events table."""

    experiment_id: int
    seq: int
    metric_index: int
    position: int
    kind: EventKind
    value: float | None
    occurred_at: int
    received_at: int
    event_id: str | None
    amount: float | None
    audit_position: int | None


@dataclass
class LogRows:
    """Rows that have yet to be appended."""

    plans: list[PlanRow] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    events: list[EventRow] = field(default_factory=list)


class DecisionLog(Protocol):
    """The log of all experiments, as one transaction sees it.

    A decision that is read has the events of the metric at `metric_index`, or else of the reward.
    """

    def scan_decisions(
        self, experiment_id: int, after_seq: int, count: int, metric_index: int
    ) -> list[Decision]:
        """Return up to `count` decisions of `experiment_id` that follow `after_seq`, in order."""

    def find_by_seq(self, keys: Collection[tuple[int, int]], metric_index: int) -> list[Decision]:
        """Return the decisions whose (experiment ID, sequence number) is in `keys`, in order."""

    def find_by_unit(self, keys: Collection[tuple[int, str]]) -> list[Decision]:
        """Return the decisions whose (experiment ID, unit) is in `keys`, in order."""

    def load_names(self, units: Collection[str]) -> Mapping[str, Sequence[str]]:
        """Return all names of each of `units` that has an alias, including that unit."""

    def load_plans(self, experiment_id: int, plan_ids: Collection[int]) -> Sequence[PlanRow]:
        """Return the rows of the plans `plan_ids` of the experiment `experiment_id`."""

    def load_sums(
        self, experiment_id: int, metric_index: int, scope: EvidenceScope | None
    ) -> bytes | None:
        """Return the stored evidence of `scope` for a metric of `experiment_id`, if there is any.

        A `scope` of None selects the `StatisticsState` of a named metric.
        """

    def append_rows(self, rows: LogRows) -> None:
        """Append `rows`, so that later reads include them."""


class ExperimentLog:
    """The part of a `DecisionLog` for `experiment_id`, with a cache of its decoded plans.

    It reads the reward's events, and `select_metric` gives a copy that reads those of a metric. An
    experiment can outlive a transaction, so `source` must be set to that of the current one.
    """

    def __init__(self, source: DecisionLog, experiment_id: int, config: CompiledConfig) -> None:
        self.source = source
        self.samplers: dict[int, Sampler] = {}
        self._experiment_id, self._metric_index = experiment_id, REWARD_INDEX
        self._design, self._follows_aliases = config.design, config.follows_aliases

    def select_metric(self, metric_index: int) -> Self:
        """Return a log of the metric at `metric_index`, which shares this one's `samplers`."""
        log = copy(self)
        log._metric_index = metric_index
        return log

    def scan_decisions(self, after_seq: int, count: int) -> list[Decision]:
        """Return up to `count` decisions that follow `after_seq`, in order."""
        return self.source.scan_decisions(self._experiment_id, after_seq, count, self._metric_index)

    def get_decision(self, seq: int) -> Decision:
        """Return decision `seq`, which must exist."""
        return self.scan_decisions(seq - 1, 1)[0]

    def find_by_seq(self, seqs: Iterable[int]) -> list[Decision]:
        """Return the decisions with the sequence numbers `seqs`, in order."""
        keys = [(self._experiment_id, seq) for seq in seqs]
        return self.source.find_by_seq(keys, self._metric_index)

    def find_by_unit(self, units: Collection[str]) -> list[Decision]:
        """Return the decisions of `units` and their aliases in order, with the reward's events."""
        names = set(units).union(*self.load_names(units).values())
        return self.source.find_by_unit({(self._experiment_id, name) for name in names})

    def load_names(self, units: Collection[str]) -> Mapping[str, Sequence[str]]:
        """Return all names of each of `units` that has an alias which applies here."""
        return self.source.load_names(units) if self._follows_aliases else {}

    def load_sums(self, scope: EvidenceScope | None) -> bytes | None:
        """Return the stored evidence of `scope`, if any. See `DecisionLog.load_sums` for None."""
        return self.source.load_sums(self._experiment_id, self._metric_index, scope)

    def prefetch_plans(self, plan_ids: Iterable[int | None]) -> None:
        """Load those `plan_ids` that are not cached, in one query."""
        uncached_ids = {
            plan_id for plan_id in plan_ids if plan_id is not None and plan_id not in self.samplers
        }
        if uncached_ids:
            for row in self.source.load_plans(self._experiment_id, uncached_ids):
                self.samplers[row.id] = Sampler.decode(row.data, row.arm_count, self._design)

    def get_sampler(self, plan_id: int) -> Sampler:
        """Return the sampler of `plan_id`, and load it if it is not cached."""
        if plan_id not in self.samplers:
            self.prefetch_plans([plan_id])
        return self.samplers[plan_id]

    def get_plan(self, plan_id: int | None) -> Plan | None:
        """Return the plan of `plan_id` with this metric's evidence terms; None if that is None."""
        if plan_id is None:
            return None
        sampler = self.get_sampler(plan_id)
        is_reward = self._metric_index == REWARD_INDEX
        return sampler.plan if is_reward else sampler.get_metric_plan(self._metric_index)

    def get_probability(self, decision: Decision) -> float:
        """Return the probability with which the arm of `decision` was drawn."""
        if decision.plan_id is None:
            return 1.0
        return self.get_sampler(decision.plan_id).probabilities[decision.arm]

    def get_eligible_arms(self, decision: Decision) -> ArmSet | None:
        """Return the arms that the request for `decision` allowed, or None if it allowed all."""
        if decision.plan_id is not None:
            return self.get_sampler(decision.plan_id).eligible_arms
        # A deterministic policy's restricted plans are always stored; see `planning.store_plan`.
        return None if self._design.is_deterministic else SINGLE_ARM
