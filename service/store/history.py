"""Queries on an experiment's history: a time series, downsampled to a bounded length."""

from sqlalchemy import Connection, delete, select

from service.store import bulk
from service.store.tables import history


def insert_point(
    connection: Connection, experiment_id: int, at: int, progress: int, point: str, max_count: int
) -> None:
    """Store the JSON `point` of `experiment_id` at timestamp `at`, and downsample to `max_count`.

    Downsampling deletes the interior point whose neighbours are closest, measured as the sum of
    their relative distances in time and in `progress`.
    """
    bulk.insert_rows(connection, history, [(experiment_id, at, progress, point)], replace=True)
    is_in_experiment = history.c.experiment_id == experiment_id
    query = select(history.c.at, history.c.progress).where(is_in_experiment).order_by(history.c.at)
    rows = list(connection.execute(query))

    def compute_gap(index: int) -> float:
        previous_row, next_row = rows[index - 1], rows[index + 1]
        time_gap = (next_row.at - previous_row.at) / (at - rows[0].at + 1)
        progress_gap = (next_row.progress - previous_row.progress) / (progress + 1)
        return float(time_gap + progress_gap)

    while len(rows) > max_count:
        removed_row = rows.pop(min(range(1, len(rows) - 1), key=compute_gap))
        connection.execute(delete(history).where(is_in_experiment, history.c.at == removed_row.at))


def load_points(connection: Connection, experiment_id: int) -> list[str]:
    """Return the points of `experiment_id` as JSON strings, oldest first."""
    query = select(history.c.point).where(history.c.experiment_id == experiment_id)
    return list(connection.scalars(query.order_by(history.c.at)))
