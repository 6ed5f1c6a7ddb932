"""Server processes fail under load. Every acknowledged request must be in the database."""

import os
import signal

import psycopg
import pytest

from tests.support.process import ServerProcess
from tests.support.programs import wait_until
from tests.support.traffic import TrafficGenerator


@pytest.fixture
def child_server(tmp_path, postgresql_url):
    """A server that is a direct child of the test process, as `os.waitpid` requires."""
    server = ServerProcess(tmp_path, postgresql_url)
    yield server
    server.stop()


def is_experiment_locked(database_url, key):
    with psycopg.connect(database_url) as connection:
        unlocked_rows = connection.execute(
            "SELECT 1 FROM states WHERE experiment_id = "
            "(SELECT id FROM experiments WHERE key = %s) FOR UPDATE SKIP LOCKED",
            [key],
        )
        return unlocked_rows.fetchone() is None


def try_suspend_with_lock(server, database_url, key):
    """Suspend `server` and return True if it holds the lock of `key`; otherwise resume it."""
    server.popen.send_signal(signal.SIGSTOP)
    os.waitpid(server.popen.pid, os.WUNTRACED)
    # The first check can see the lock of a transaction whose commit is already in progress.
    if is_experiment_locked(database_url, key) and is_experiment_locked(database_url, key):
        return True
    server.popen.send_signal(signal.SIGCONT)
    return False


def test_sigkill_loses_no_acknowledged_request(spawn_server, database_url):
    server = spawn_server(database_url).wait_until_ready()
    with TrafficGenerator(server) as traffic:
        for _ in range(3):
            traffic.wait_for_rewards()
            server.kill()
            server.start().wait_until_ready()
        traffic.wait_for_result(server)
    traffic.assert_matches_database(database_url)


def test_graceful_shutdown_acknowledges_every_stored_decision(spawn_server, database_url):
    server = spawn_server(database_url).wait_until_ready()
    with TrafficGenerator(server) as traffic:
        traffic.wait_for_result(server)
        server.popen.terminate()
        server.popen.wait(30)
    traffic.assert_matches_database(database_url)
    acknowledged_count = sum(key == "tie" for key, _unit in traffic.choices)
    server.start().wait_until_ready()
    assert server.api.get_totals("tie")["decisions"] == acknowledged_count


def test_replicas_start_concurrently_and_survive_sigkill_of_one(spawn_server, postgresql_url):
    servers = [spawn_server(postgresql_url) for _ in range(3)]
    with TrafficGenerator(*(server.wait_until_ready() for server in servers)) as traffic:
        traffic.wait_for_rewards()
        servers[0].kill()
        traffic.wait_for_rewards()
        servers[0].start().wait_until_ready()
        traffic.wait_for_result(servers[1])
    traffic.assert_matches_database(postgresql_url)


def test_two_workers_behind_pgbouncer_lose_no_request(spawn_server, cluster, postgresql_url):
    with cluster.run_pgbouncer(postgresql_url) as pgbouncer_url:
        server = spawn_server(pgbouncer_url, "--workers", "2").wait_until_ready()
        with TrafficGenerator(server) as traffic:
            traffic.wait_for_rewards(200)
            traffic.wait_for_result(server)
        server.stop()
    traffic.assert_matches_database(postgresql_url)


def test_lock_of_suspended_replica_blocks_one_experiment_and_expires(
    child_server, spawn_server, postgresql_url
):
    suspended, healthy = child_server, spawn_server(postgresql_url)
    api = healthy.wait_until_ready().api
    api.create_experiment("unlocked")
    with TrafficGenerator(suspended.wait_until_ready()) as traffic:
        traffic.wait_for_rewards()
        wait_until(lambda: try_suspend_with_lock(suspended, postgresql_url, "tie"))
        try:
            assert api.choose_arm(key="unlocked")["reason"] == "assigned"
            requests = [{"experiment": "tie"}, {"experiment": "unlocked"}]
            results = api.request_json("POST", "/choose/batch", {"requests": requests})["results"]
            assert results[1]["reason"] == "assigned"
            body = {"experiment": "tie", "unit": 1}
            wait_until(lambda: api.post("/choose", json=body).is_success)
        finally:
            suspended.popen.send_signal(signal.SIGCONT)
        traffic.wait_for_result(suspended)
    traffic.assert_matches_database(postgresql_url)
