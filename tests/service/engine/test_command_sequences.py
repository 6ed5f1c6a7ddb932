"""Random sequences of traffic, clock advances, admin changes, repairs and restarts.

After each step, the stored statistics must equal both a rebuild from the log and the totals that
the client computes from its responses. For a longer search, set SEQUENCES=100.
"""

import itertools
import json
import os
import random
from dataclasses import dataclass

import pytest

from tests.support.client import assert_database_matches_log

SEQUENCE_COUNT = int(os.environ.get("SEQUENCES", 2))
"""Sequences per design. Every fourth runs on PostgreSQL, and the others on SQLite."""
WINDOW = {"window_seconds": 100, "grace_seconds": 5}
REWARDS = [
    {"type": "bernoulli"},
    {"type": "bernoulli", "default": None},
    {"type": "bounded", "low": 0, "high": 50, "clip": False},
    {"type": "poisson", "aggregate": "sum"},
    {"type": "gaussian", "sigma": 1},
]
DESIGNS = {
    "betting": {"policy": "track_and_stop", "stopping": {"max_samples": 1_500}},
    "chernoff": {"policy": "kl_ucb", "stopping": {}},
    "half_life": {"policy": {"type": "thompson", "half_life": 30}},
    "contextual": {"features": {"x": "number"}},
    "trial": {"trial": {"max_participants": 600, "futility": 0.01}},
}
OUTLIER_VALUE = 1e9
INVALID_VALUE = 1e40


@dataclass
class DecisionRecord:
    """A decision as the client knows it from the service's responses."""

    unit: str
    arm: str
    decision_id: str
    decided_at: str
    value: float | None = None
    is_voided: bool = False
    is_erased: bool = False


class ExperimentDriver:
    """Applies random steps to one experiment and records the expected state of each decision."""

    def __init__(self, server, key, design, reward, rng):
        self.server, self.key, self.design, self.rng = server, key, design, rng
        self.records, self.arms, self.id_counter = [], ["a", "b", "c"], itertools.count()
        self._create_experiment(reward)

    def _create_experiment(self, reward):
        body = {"seed": self.rng.randrange(2**16)} | self.design
        if "trial" in body:
            bounds = {name: reward[name] for name in ("low", "high") if name in reward}
            reward = {"type": reward["type"].replace("poisson", "bernoulli")} | bounds
            body |= {"seed": None, "trial": body["trial"] | {"blinded": False}}
        self.reward_type, self.is_summed = reward["type"], "aggregate" in reward
        self.server.api.create_experiment(self.key, self.arms, reward=reward | WINDOW, **body)

    def _send_request(self, method, subpath, body=None):
        """Return the response body, or None if the experiment's state causes a 409."""
        response = self.server.api.request(method, f"/experiments/{self.key}{subpath}", json=body)
        assert response.is_success or response.status_code == 409, response.text
        return response.json() if response.is_success else None

    def _send_batch(self, path, requests):
        results = self.server.api.request_json("POST", path, {"requests": requests})["results"]
        for request, result in zip(requests, results, strict=True):
            expected_statuses = {422} if request.get("value") == INVALID_VALUE else {200, 409}
            assert result.get("error", {}).get("status", 200) in expected_statuses
        return results

    def _apply_repair(self, subpath, body):
        """Check that a dry run predicts the repair, and return the repair's response or None."""
        body |= {"reason": "a test"}
        dry_run = self._send_request("POST", subpath, body | {"dry_run": True})
        repair = self._send_request("POST", subpath, body)
        assert (dry_run and dry_run["decisions"]) == (repair and repair["decisions"])
        if repair and "trial" not in self.design:
            # A committed rebuild accumulates its sums in two parts, which changes the rounding.
            approximate_status = json.loads(
                json.dumps(repair["after"]),
                parse_float=lambda text: pytest.approx(float(text), rel=1e-9),
            )
            assert dry_run["after"] == approximate_status
        return repair

    def _sample_outcome(self, arm):
        """The rates differ enough that arms are eliminated and experiments stop."""
        return int(self.rng.random() < {"a": 0.2, "b": 0.8}.get(arm, 0.65))

    def enrol_units(self, unit_count=None):
        unit_count = unit_count or self.rng.choice([3, 130])
        units = [f"u{next(self.id_counter)}" for _ in range(unit_count)]
        fields = {}
        if self.rng.random() < 0.3 and "trial" not in self.design:
            fields["eligible"] = self.rng.sample(self.arms, self.rng.choice([1, 2, 2]))
        if "features" in self.design:
            fields["context"] = {"x": self.rng.random()}
        requests = [{"experiment": self.key, "unit": unit} | fields for unit in units]
        choices, decided_at = self._send_batch("/choose/batch", requests), self.server.format_time()
        self.records += [
            DecisionRecord(unit, choice["arm"], choice["decision_id"], decided_at)
            for unit, choice in zip(units, choices, strict=True)
            if choice.get("reason") == "assigned"
        ]

    def send_invalid_rewards(self):
        if not self.is_summed:
            requests = [
                {"decision_id": record.decision_id, "value": INVALID_VALUE}
                for record in self.rng.choices(self.records, k=3)
            ]
            self._send_batch("/reward/batch", requests)

    def send_rewards(self):
        reporting_rate = self.rng.choice([0.3, 0.97, 1, 1])
        sends_occurred_at = self.rng.random() < 0.5
        records = [record for record in self.records[-200:] if self.rng.random() < reporting_rate]
        event_fields = {"event_id": next(self.id_counter)} if self.is_summed else {}
        requests = [
            {"decision_id": record.decision_id, "value": self._sample_outcome(record.arm)}
            | event_fields
            | ({"occurred_at": record.decided_at} if sends_occurred_at else {})
            for record in records
        ]
        results = self._send_batch("/reward/batch", requests)
        for record, request, result in zip(records, requests, results, strict=True):
            if result.get("outcome") == "recorded":
                record.value = (record.value or 0) * self.is_summed + request["value"]

    def send_traffic(self):
        self.enrol_units(130)
        self.send_rewards()

    def advance_clock(self):
        self.server.advance_clock(self.rng.choice([60, 200]))

    def restart_server(self):
        self.server.restart(down_seconds=self.rng.choice([0, 150]))

    def toggle_pause(self):
        is_paused = self.server.api.get_status(self.key)["status"] == "paused"
        self._send_request("POST", "/resume" if is_paused else "/pause")

    def stop_experiment(self):
        self._send_request("POST", "/stop")

    def change_arm(self):
        arm_state = self.rng.choice(["added", "active", "paused", "retired"])
        if arm_state != "added":
            body = {"name": self.rng.choice(self.arms), "state": arm_state}
            self._send_request("PATCH", "/arms", body)
        elif self._send_request("POST", "/arms", {"name": (name := f"arm {len(self.arms)}")}):
            self.arms.append(name)

    def correct_reward(self):
        outlier_values = [OUTLIER_VALUE] * 2 if self.reward_type == "gaussian" else []
        value = self.rng.choice([0, 1, None, *outlier_values])
        outlier_records = [record for record in self.records if record.value == OUTLIER_VALUE]
        record = self.rng.choice(outlier_records or self.records)
        if self._apply_repair("/corrections", {"decision_id": record.decision_id, "value": value}):
            record.value = value

    def void_units(self):
        sampled_records = self.rng.choices(self.records, k=self.rng.choice([1, 60]))
        records = [record for record in sampled_records if not record.is_erased]
        if records and self._apply_repair("/voids", {"units": [record.unit for record in records]}):
            for record in records:
                record.is_voided = True

    def erase_unit(self):
        record = self.rng.choice(self.records)
        record.is_erased |= bool(self._send_request("POST", "/erasures", {"units": [record.unit]}))

    def assert_status_matches_records(self):
        status = self.server.api.get_status(self.key)
        records = [record for record in self.records if not record.is_voided]
        assert status["totals"]["decisions"] == len(records)
        assert status["totals"]["rewards"] == sum(record.value is not None for record in records)
        for arm in status["arms"]:
            values = [record.value or 0 for record in records if record.arm == arm["name"]]
            assert (arm["decisions"], arm["reward_sum"]) == (len(values), sum(values))


def run_sequence(server, design_name, reward, seed):
    rng = random.Random(f"{design_name} {reward} {seed}")
    driver = ExperimentDriver(server, f"e{seed}", DESIGNS[design_name], reward, rng)
    steps = [driver.send_traffic, driver.correct_reward, driver.change_arm] * 3
    steps += [driver.enrol_units, driver.send_rewards, driver.void_units, driver.advance_clock] * 2
    steps += [driver.toggle_pause] * 2
    steps += [driver.erase_unit, driver.restart_server, driver.send_invalid_rewards]
    steps_before_stop, steps_after_stop = rng.sample(steps, len(steps)), rng.sample(steps, 6)
    for step in [
        driver.send_traffic,
        *steps_before_stop,
        driver.stop_experiment,
        *steps_after_stop,
    ]:
        step()
        assert_database_matches_log(server.database, driver.key)
        driver.assert_status_matches_records()


@pytest.mark.parametrize("design_name", DESIGNS)
def test_statistics_match_log_and_responses_after_every_step(server, dialect, design_name):
    # With this offset, every design and every reward type runs on both databases.
    reward_offset = list(DESIGNS).index(design_name)
    for seed in range(SEQUENCE_COUNT):
        if (seed % 4 == 0) == (dialect == "postgresql"):
            run_sequence(server, design_name, REWARDS[(reward_offset + seed) % len(REWARDS)], seed)
