"""The description of a repair, and its construction from a request."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from service.common.errors import build_invalid_request_error, build_wrong_state_error
from service.common.timestamps import to_datetime
from service.domain.decision import Decision, EventKind
from service.domain.experiment import Experiment
from service.domain.log import REWARD_INDEX
from service.domain.metrics.metric import Metric
from service.engine.protocol import Operation
from service.engine.rewards.recording import validate_reward_value
from service.engine.rewards.revisions import MAX_REVISED_BLOCKS
from service.engine.unit_of_work import UnitOfWork

REPAIR_CHUNK_SIZE = 2_000


@dataclass(frozen=True)
class Repair:
    """One event of `kind` with `value` for each decision in `seqs`, which is in ascending order.

    The event is logged for each of `metric_indices`. `audit_detail` goes into the audit entry.
    `max_chunk_size` counts events, and None means `REPAIR_CHUNK_SIZE`.
    """

    seqs: Sequence[int]
    kind: EventKind
    value: float | None
    audit_detail: dict[str, Any]
    max_chunk_size: int | None = None
    metric_indices: Sequence[int] = (REWARD_INDEX,)

    @property
    def chunk_starts(self) -> range:
        """The index in `seqs` at which each chunk starts."""
        event_count = self.max_chunk_size or REPAIR_CHUNK_SIZE
        return range(0, len(self.seqs), max(1, event_count // len(self.metric_indices)))

    def get_chunk(self, start: int) -> Sequence[int]:
        """Return the sequence numbers of the chunk at index `start`."""
        return self.seqs[start : start + self.chunk_starts.step]

    def load_unrepaired(self, experiment: Experiment, start: int) -> dict[int, list[Decision]]:
        """Return, by metric index, the decisions that the chunk at `start` has yet to change."""
        decisions_by_index = {}
        for index in self.metric_indices:
            decisions = experiment.load_metric(index).log.find_by_seq(self.get_chunk(start))
            if unrepaired := [decision for decision in decisions if self.would_change(decision)]:
                decisions_by_index[index] = unrepaired
        return decisions_by_index

    def would_change(self, decision: Decision) -> bool:
        """Whether the event would have any effect on `decision`."""
        if decision.is_void or self.kind is EventKind.VOID:
            return not decision.is_void
        if decision.uncounted or (decision.amounts and decision.unclipped_sum != (self.value or 0)):
            return True
        return decision.value != self.value or (self.value is None and not decision.is_corrected)


def build_correction(metric: Metric, decision: Decision, value: float | None) -> Repair:
    """Return the repair that sets `metric` of `decision` to `value`; None removes the outcome."""
    if decision.is_void:
        raise build_wrong_state_error(f"Cannot correct decision {decision.seq}: it is void.")
    valid_value = None if value is None else validate_reward_value(metric, value)
    if valid_value != value:
        raise build_invalid_request_error(
            f"value: {value:.15g} is outside the reward's range, and a correction is never "
            "clipped. Give the decision's whole outcome as it should count, not the change to it."
        )
    repair = _build_single_correction(decision, valid_value)
    if metric.is_reward:
        return repair
    detail = repair.audit_detail | {"metric": metric.name}
    return replace(repair, audit_detail=detail, metric_indices=(metric.index,))


def build_outcome_removal(decision: Decision) -> Repair:
    """Return the correction that leaves `decision` without an outcome, unless it is void."""
    return _build_single_correction(decision, None)


def build_unit_void(work: UnitOfWork, experiment: Experiment, units: Collection[str]) -> Repair:
    """Return the repair that voids the decisions of `units` and their aliases."""
    seqs = [decision.seq for decision in experiment.log.find_by_unit(units)]
    if len(seqs) < len(set(units)):
        work.get_protocol(experiment).check_allowed(Operation.VOID_UNKNOWN_UNITS)
    # Each of these decisions may be in a different block, which must be summed again.
    metrics = experiment.config.metrics
    has_blocks = any(metric.design.matches_exposures for metric in metrics)
    chunk_size = MAX_REVISED_BLOCKS if has_blocks else None
    return Repair(seqs, EventKind.VOID, None, {"decisions": seqs}, chunk_size, range(len(metrics)))


def build_range_void(work: UnitOfWork, experiment: Experiment, since: int, until: int) -> Repair:
    """Return the repair that voids the decisions made at or after `since` and before `until`."""
    work.get_protocol(experiment).check_allowed(Operation.VOID_TIME_RANGE)
    seqs = range(_find_first_seq(experiment, since), _find_first_seq(experiment, until))
    times = {"from": to_datetime(since), "to": to_datetime(until)}
    detail = times | {"first": seqs.start, "last": seqs.stop - 1}
    metric_indices = range(len(experiment.config.metrics))
    return Repair(seqs, EventKind.VOID, None, detail, metric_indices=metric_indices)


def _build_single_correction(decision: Decision, value: float | None) -> Repair:
    detail = {"decision": decision.seq, "to": value}
    return Repair([decision.seq], EventKind.CORRECTION, value, detail)


def _find_first_seq(experiment: Experiment, since: int) -> int:
    """The first decision made at or after `since`, or else the next sequence number."""

    def get_decided_at(seq: int) -> int:
        return experiment.log.get_decision(seq).decided_at

    # Decision times never decrease within an experiment.
    return bisect_left(range(1, experiment.state.seq + 1), since, key=get_decided_at) + 1
