"""Random sequences of events, aliases, repairs and restarts, on an experiment with metrics.

One metric is a copy of the reward, so it must have the same outcomes from the same events.
After each step, every metric's statistics must equal a rebuild. For a longer search, set
SEQUENCES=100.
"""

import itertools
import json
import os
import random

import pytest

from service.domain.metrics import named_metrics
from tests.support.client import assert_database_matches_log
from tests.support.shop import ERRORS, REVENUE, WINDOW, send_alias

SEQUENCE_COUNT = int(os.environ.get("SEQUENCES", 3))
REWARDS = [
    {"type": "bernoulli"},
    {"type": "gaussian"},
    {"type": "poisson", "aggregate": "sum"},
    {"type": "bounded", "low": 0, "high": 5, "clip": False, "default": None},
]
DESIGNS = [
    {"policy": "track_and_stop", "stopping": {"max_samples": 900}},
    {"policy": {"type": "thompson", "half_life": 30}},
    {"policy": "kl_ucb", "stopping": {}},
]


class ShopDriver:
    """Applies random steps to the experiment `key`."""

    def __init__(self, server, key, seed):
        self.server, self.key, self.rng = server, key, random.Random(seed)
        self.visits, self.arms, self.id_counter = [], ["a", "b", "c"], itertools.count()
        reward = REWARDS[seed % len(REWARDS)] | {"event": "purchase"}
        metrics = {
            "reward_copy": reward,
            "revenue": REVENUE | {"guardrail": {"relative_margin": 0.3}},
            "errors": ERRORS | {"window_seconds": 30, "guardrail": {"margin": 0.1}},
        }
        options = DESIGNS[seed % len(DESIGNS)] | {"reward": reward | WINDOW, "metrics": metrics}
        server.api.create_experiment(key, self.arms, **options)

    def _send_request(self, method, subpath, body=None):
        response = self.server.api.request(method, f"/experiments/{self.key}{subpath}", json=body)
        assert response.is_success or response.status_code == 409, response.text
        return response.json() if response.is_success else None

    def _apply_repair(self, subpath, body):
        body |= {"reason": "a test"}
        dry_run = self._send_request("POST", subpath, body | {"dry_run": True})
        if repair := self._send_request("POST", subpath, body):
            assert dry_run["after"] == json.loads(
                json.dumps(repair["after"]),
                parse_float=lambda text: pytest.approx(float(text), rel=1e-6, abs=1e-9),
            )

    def enrol_units(self):
        units = [f"{self.key}-{next(self.id_counter)}" for _ in range(self.rng.choice([3, 110]))]
        fields = {"eligible": ["a", self.rng.choice(self.arms)]} if self.rng.random() < 0.3 else {}
        requests = [{"experiment": self.key, "unit": unit} | fields for unit in units]
        choices, now = (
            self.server.api.post_batch("/choose/batch", requests),
            self.server.format_time(),
        )
        self.visits += [
            (unit, choice["arm"], now)
            for unit, choice in zip(units, choices, strict=True)
            if choice["reason"] == "assigned"
        ]

    def send_events(self):
        is_dated, events = self.rng.random() < 0.5, []
        for unit, arm, decided_at in self.visits[-160:]:
            rates = {"purchase": 0.15 if arm == "a" else 0.6, "error": 0.8 if arm == "b" else 0.05}
            events += [
                {"unit": unit, "event": event, "event_id": next(self.id_counter)}
                | {"value": self.rng.choices([1, 2, 4, 1e9, 1e40], [60, 60, 60, 1, 1])[0]}
                | ({"occurred_at": decided_at} if is_dated else {})
                for event, rate in rates.items()
                if self.rng.random() < rate
            ]
        self.server.api.post_batch("/events/batch", events + events[:3])

    def send_traffic(self):
        self.enrol_units()
        self.send_events()

    def join_units(self):
        send_alias(self.server.api, *(visit[0] for visit in self.rng.choices(self.visits, k=2)))

    def advance_clock(self):
        self.server.advance_clock(self.rng.choice([40, 200]))

    def restart_server(self):
        self.server.restart(down_seconds=self.rng.choice([0, 150]))

    def stop_experiment(self):
        self._send_request("POST", "/stop")

    def change_arm(self):
        arm_state = self.rng.choice(["added", "added", "active", "paused", "retired"])
        if arm_state != "added":
            body = {"name": self.rng.choice(self.arms), "state": arm_state}
            self._send_request("PATCH", "/arms", body)
        elif self._send_request("POST", "/arms", {"name": (name := f"arm {len(self.arms)}")}):
            self.arms.append(name)

    def correct_outcome(self):
        body = {"unit": self.rng.choice(self.visits)[0], "value": self.rng.choice([0, 1, None])}
        for metric in self.rng.choice([(None, "reward_copy"), ("errors",), ("revenue",)]):
            self._apply_repair("/corrections", body | {"metric": metric})

    def void_units(self):
        visits = self.rng.choices(self.visits, k=self.rng.choice([1, 60]))
        self._apply_repair("/voids", {"units": [visit[0] for visit in visits]})

    def assert_copy_matches_reward(self):
        for row in self.server.api.export_rows(self.key):
            assert row["metrics"]["reward_copy"] == {
                "outcome": row["outcome"],
                "value": row["value"],
            }
        for arm in self.server.api.get_status(self.key)["arms"]:
            assert arm["metrics"]["reward_copy"]["mean"] == pytest.approx(arm["mean"])


def test_every_metric_matches_log_after_every_step(server, dialect, monkeypatch):
    monkeypatch.setattr(named_metrics, "MAX_UNCOUNTED_DECISIONS", 150)
    for seed in range(SEQUENCE_COUNT):
        if (seed % 3 == 2) == (dialect == "postgresql"):
            driver = ShopDriver(server, f"e{seed}", seed)
            steps = [driver.send_traffic, driver.advance_clock] * 4
            steps += [driver.enrol_units, driver.send_events, driver.join_units] * 2
            steps += [driver.correct_outcome, driver.void_units, driver.change_arm] * 2
            steps += [driver.restart_server]
            driver.rng.shuffle(steps)
            for step in [driver.send_traffic, *steps, driver.stop_experiment, *steps[:4]]:
                step()
                assert_database_matches_log(server.database, driver.key)
            driver.assert_copy_matches_reward()
