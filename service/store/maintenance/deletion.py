"""Experiment deletion: mark the experiment as deleted, then purge its rows in chunks."""

from sqlalchemy import Connection, delete, select

from service.store.experiments import Stage, update_experiment
from service.store.tables import (
    audit,
    decisions,
    events,
    evidence,
    experiments,
    history,
    named_statistics,
    pending_upgrades,
    plans,
    states,
)

PURGE_CHUNK_SIZE = 2_000


def mark_deleted(connection: Connection, experiment_id: int) -> None:
    """Clear the definition and state of `experiment_id`, and release its key for reuse."""
    update_experiment(
        connection,
        experiment_id,
        key=f"~{experiment_id}",  # Not a valid key, so it cannot conflict with a user's.
        stage=Stage.DELETED,
        config="",
        fingerprints="",
        draw_secret=b"",
        token_secret=b"",
    )
    for table in (states, evidence, named_statistics, pending_upgrades, history):
        connection.execute(delete(table).where(table.c.experiment_id == experiment_id))


def find_deleted_id(connection: Connection) -> int | None:
    """Return the ID of one experiment that is deleted but not yet purged, if there is any."""
    query = select(experiments.c.id).where(experiments.c.stage == Stage.DELETED).limit(1)
    experiment_id: int | None = connection.scalar(query)
    return experiment_id


def purge_chunk(connection: Connection, experiment_id: int) -> None:
    """Delete one chunk of rows of the deleted `experiment_id`, or mark it purged if none remain.

    Does nothing if another replica holds the lock on the experiment.
    """
    lock_query = select(experiments.c.id).where(experiments.c.id == experiment_id)
    if connection.scalar(lock_query.with_for_update(skip_locked=True)) is None:
        return
    for table in (decisions, events, plans, audit):
        is_in_experiment = table.c.experiment_id == experiment_id
        order_column = table.c[1]  # The second column of the primary key.
        query = select(order_column).where(is_in_experiment).order_by(order_column).limit(1)
        start = connection.scalar(query)
        if start is not None:
            # Plan IDs are sparse, so a chunk of plans covers a wider range.
            end = start + (10 * PURGE_CHUNK_SIZE if table is plans else PURGE_CHUNK_SIZE)
            connection.execute(delete(table).where(is_in_experiment, order_column < end))
            return
    update_experiment(connection, experiment_id, stage=Stage.PURGED)
