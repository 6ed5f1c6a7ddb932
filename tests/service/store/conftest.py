"""Fixtures for the tests of the store."""

import gzip
import json
import sqlite3
from contextlib import closing

import psycopg
import pytest

from service.store.database import Database
from service.store.maintenance.migrate import migrate_database
from tests.support.mock_server import MockReply, run_mock_server
from tests.support.releases.save_databases import SAVED_DIRECTORY


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        migrate_database(database)
        yield database


@pytest.fixture
def saved(file_name):
    return json.loads(gzip.decompress((SAVED_DIRECTORY / file_name).read_bytes()))


@pytest.fixture
def receiver():
    with run_mock_server(lambda _request: MockReply(503)) as mock_server:
        yield mock_server


@pytest.fixture
def restored_url(file_name, saved, receiver, request):
    """A fresh copy of the saved database."""
    dump, dialect = saved["dump"], file_name.split(".")[-3]
    if "webhook" in saved:
        # Another process may own the saved port by now, so messages go to this test's receiver.
        url_literal = f"'{saved['webhook']['url']}'"
        assert dump.count(url_literal) == 1
        dump = dump.replace(url_literal, f"'{receiver.url}'")
    url = request.getfixturevalue(f"{dialect}_url")
    if dialect == "sqlite":
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(dump)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(dump)
    return url
