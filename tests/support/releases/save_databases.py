"""Save a small database of each kind: python -m tests.support.releases.save_databases NAME

Run it for each release that changes the schema. Never replace a released file.
"""

import gzip
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.client import make_bernoulli_sampler
from tests.support.mock_server import MockReply, run_mock_server
from tests.support.postgresql import PostgresqlCluster
from tests.support.programs import find_program
from tests.support.releases import saved_scenarios
from tests.support.server import InProcessServer
from tests.support.trial import TrialDriver

SAVED_DIRECTORY = Path(__file__).parents[2] / "service/store/saved"
SAMPLED_UNITS = ("p0", "p1", "p2", "p19")


def populate_database(url):
    """Add every scenario, and return the values that a later release must reproduce."""
    with (
        run_mock_server(lambda _request: MockReply(503)) as receiver,
        InProcessServer(url, private_webhooks=True) as server,
    ):
        api, rng = server.api, random.Random(1)
        creation_bodies = record_creation_bodies(api)
        webhook = api.request_json("POST", "/webhooks", {"url": receiver.url})
        expected = add_basic_scenarios(api, rng) | add_extended_scenarios(server, rng)
        server.run_monitor()
        return expected | {
            "now": server.now,
            "listed": api.request_json("GET", "/experiments")["experiments"],
            "creation_bodies": creation_bodies,
            "configs": {key: api.get_status(key)["config"] for key in creation_bodies},
            "webhook": webhook | api.request_json("GET", "/webhooks")["webhooks"][0],
        }


def record_creation_bodies(api):
    """Return a dictionary that gains, by key, each body that `api` sends to POST /experiments."""
    creation_bodies = {}

    def record_body(request):
        if (request.method, request.url.path) == ("POST", "/experiments"):
            body = json.loads(request.content)
            creation_bodies[body["key"]] = body

    api.event_hooks["request"].append(record_body)
    return creation_bodies


def add_basic_scenarios(api, rng):
    sample_outcome = make_bernoulli_sampler(rng, a=0.3, b=0.35, c=0.3)
    api.create_experiment(policy="track_and_stop")
    api.run_until_stopped(sample_outcome, max_decisions=150)
    api.post_action("arms", name="c")
    choice = api.choose_arm("größe")
    api.choose_arm("bot")
    api.post_action("voids", units=["bot"], reason="a bot")
    api.create_experiment("won", policy="uniform")
    api.run_until_stopped(make_bernoulli_sampler(rng, a=0, b=1), "won")
    api.create_experiment(
        "personal", features={"age": "number"}, reward={"type": "poisson", "aggregate": "sum"}
    )
    for age in range(20):
        api.send_reward(api.choose_arm(key="personal", context={"age": age}), age, event_id="order")
    trial = TrialDriver(api, "trial", design={"max_participants": 20, "superiority": 1})
    trial.enrol_participants(12)
    trial.report_outcomes(lambda _arm: rng.randint(0, 1), 7)
    return {"choice": choice, "custodian": trial.creation_response["custodian_key"]}


def add_extended_scenarios(server, rng):
    api = server.api
    saved_scenarios.add_policies(api, rng)
    saved_scenarios.add_eligible_sets(api, rng)
    saved_scenarios.add_unusual_rewards(api, rng)
    saved_scenarios.add_closed_windows(server, rng)
    skipped_choices = saved_scenarios.add_skipped_decisions(server, rng)
    trials = saved_scenarios.add_trials(api, rng)
    assignments = {}
    for key in (
        summary["key"] for summary in api.request_json("GET", "/experiments")["experiments"]
    ):
        client = trials[key].custodian if key in trials else api
        responses = {
            unit: client.get(f"/experiments/{key}/assignment", params={"unit": unit})
            for unit in SAMPLED_UNITS
        }
        assignments[key] = {
            unit: response.json() for unit, response in responses.items() if response.is_success
        }
    return {
        "skipped_choices": skipped_choices,
        "assignments": assignments,
        "custodian_keys": {
            key: trial.creation_response["custodian_key"] for key, trial in trials.items()
        },
        "unblinded_statuses": {key: trial.get_unblinded_status() for key, trial in trials.items()},
        "api_keys": saved_scenarios.add_keys(api, trials["calibrated_running"]),
        "bundles": {
            key: trial.custodian.get(f"/experiments/{key}/bundle").raise_for_status().text
            for key, trial in trials.items()
            if key != "calibrated_running"
        },
    }


def save_dump(name, dialect, expected, dump):
    content = json.dumps(expected | {"dump": dump}).encode()
    with (SAVED_DIRECTORY / f"{name}.{dialect}.json.gz").open("xb") as file:
        file.write(gzip.compress(content, mtime=0))


def save_sqlite_database(name):
    with tempfile.TemporaryDirectory() as directory:
        expected = populate_database(f"sqlite:///{directory}/armwise.db")
        with closing(sqlite3.connect(f"{directory}/armwise.db")) as connection:
            save_dump(name, "sqlite", expected, "\n".join(connection.iterdump()))


def save_postgresql_database(name):
    cluster = PostgresqlCluster()
    try:
        expected = populate_database(url := cluster.create_database())
        command = [find_program("pg_dump"), "--inserts", "--no-owner", url]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    finally:
        cluster.remove()
    # Lines that start with a backslash are psql meta-commands, not SQL.
    sql_lines = [line for line in output.split("\n") if not line.startswith("\\")]
    save_dump(name, "postgresql", expected, "\n".join(sql_lines))


if __name__ == "__main__":
    save_sqlite_database(sys.argv[1])
    save_postgresql_database(sys.argv[1])
