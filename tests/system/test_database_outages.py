"""The database fails under load. The server returns 503, recovers and loses nothing."""

import json
import os
import resource
import signal
import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.support.client import ADMIN_KEY, assert_problem
from tests.support.postgresql import PostgresqlCluster
from tests.support.programs import wait_until
from tests.support.traffic import TrafficGenerator

FROM_SERVER_BACKENDS = "FROM pg_stat_activity WHERE application_name = 'armwise'"


@pytest.fixture
def dedicated_cluster():
    """A PostgreSQL cluster that the test may crash."""
    cluster = PostgresqlCluster()
    yield cluster
    cluster.remove()


def assert_unavailable_but_alive(server):
    response = server.api.post("/choose", json={"experiment": "tie"})
    assert_problem(response, 503, "database_unavailable")
    assert response.headers["retry-after"] == "1"
    wait_until(lambda: not server.is_ready())
    assert server.api.get("/healthz").status_code == 200


def set_file_size_limit(server, max_bytes):
    resource.prlimit(server.popen.pid, resource.RLIMIT_FSIZE, (max_bytes, resource.RLIM_INFINITY))


def test_locked_experiment_does_not_block_other_experiments(spawn_server, postgresql_url):
    api = spawn_server(postgresql_url).wait_until_ready().api
    api.create_experiment("locked")
    api.create_experiment("unlocked")
    with psycopg.connect(postgresql_url) as connection:
        connection.execute("SELECT 1 FROM states WHERE experiment_id = 1 FOR UPDATE")
        requests = [{"experiment": key} for key in ("locked", "unlocked", "locked")]
        results = api.request_json("POST", "/choose/batch", {"requests": requests})["results"]
    outcomes = [result.get("reason") or result["error"]["status"] for result in results]
    assert outcomes == [503, "assigned", 503]
    assert api.get_totals("unlocked")["decisions"] == 1
    assert api.choose_arm(key="locked")["reason"] == "assigned"


def test_server_recovers_from_postgresql_crash_disconnect_and_hang(dedicated_cluster, spawn_server):
    cluster = dedicated_cluster
    database_url = cluster.create_database()
    server = spawn_server(database_url).wait_until_ready()
    with TrafficGenerator(server) as traffic:
        traffic.wait_for_rewards()
        cluster.crash()
        assert_unavailable_but_alive(server)
        assert_problem(server.api.get("/experiments/tie"), 503)
        cluster.start()

        for _ in range(3):
            traffic.wait_for_rewards(30)
            cluster.execute_sql(f"SELECT pg_terminate_backend(pid) {FROM_SERVER_BACKENDS}")
        traffic.wait_for_rewards()

        backend_pids = [pid for (pid,) in cluster.execute_sql(f"SELECT pid {FROM_SERVER_BACKENDS}")]
        for pid in backend_pids:
            os.kill(pid, signal.SIGSTOP)
        try:
            assert_unavailable_but_alive(server)
        finally:
            for pid in backend_pids:
                os.kill(pid, signal.SIGCONT)
        traffic.wait_for_result(server)
    traffic.assert_matches_database(database_url)

    server.wait_until_ready()
    log_text = server.log_path.read_text()
    records = [json.loads(line) for line in log_text.splitlines() if line.startswith("{")]
    assert any("unavailable" in record["message"] for record in records)
    assert ADMIN_KEY not in log_text
    assert "private-" not in log_text  # The prefix of every generated unit.


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="requires Linux")
def test_server_recovers_from_full_disk(spawn_server, sqlite_url):
    """RLIMIT_FSIZE makes every write fail, and unlike a small mount it requires no privileges."""
    server = spawn_server(sqlite_url).wait_until_ready()
    with TrafficGenerator(server) as traffic:
        traffic.wait_for_rewards()
        set_file_size_limit(server, 8192)
        traffic.wait_for_rejections()
        assert_unavailable_but_alive(server)
        assert server.api.get_totals("tie")["decisions"] > 0
        set_file_size_limit(server, resource.RLIM_INFINITY)
        traffic.wait_for_result(server)
    traffic.assert_matches_database(sqlite_url)


def test_server_recovers_from_external_sqlite_lock(spawn_server, sqlite_url, tmp_path):
    server = spawn_server(sqlite_url).wait_until_ready()
    with TrafficGenerator(server) as traffic:
        traffic.wait_for_rewards()
        with closing(sqlite3.connect(tmp_path / "armwise.db", timeout=60)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            assert_unavailable_but_alive(server)
        traffic.wait_for_result(server)
    traffic.assert_matches_database(sqlite_url)
