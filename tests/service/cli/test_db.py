"""`armwise db copy` and `armwise db backup`."""

from tests.support.client import assert_state_matches_log, make_bernoulli_sampler
from tests.support.process import run_cli_subprocess
from tests.support.server import InProcessServer
from tests.support.traffic import TrafficGenerator


def test_copy_round_trips_between_sqlite_and_postgresql(sqlite_url, postgresql_url, tmp_path, rng):
    server = InProcessServer(sqlite_url)
    server.api.create_experiment(
        arms=["a", "größe"],
        policy="uniform",
        reward={"type": "bounded", "low": 0, "high": 1},
        metrics={"clicks": {}},
    )
    server.api.send_rewards(server.api.choose_arms(2500), lambda _arm: rng.random())
    server.api.create_experiment("done", policy="uniform")
    server.api.run_until_stopped(make_bernoulli_sampler(rng, a=0.1, b=0.9), "done")

    for index, target_url in enumerate((postgresql_url, f"sqlite:///{tmp_path}/back.db")):
        unit = f"DOM\\{index}"
        choice = server.api.choose_arm(unit)
        server.api.request_json("POST", "/aliases", {"unit": f"user-{index}", "alias": unit})
        server.api.send_reward(choice, 1, metric="clicks")
        expected_statuses = [server.api.get_status(key) for key in ("e", "done")]
        server.stop()
        result = run_cli_subprocess("db", "copy", server.url, target_url)
        assert f"Copied {2 + index} experiments" in result.stdout, result.stderr

        server = InProcessServer(target_url)
        assert [server.api.get_status(key) for key in ("e", "done")] == expected_statuses
        assert server.api.choose_arm(unit) == choice | {"reason": "repeat"}
        assert server.api.choose_arm(f"user-{index}") == choice | {"reason": "repeat"}
        assert server.api.send_reward(choice, 1, metric="clicks") == "duplicate"
        assert server.api.send_reward(choice, 1) == "recorded"
        server.api.create_experiment(f"new-{index}")
        assert_state_matches_log(target_url)
    server.stop()

    result = run_cli_subprocess("db", "copy", sqlite_url, postgresql_url)
    assert result.returncode == 1
    assert postgresql_url in result.stderr
    assert "empty" in result.stderr


def test_copy_rejects_source_that_is_in_use_or_missing(spawn_server, database_url, tmp_path):
    spawn_server(database_url).wait_until_ready()
    missing_path, target_path = tmp_path / "missing.db", tmp_path / "copy.db"
    for source in (database_url, missing_path):
        assert run_cli_subprocess("db", "copy", source, target_path).returncode == 1
    assert not target_path.exists()
    assert not missing_path.exists()


def test_backup_under_load_contains_all_acknowledged_rewards(spawn_server, sqlite_url, tmp_path):
    server = spawn_server(sqlite_url).wait_until_ready()
    backup_path = tmp_path / "saved ?#.db"
    with TrafficGenerator(server) as traffic:
        traffic.wait_for_rewards()
        acknowledged_count = server.api.get_totals("tie")["rewards"]
        assert run_cli_subprocess("db", "backup", backup_path, data_dir=tmp_path).returncode == 0
    overwrite_result = run_cli_subprocess("db", "backup", backup_path, data_dir=tmp_path)
    assert overwrite_result.returncode == 1
    assert str(backup_path) in overwrite_result.stderr

    restored = InProcessServer(f"sqlite:///{backup_path.rename(tmp_path / 'restored.db')}")
    assert restored.api.get_totals("tie")["rewards"] >= acknowledged_count
    restored.stop()
    assert_state_matches_log(restored.url, "tie")
