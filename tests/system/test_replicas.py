"""Events and aliases through two replicas that share a PostgreSQL database."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from service.store import aliases
from tests.support.client import assert_problem
from tests.support.programs import wait_until
from tests.support.server import InProcessServer

pytestmark = pytest.mark.parametrize("dialect", ["postgresql"])

KEYS = ("first", "locked", "last")
REVENUE = {"type": "bounded", "low": 0, "high": 100, "aggregate": "sum", "event": "purchase"}
EVENT = {"unit": "u", "event": "purchase", "value": 7, "event_id": "order"}


@pytest.fixture
def other_api(server):
    """The client of a second replica."""
    with InProcessServer(server.url) as other_server:
        yield other_server.api


@contextmanager
def lock_experiment(database_url, key):
    """Hold the lock of experiment `key`, as a replica does during a transaction."""
    with psycopg.connect(database_url) as connection:
        connection.execute(
            "SELECT 1 FROM states WHERE experiment_id = "
            "(SELECT id FROM experiments WHERE key = %s) FOR UPDATE",
            [key],
        )
        yield


def enrol_in_experiments(api, unit):
    for key in KEYS:
        api.create_experiment(key, reward={"event": "purchase"}, metrics={"revenue": REVENUE})
        api.choose_arm(unit, key)


def count_rewards(api):
    return [api.get_totals(key)["rewards"] for key in KEYS]


def get_outcomes(response):
    """Return the outcomes of an event's `response`, by experiment and metric."""
    results = response.raise_for_status().json()["results"]
    return {(result["experiment"], result["metric"]): result["outcome"] for result in results}


def assert_event_counted_once(api):
    assert count_rewards(api) == [1, 1, 1]
    for key in KEYS:
        assignment = api.request_json("GET", f"/experiments/{key}/assignment?unit=u")
        assert assignment["metrics"]["revenue"]["value"] == EVENT["value"], key
        assert api.get_log_mismatches(key) == []


def test_event_credits_unlocked_experiments_and_completes_after_the_lock(server, api, other_api):
    enrol_in_experiments(api, "u")
    with ThreadPoolExecutor() as pool:
        with lock_experiment(server.url, "locked"):
            first_future = pool.submit(api.post, "/events", json=EVENT)
            wait_until(lambda: count_rewards(other_api) == [1, 0, 1])
            retry_future = pool.submit(other_api.post, "/events", json=EVENT)
            assert not first_future.done()
        first, retry = get_outcomes(first_future.result()), get_outcomes(retry_future.result())

    for key in KEYS:
        for target in ((key, None), (key, "revenue")):
            assert {first[target], retry[target]} == {"recorded", "duplicate"}, target
    assert_event_counted_once(api)


def test_retry_after_a_partial_event_counts_nothing_twice(server, api, other_api):
    enrol_in_experiments(api, "u")
    with lock_experiment(server.url, "locked"):
        assert_problem(api.post("/events", json=EVENT), 503)
        assert count_rewards(api) == [1, 0, 1]

    outcomes = get_outcomes(other_api.post("/events", json=EVENT))
    for metric in (None, "revenue"):
        assert outcomes["first", metric] == outcomes["last", metric] == "duplicate"
        # A transaction that was waiting for the lock can still commit after the 503.
        assert outcomes["locked", metric] in ("recorded", "duplicate")
    assert_event_counted_once(api)


def test_concurrent_aliases_from_two_replicas_form_one_set(server, api, other_api, rng):
    api.create_experiment()
    names = [f"name-{index:02}" for index in range(40)]
    choice = api.choose_arm(names[0])
    # A cycle, so that exactly one alias is redundant in every order. Each goes to both replicas.
    requests = [
        (client, {"unit": name, "alias": names[index - 1]})
        for index, name in enumerate(names)
        for client in (api, other_api)
    ]
    rng.shuffle(requests)

    def send_alias(client, body):
        return client.request_json("POST", "/aliases", body)["outcome"]

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(send_alias, *zip(*requests, strict=True)))

    assert outcomes.count("recorded") == len(names) - 1
    with server.database.begin_read() as (connection, _):
        assert aliases.load_names(connection, names) == dict.fromkeys(names, tuple(names))
    for client in (api, other_api):
        decision_ids = {repeat["decision_id"] for repeat in client.enrol_units(names)}
        assert decision_ids == {choice["decision_id"]}
