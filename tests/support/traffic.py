"""Concurrent clients that record acknowledged requests, for comparison with the database."""

import itertools
import random
import threading
from collections import Counter, defaultdict
from contextlib import closing

import httpx
from sqlalchemy import func, select

from service.engine.repository import load_experiment
from service.queries.verification import find_log_mismatches
from service.store import log
from service.store.database import Database
from service.store.tables import audit
from tests.support.client import ApiClient
from tests.support.programs import wait_until

CLIENT_COUNT = 6
MAX_VISITS = 50_000
# "tie" has equal arms and keeps running; "race" has a clear winner and stops during the test.
RATES = {"tie": {"a": 0.5, "b": 0.5}, "race": {"a": 0.35, "b": 0.65}}
METRICS = {"items": {"type": "poisson", "aggregate": "sum", "event": "purchase"}}
EVENT_VALUE = 3


class TrafficGenerator:
    """Sends each unit twice, to a random replica, and retries after a 503 or a transport error."""

    def __init__(self, *servers):
        servers[0].api.create_experiment("tie", policy="thompson", metrics=METRICS)
        servers[0].api.create_experiment("race", policy="track_and_stop", metrics=METRICS)
        self.addresses = [server.address for server in servers]
        self.choices = defaultdict(list)
        self.rewards = defaultdict(list)
        self.event_outcomes = defaultdict(list)
        self.status_counts = Counter()
        self._visit_counter = itertools.count()
        self._stop_event = threading.Event()
        self._threads = [
            threading.Thread(target=self._run_client, args=(seed,)) for seed in range(CLIENT_COUNT)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop_event.set()
        for thread in self._threads:
            thread.join()

    def wait_for_rewards(self, unit_count=100):
        """Wait until `unit_count` more units have been rewarded."""
        target_count = len(self.rewards) + unit_count
        wait_until(lambda: len(self.rewards) >= target_count, timeout_seconds=60)

    def wait_for_rejections(self):
        """Wait for more new 503 responses than there can be requests in flight."""
        initial_count = self.status_counts[503]
        wait_until(lambda: self.status_counts[503] > initial_count + CLIENT_COUNT)

    def _run_client(self, seed):
        rng = random.Random(seed)
        clients = [ApiClient(address) for address in self.addresses]
        while not self._stop_event.is_set() and (visit := next(self._visit_counter)) < MAX_VISITS:
            key, unit = list(RATES)[visit // 2 % 2], f"private-{visit // 4}"
            choice = self._post_with_retry(
                rng, clients, "/choose", {"experiment": key, "unit": unit}
            )
            if choice is None or choice["reason"] == "winner":
                continue
            self.choices[key, unit].append(choice)
            value = int(random.Random(unit).random() < RATES[key][choice["arm"]])
            body = {"decision_id": choice["decision_id"], "value": value}
            if receipt := self._post_with_retry(rng, clients, "/reward", body):
                self.rewards[key, unit].append((receipt["outcome"], value))
            if visit % 12 in (1, 3):  # Every third unit, once after each of its experiments.
                self._send_event(rng, clients, unit)
        for client in clients:
            client.close()

    def _send_event(self, rng, clients, unit):
        body = {"unit": unit, "event": "purchase", "value": EVENT_VALUE, "event_id": "order"}
        if reply := self._post_with_retry(rng, clients, "/events", body):
            for result in reply["results"]:
                self.event_outcomes[result["experiment"], unit].append(result.get("outcome"))

    def _post_with_retry(self, rng, clients, path, body):
        while not self._stop_event.is_set():
            try:
                response = rng.choice(clients).post(path, json=body, timeout=10)
            except httpx.TransportError:
                self._stop_event.wait(0.02)
                continue
            self.status_counts[response.status_code] += 1
            if response.status_code != 503:
                return response.json() if response.is_success else None
            self._stop_event.wait(0.02)
        return None

    def assert_matches_database(self, url):
        """Assert that each acknowledged choice, reward and event is stored exactly once."""
        assert set(self.status_counts) <= {200, 503}, self.status_counts
        with closing(Database(url)) as database, database.begin_read() as (connection, _):
            stored_decisions, stored_metrics = {}, {}
            for key in RATES:
                experiment = load_experiment(connection, key)
                assert find_log_mismatches(experiment) == []
                rows = log.scan_decisions(connection, experiment.id, 0, MAX_VISITS)
                assert [row.seq for row in rows] == list(range(1, len(rows) + 1))
                stored_decisions |= {(key, row.unit): (experiment, row) for row in rows}
                assert len({row.unit for row in rows}) == len(rows)
                metric_rows = log.scan_decisions(connection, experiment.id, 0, MAX_VISITS, 1)
                stored_metrics |= {(key, row.unit): row for row in metric_rows}
            stop_count = connection.scalar(select(func.count()).where(audit.c.action == "stopped"))
            assert (stop_count, experiment.state.result.winner) == (1, "b")

        for key_and_unit, choices in self.choices.items():
            experiment, row = stored_decisions[key_and_unit]
            assert {choice["arm"] for choice in choices} == {experiment.arm_names[row.arm]}
            token = experiment.crypto.issue_token(row.seq, row.decided_at)
            assert {choice["decision_id"] for choice in choices} == {token}
            assert [choice["reason"] for choice in choices].count("assigned") <= 1
        for key_and_unit, receipts in self.rewards.items():
            _, row = stored_decisions[key_and_unit]
            assert ({value for _, value in receipts}, row.event_count) == ({row.value}, 1)
            assert [outcome for outcome, _ in receipts].count("recorded") <= 1
        assert {key for key, _unit in self.event_outcomes} == RATES.keys()
        for key_and_unit, outcomes in self.event_outcomes.items():
            row = stored_metrics[key_and_unit]
            assert (row.value, row.event_count) == (EVENT_VALUE, 1)
            assert set(outcomes) <= {"recorded", "duplicate"}
            assert outcomes.count("recorded") <= 1

    def wait_for_result(self, server):
        """Wait for more rewards, and until the experiment "race" has a result."""
        self.wait_for_rewards()
        wait_until(
            lambda: server.api.get("/experiments/race").json().get("result"), timeout_seconds=60
        )
