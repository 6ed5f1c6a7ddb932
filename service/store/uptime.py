"""Queries on the heartbeat row that all replicas share."""

from typing import NamedTuple

import orjson
from sqlalchemy import Connection, select, update

from service.common.clock import JUMP_ADOPTION_DELAY, MAX_CLOCK_STEP
from service.domain.uptime import Outage
from service.store.tables import uptime


class HeartbeatRow(NamedTuple):
    """The timestamp of the last heartbeat, if any, and the recent outages."""

    seen_at: int | None
    outages: list[Outage]


def load_heartbeat(connection: Connection, *, lock: bool) -> HeartbeatRow | None:
    """Return the heartbeat row. With `lock`, lock it, or return None if it is already locked."""
    query = select(uptime.c.seen_at, uptime.c.outages)
    row = connection.execute(query.with_for_update(skip_locked=True) if lock else query).first()
    if row is None:
        return None
    return HeartbeatRow(row.seen_at, [(start, end) for start, end in orjson.loads(row.outages)])


def load_seen_at(connection: Connection) -> int | None:
    """Return the timestamp of the last heartbeat, or None if there has been none."""
    seen_at: int | None = connection.scalar(select(uptime.c.seen_at))
    return seen_at


def is_time_confirmed(connection: Connection, wall_time: int) -> bool:
    """Return whether `wall_time` agrees with the last heartbeat, or lies in a recent outage.

    The second case occurs when a service starts with a clock that is ahead, records the difference
    as an outage, and the clock is then corrected.
    """
    seen_at, outages = load_heartbeat(connection, lock=False) or (None, [])
    return seen_at is not None and (
        abs(wall_time - seen_at) <= MAX_CLOCK_STEP
        or any(
            start <= wall_time < end and seen_at - end < JUMP_ADOPTION_DELAY
            for start, end in outages
        )
    )


def save_heartbeat(connection: Connection, seen_at: int, outages: list[Outage]) -> None:
    """Overwrite the heartbeat row with the timestamp `seen_at` and the recent `outages`.

    Each outage is a (start, end) pair. All times are in microseconds.
    """
    connection.execute(
        update(uptime).values(seen_at=seen_at, outages=orjson.dumps(outages).decode())
    )
