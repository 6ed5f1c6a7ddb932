"""Drop a PostgreSQL database, and restore it with the commands in docs/backups.md."""

import re
import shlex
import subprocess
from pathlib import Path

from tests.support.client import ApiClient, assert_problem, assert_state_matches_log
from tests.support.programs import find_program, wait_until
from tests.support.server import InProcessServer
from tests.support.trial import TrialDriver

BACKUP_GUIDE_PATH = Path(__file__).parents[2] / "docs/backups.md"


def run_documented_command(program_name, database_url, working_directory):
    """Run the one command line of the backup guide that starts with `program_name`."""
    (line,) = re.findall(rf"^{program_name} (.*)$", BACKUP_GUIDE_PATH.read_text(), re.MULTILINE)
    arguments = [word.replace("$ARMWISE_DATABASE_URL", database_url) for word in shlex.split(line)]
    subprocess.run([find_program(program_name), *arguments], cwd=working_directory, check=True)


def test_outage_is_reported_and_restore_discards_later_writes(
    cluster, postgresql_url, tmp_path, caplog
):
    caplog.set_level("INFO", "service")
    server, database_name = InProcessServer(postgresql_url), postgresql_url.rpartition("/")[2]
    server.api.create_experiment(reward={"window_seconds": 100, "grace_seconds": 60})
    backed_up_choice, occurred_at = server.api.choose_arm("backed-up"), server.format_time()
    trial = TrialDriver(server.api, "t")
    run_documented_command("pg_dump", postgresql_url, tmp_path)

    lost_kit = trial.enrol_participants(1)[0]["kit"]
    server.api.send_reward(backed_up_choice, 1)
    lost_choice = server.api.choose_arm("lost")
    server.api.post_action("voids", units=["lost"], reason="a dry run", dry_run=True)
    server.api.post_action("pause")
    routes = [record.fields["route"] for record in caplog.records if record.msg == "Changed"]
    assert routes == ["POST /experiments", "POST /experiments", "POST /experiments/e/pause"]

    cluster.execute_sql(f"DROP DATABASE {database_name} WITH (FORCE)")
    cluster.execute_sql(f"CREATE DATABASE {database_name}")
    for _ in range(2):
        assert_problem(server.api.post("/choose", json={"experiment": "e"}), 503)
    wait_until(lambda: "armwise_database_up 0" in server.api.get("/metrics").text)
    assert 'route="/choose",status="503"} 2' in server.api.get("/metrics").text

    # A supervisor starts a replica before the restore, and a deployment script writes to it.
    server.restart(down_seconds=1_000)
    server.api.create_experiment("early")
    server.stop()
    run_documented_command("pg_restore", postgresql_url, tmp_path)
    server.start()
    server.run_timers()

    api = server.api
    assert api.get("/experiments/early").status_code == 404
    assert api.choose_arm("lost")["reason"] == "assigned"
    lost_reward = {"decision_id": lost_choice["decision_id"], "value": 1}
    assert_problem(api.post("/reward", json=lost_reward), 404)
    assert api.send_reward(backed_up_choice, 1, occurred_at=occurred_at) == "recorded"
    assert_state_matches_log(postgresql_url)
    assert api.choose_arm("another", "t")["kit"] != lost_kit
    with ApiClient(server.address, trial.creation_response["custodian_key"]) as custodian:
        assert_problem(custodian.get(f"/experiments/t/kits/{lost_kit}?reason=emergency"), 404)
    server.stop()
