"""Transaction rollback, and the consistency of cached state across replicas and restores."""

import asyncio
import shutil

from service.engine.commands import Change
from service.schemas.requests import Choose
from tests.support.client import assert_problem, assert_state_matches_log
from tests.support.server import InProcessServer


def test_failing_command_is_rolled_back_without_affecting_others(server):
    server.api.create_experiment()
    choose_command = Choose(experiment="e")

    def mutate_then_raise(_unit_of_work, experiment):
        experiment.state.seq += 1000
        raise ZeroDivisionError

    async def submit_concurrently():
        queue = server.service.runtime.write_queue
        commands = (choose_command, Change("e", mutate_then_raise), choose_command, choose_command)
        return await asyncio.gather(*(queue.submit([command]) for command in commands))

    results = [result for (result,) in server.run_coroutine(submit_concurrently())]
    assert results.pop(1).status == 500
    assert [result["reason"] for result in results] == ["assigned"] * 3
    assert server.api.get_totals()["decisions"] == 3
    assert_state_matches_log(server.url)


def test_decision_id_lost_in_restore_matches_no_later_decision(sqlite_url, tmp_path):
    database_path, backup_path = tmp_path / "armwise.db", tmp_path / "backup.db"
    with InProcessServer(sqlite_url) as server:
        server.api.create_experiment()
    shutil.copy(database_path, backup_path)
    with InProcessServer(sqlite_url) as server:
        lost_choice = server.api.choose_arm("first")
    shutil.copy(backup_path, database_path)
    with InProcessServer(sqlite_url, now=server.now + 1) as server:
        server.api.choose_arm("second")
        assert_problem(server.api.post_reward(lost_choice, 1), 404)


def test_changes_are_immediately_visible_to_another_replica(postgresql_url):
    with InProcessServer(postgresql_url) as first, InProcessServer(postgresql_url) as second:
        first.api.create_experiment()
        second.api.choose_arm()
        first.api.post_action("arms", name="c", payload=3)
        assert second.api.choose_arm(eligible=["c"])["payload"] == 3
        first.api.delete("/experiments/e")
        first.api.create_experiment(arms="xy")
        assert second.api.choose_arm()["arm"] in "xy"
