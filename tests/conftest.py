"""Fixtures for databases and servers. A test that depends on `dialect` runs once per database."""

import gc
import os
import random
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

# The Makefile installs packages without bytecode. Unless the first import caches it, each of the
# interpreters that the suite starts compiles every dependency again, which triples its start-up.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

pytest.register_assert_rewrite("tests.support")

from policies.allocation import policy  # noqa: E402
from policies.experiment.design import Design  # noqa: E402
from service.store.database import Database  # noqa: E402
from service.store.maintenance.migrate import migrate_database  # noqa: E402
from tests.support.postgresql import PostgresqlCluster, get_database_name  # noqa: E402
from tests.support.process import ForkedServerProcess  # noqa: E402
from tests.support.server import InProcessServer  # noqa: E402

TESTS_DIRECTORY = Path(__file__).parent
DIRECTORY_ORDER = {"system": 0, "policies": 2}

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Run the system tests, which mostly wait, first, and the short policy tests last.

    All workers then stay busy until the end.
    """
    items.sort(
        key=lambda item: DIRECTORY_ORDER.get(item.path.relative_to(TESTS_DIRECTORY).parts[0], 1)
    )


def pytest_collection_finish():
    """Exclude imported modules from garbage collection and run it less often, as in production."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def rng():
    return random.Random(1)


@pytest.fixture
def coarse_plans(monkeypatch):
    """Replace plans after 10% growth instead of 2%. Error bounds hold for any plan length."""
    monkeypatch.setattr(policy, "PLAN_GROWTH_FRACTION", 0.1)


@pytest.fixture
def coarse_steps(monkeypatch, coarse_plans):
    """Like `coarse_plans`, and evaluate stopping after 5% growth instead of 1%.

    A simulation's cost is proportional to its number of plans and evaluations.
    """
    monkeypatch.setattr(
        Design, "get_next_check_count", lambda _design, count: count + max(1, count // 20)
    )


@pytest.fixture(scope="session")
def cluster():
    cluster = PostgresqlCluster(is_durable=False)
    yield cluster
    cluster.remove()


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/armwise.db"


@pytest.fixture
def postgresql_url(cluster):
    url = cluster.create_database()
    yield url
    cluster.drop_database(url)


@pytest.fixture(params=["sqlite", "postgresql"])
def dialect(request):
    return request.param


@pytest.fixture
def database_url(request, dialect):
    """An empty database."""
    return request.getfixturevalue(f"{dialect}_url")


def migrate_template(url):
    with closing(Database(url)) as database:
        migrate_database(database)


@pytest.fixture(scope="session")
def sqlite_template_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "armwise.db"
    migrate_template(f"sqlite:///{path}")
    return path


@pytest.fixture(scope="session")
def postgresql_template_name(cluster):
    url = cluster.create_database()
    migrate_template(url)
    return get_database_name(url)


@pytest.fixture
def migrated_database_url(request, dialect, sqlite_url):
    """A copy of a migrated template database, which is faster than running the migrations."""
    if dialect == "sqlite":
        template_path = request.getfixturevalue("sqlite_template_path")
        shutil.copy(template_path, sqlite_url.removeprefix("sqlite:///"))
        yield sqlite_url
    else:
        cluster = request.getfixturevalue("cluster")
        template_name = request.getfixturevalue("postgresql_template_name")
        url = cluster.create_database(f"TEMPLATE {template_name}")
        yield url
        cluster.drop_database(url)


@pytest.fixture
def server(migrated_database_url):
    """A server on each database. Its clock changes only through `server.advance_clock`."""
    with InProcessServer(migrated_database_url) as server:
        yield server


@pytest.fixture
def api(server):
    return server.api


@pytest.fixture(scope="module")
def shared_api(tmp_path_factory):
    """One SQLite server per module, for tests that do not depend on the database or clock."""
    with InProcessServer(f"sqlite:///{tmp_path_factory.mktemp('shared')}/armwise.db") as server:
        yield server.api


@pytest.fixture
def spawn_server(tmp_path):
    """A function that starts `armwise serve` processes, which are stopped after the test."""
    processes = []

    def start_process(url, *arguments):
        processes.append(ForkedServerProcess(tmp_path, url, *arguments))
        return processes[-1]

    yield start_process
    for process in processes:
        process.stop()
