"""`armwise verify` for an experiment. tests/service/trials/test_bundle.py covers bundles."""

from sqlalchemy import update

from service.store.tables import events
from tests.support.markers import sqlite_only
from tests.support.process import invoke_cli


@sqlite_only
def test_verify_exits_with_1_if_the_log_was_modified(server):
    server.api.create_experiment()
    server.api.send_rewards(server.api.choose_arms(30), 1)
    result = invoke_cli(server.api, "verify", "e")
    assert result.exit_code == 0
    assert "30 decisions" in result.stdout

    with server.database.begin_write() as (connection, _):
        connection.execute(update(events).where(events.c.seq == 5).values(value=0))
    assert invoke_cli(server.api, "verify", "e").exit_code == 1
