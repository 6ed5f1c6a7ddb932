"""Read and write the heartbeat, from which all replicas learn of outages."""

from sqlalchemy import Connection

from service.domain.uptime import Uptime
from service.store import uptime


def load_uptime(connection: Connection) -> Uptime:
    """Return the uptime as of the last heartbeat."""
    heartbeat_at, outages = uptime.load_heartbeat(connection, lock=False) or (None, [])
    return Uptime(heartbeat_at or 0, tuple(outages))


def write_heartbeat(connection: Connection, now: int) -> tuple[Uptime, int]:
    """Record that the service can write at `now`. Also returns the duration of an ended outage."""
    heartbeat = uptime.load_heartbeat(connection, lock=True)
    if heartbeat is None:  # Another replica is writing it.
        return load_uptime(connection), 0
    heartbeat_at, outages = heartbeat
    updated, outage_duration = Uptime(heartbeat_at or 0, tuple(outages)).add_heartbeat(now)
    uptime.save_heartbeat(connection, now, list(updated.outages))
    return updated, outage_duration
