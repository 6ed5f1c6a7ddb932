"""Describe single decisions, and read the audit log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection

from service.common.timestamps import to_datetime
from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.domain.log import REWARD_INDEX
from service.schemas.enums import AuditAction, OutcomeSource
from service.schemas.records import Audit, AuditEntry
from service.store import audit

DescribedOutcome = tuple[OutcomeSource, float | None]
"""Where an outcome comes from, and the value that counts so far."""


class AuditDetail(NamedTuple):
    """An audit entry's time in microseconds, its action and its decoded detail."""

    at: int
    action: AuditAction
    detail: dict[str, Any]


def describe_outcome(
    experiment: Experiment, decision: Decision, metric_index: int = REWARD_INDEX
) -> DescribedOutcome:
    """Describe `decision` of `experiment`, which has the events of the metric at `metric_index`."""
    if decision.is_void:
        return OutcomeSource.VOID, None
    design = experiment.config.metrics[metric_index].design
    is_awaited = design.sums_rewards or not decision.has_report
    if is_awaited and experiment.state.get_settlement(metric_index).is_unsettled(decision.seq):
        return OutcomeSource.PENDING, decision.value
    if decision.value is not None:
        source = OutcomeSource.CORRECTED if decision.is_corrected else OutcomeSource.REPORTED
        return source, decision.value
    default = design.reward.default
    return OutcomeSource.MISSING if default is None else OutcomeSource.DEFAULT, default


def describe_metric_outcomes(
    experiment: Experiment, seqs: range
) -> list[dict[str, DescribedOutcome]]:
    """Return the outcomes of each of the decisions `seqs` of `experiment`, by metric name."""
    outcomes: list[dict[str, DescribedOutcome]] = [{} for _ in seqs]
    for index, design in enumerate(experiment.design.metrics, 1):
        decisions = experiment.log.select_metric(index).scan_decisions(seqs.start - 1, len(seqs))
        for outcomes_by_name, decision in zip(outcomes, decisions, strict=True):
            outcomes_by_name[str(design.name)] = describe_outcome(experiment, decision, index)
    return outcomes


def read_audit_page(connection: Connection, experiment_id: int, after: int, limit: int) -> Audit:
    """Return up to `limit` audit entries of `experiment_id` that follow position `after`."""
    rows = audit.load_page(connection, experiment_id, after, limit + 1)
    entries = [
        AuditEntry(
            **row._asdict() | {"at": to_datetime(row.at), "detail": orjson.loads(row.detail)}
        )
        for row in rows[:limit]
    ]
    return Audit(entries=entries, next=entries[-1].position if len(rows) > limit else None)


def load_audit_details(
    connection: Connection, experiment_id: int, actions: Sequence[AuditAction]
) -> list[AuditDetail]:
    """Return the audit entries of `experiment_id` that have one of `actions`, oldest first."""
    rows = audit.load_by_actions(connection, experiment_id, [action.value for action in actions])
    return [AuditDetail(row.at, AuditAction(row.action), orjson.loads(row.detail)) for row in rows]
