"""Queries on a trial's append-only hash chain."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from service.store import bulk
from service.store.tables import chain


class ChainRow(NamedTuple):
    """A row of the `chain` table."""

    experiment_id: int
    position: int
    record: str
    hash: str


def insert_records(connection: Connection, rows: Sequence[ChainRow]) -> None:
    """Insert `rows`. The caller computes their positions and hashes."""
    bulk.insert_rows(connection, chain, rows)


def load_page(connection: Connection, experiment_id: int, after: int, count: int) -> list[ChainRow]:
    """Return up to `count` records of `experiment_id` that follow position `after`, in order."""
    is_in_page = chain.c.position.between(after + 1, after + count)
    query = select(chain).where(chain.c.experiment_id == experiment_id, is_in_page)
    return [ChainRow(*row) for row in connection.execute(query.order_by(chain.c.position))]
