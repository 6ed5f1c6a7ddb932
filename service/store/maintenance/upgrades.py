"""Queries for upgrading the statistics of experiments stored by an earlier release."""

from typing import NamedTuple

from sqlalchemy import Connection, and_, delete, select

from service.domain.decision import EventKind
from service.store.tables import decisions, events, pending_upgrades


class LateReport(NamedTuple):
    """The columns of a late event that an upgrade needs."""

    seq: int
    value: float
    amount: float | None
    event_id: str | None
    occurred_at: int
    received_at: int


def list_pending_ids(connection: Connection) -> list[int]:
    """Return the IDs of the experiments that need an upgrade."""
    return list(connection.scalars(select(pending_upgrades.c.experiment_id)))


def claim_pending_upgrade(connection: Connection, experiment_id: int) -> bool:
    """Delete the pending-upgrade row of `experiment_id`.

    Returns False if another replica has already done so.
    """
    is_in_experiment = pending_upgrades.c.experiment_id == experiment_id
    return connection.execute(delete(pending_upgrades).where(is_in_experiment)).rowcount > 0


def find_overdue_reports(
    connection: Connection, experiment_id: int, window: int, seqs: range
) -> list[LateReport]:
    """Return the rewards of `seqs` that are stored as late but occurred within `window`.

    `seqs` are sequence numbers of decisions in `experiment_id`. `window` is in microseconds from
    the decision.
    """
    join_condition = and_(
        decisions.c.experiment_id == events.c.experiment_id, decisions.c.seq == events.c.seq
    )
    query = (
        select(*(events.c[name] for name in LateReport._fields))
        .join(decisions, join_condition)
        .where(events.c.experiment_id == experiment_id, events.c.kind == EventKind.LATE.value)
        .where(events.c.seq >= seqs.start, events.c.seq < seqs.stop, events.c.metric == 0)
        .where(events.c.occurred_at - decisions.c.decided_at <= window)
        .order_by(events.c.seq, events.c.position)
    )
    return [LateReport(*row) for row in connection.execute(query)]
