"""Random sequences of choices, edits, stops, repairs and restarts, on the experiments of one layer.

Each reply is compared with a model of what must be served, and the invariants of layers, durations
and statistics are checked after each step. For a longer search, set SEQUENCES=100.
"""

import itertools
import os
import random
from typing import NamedTuple

import pytest

from service.common.timestamps import SECOND, to_datetime
from service.engine.repository import load_experiment
from service.queries.verification import find_log_mismatches
from service.store.layers import load_layer
from tests.support.rollout import DAY
from tests.support.shop import ERRORS, PURCHASE, send_alias

SEEDS = range(0, 2 * int(os.environ.get("SEQUENCES", 2)), 2)
LAYER = "page"
ARMS = ["a", "b", "c"]
OBJECTIVES = [
    {},
    {"tolerance": 0.3},
    {"objective": "superiority", "tolerance": 0.4},
    {"objective": "non_inferiority", "relative_tolerance": 0.2},
]
UNSERVED_STATES = ("paused", "retired", "blocked")


class Enrolment(NamedTuple):
    seq: int
    arm: str
    decided_at: int


def is_waiting_for_serve(experiment):
    stopping = experiment.state.stopping
    is_automatic = stopping.result is not None and stopping.result.reason != "manual"
    return experiment.config.notifies and is_automatic and stopping.served_arm is None


def is_live(experiment):
    keeps_units = is_waiting_for_serve(experiment) and experiment.state.status != "archived"
    return experiment.state.result is None or keeps_units


def get_arm_state(experiment, name):
    return experiment.state.arms[experiment.arm_names.index(name)]


def get_shipped_arm(experiment):
    stopping = experiment.state.stopping
    if stopping.served_arm is not None:
        return experiment.arm_names[stopping.served_arm]
    has_shipped = stopping.result and not is_waiting_for_serve(experiment)
    return stopping.result.winner if has_shipped else None


class LayerDriver:
    """Applies random steps to the experiments of `LAYER`, which all see the same units."""

    def __init__(self, server, seed):
        self.server, self.rng, self.id_counter = server, random.Random(seed), itertools.count()
        self.units, self.names_by_unit, self.experiments = [], {}, {}
        self.enrolments_by_key, self.best_arm_by_key = {}, {}
        self.overlaps = set()
        """Each is a unit, an experiment that enrolled it, and another that had it already."""
        self.unreported = []
        """The enrolments whose events have yet to be sent, each with its key and unit."""

    def _select_key(self):
        return self.rng.choice(list(self.experiments)[-3:])

    def _get_names(self, unit):
        return self.names_by_unit.get(unit, {unit})

    def _find_enrolment(self, key, unit):
        enrolments = self.enrolments_by_key[key]
        return min(filter(None, map(enrolments.get, self._get_names(unit))), default=None)

    def _load_snapshot(self):
        with self.server.database.begin_read() as (connection, _):
            experiments = [load_experiment(connection, key) for key in self.experiments]
            return load_layer(connection, LAYER).members, [
                (item.config.json, item.state.arms, item.state.stopping, item.state.rollout)
                for item in experiments
            ]

    def _send_request(self, method, path, body=None):
        """Return whether it succeeded. A rejected request or a dry run must change nothing."""
        self.server.run_timers()
        snapshot = self._load_snapshot()
        response = self.server.api.request(method, f"/experiments{path}", json=body)
        assert response.is_success or response.status_code == 409, response.text
        if not response.is_success or (body or {}).get("dry_run"):
            assert self._load_snapshot() == snapshot
        return response.is_success

    def _add_experiment(self, path, body):
        key = f"e{next(self.id_counter)}"
        traffic = self.rng.choice([0.3, 0.5]) if self.experiments else 0.5
        body |= {"key": key, "traffic": traffic, "seed": self.rng.randrange(2**30)}
        if self._send_request("POST", path, body):
            self.enrolments_by_key[key], self.experiments[key] = {}, None
            self.best_arm_by_key[key] = self.rng.choice("abbb")

    def create_experiment(self):
        rng = self.rng
        stopping = rng.choice(OBJECTIVES) | {
            "delta": 0.3,
            "min_duration_seconds": rng.choice([None, 300, 300, 7 * DAY]),
            "max_duration_seconds": rng.choice([8 * DAY, 30 * DAY]),
            "max_samples": rng.choice([None, None, 120]),
            "action": rng.choice(["ship", "notify"]),
            "holdback": rng.choice([0, 0.5]),
        }
        body = {
            "arms": ARMS[: rng.choice([2, 2, 3])],
            "layer": LAYER,
            "policy": rng.choice(["uniform", "track_and_stop"]),
            "reward": PURCHASE | {"default": rng.choice([0, 0, None])},
            "stopping": stopping,
        }
        if rng.random() < 0.3:
            body["metrics"] = {"errors": ERRORS | {"guardrail": {}}}
        self._add_experiment("", body)

    def clone_experiment(self):
        self._add_experiment(f"/{self._select_key()}/clone", {})

    def delete_experiment(self):
        key = self._select_key()
        if len(self.experiments) > 1 and self._send_request("DELETE", f"/{key}"):
            del self.experiments[key]

    def enrol_units(self):
        new_units = [f"u{next(self.id_counter)}" for _ in range(self.rng.choice([20, 120]))]
        units = self.rng.sample(self.units, min(len(self.units), 40)) + new_units
        self.units += new_units
        for key, experiment in list(self.experiments.items())[-3:]:
            seqs = itertools.count(experiment.state.seq + 1)
            for unit, choice in zip(units, self.server.api.enrol_units(units, key), strict=True):
                self._assert_choice_is_expected(experiment, self._find_enrolment(key, unit), choice)
                if choice["reason"] == "assigned":
                    enrolment = Enrolment(next(seqs), choice["arm"], self.server.now)
                    self.enrolments_by_key[key][unit] = enrolment
                    self.unreported.append((key, unit, enrolment))
                    self.overlaps |= {
                        (unit, key, other_key)
                        for other_key in self.experiments
                        if other_key != key and self._find_enrolment(other_key, unit)
                    }

    def _assert_choice_is_expected(self, experiment, enrolment, choice):
        state, arm, reason = experiment.state, choice["arm"], choice["reason"]
        shipped_arm = get_shipped_arm(experiment)
        assert get_arm_state(experiment, arm) not in UNSERVED_STATES
        can_ship = shipped_arm and get_arm_state(experiment, shipped_arm) not in UNSERVED_STATES
        has_holdback = can_ship and shipped_arm != "a" and experiment.config.holdback
        has_holdback = has_holdback and state.status == "stopped"
        keeps_arm = enrolment and get_arm_state(experiment, enrolment.arm) not in UNSERVED_STATES
        if keeps_arm and (
            is_live(experiment)
            or (has_holdback and enrolment.seq > state.settlement.holdback_after_seq)
        ):
            assert (arm, reason) == (enrolment.arm, "repeat")
        elif reason == "assigned":
            assert enrolment is None
            assert state.status == "running" or (has_holdback and arm in ("a", shipped_arm))
        elif can_ship:
            assert arm == shipped_arm
            assert reason in ("winner", "fallback")
        elif reason == "not_in_traffic" or (experiment.config.notifies and is_live(experiment)):
            assert arm == "a"

    def send_events(self):
        """Some arms' events are left for a later step, where they can overturn a result."""
        delayed_arm, unreported, events = self.rng.choice([None, None, "a"]), self.unreported, []
        self.unreported = [item for item in unreported if item[2].arm == delayed_arm]
        for key, unit, (_, arm, decided_at) in unreported:
            is_best = arm == self.best_arm_by_key[key]
            fields = {"unit": unit, "occurred_at": to_datetime(decided_at).isoformat()}
            if arm != delayed_arm:
                value = int(self.rng.random() < (0.9 if is_best else 0.15))
                events += [fields | {"event": "purchase", "value": value}] * (value or is_best)
                events += [fields | {"event": "error"}] * (arm == "c")
        self.server.api.post_batch("/events/batch", events)

    def send_traffic(self):
        self.enrol_units()
        self.send_events()

    def change_best_arm(self):
        self.best_arm_by_key[self._select_key()] = self.rng.choice("ab")

    def join_units(self):
        """Half of the aliases are new names that sort first, and so change the unit's slot."""
        for unit in self.rng.sample(self.units[-100:], 6):
            alias = self.rng.choice([f"anonymous-{next(self.id_counter)}", self.units[-1]])
            names = self._get_names(unit) | self._get_names(alias)
            if alias != unit and len(names) <= 4:
                send_alias(self.server.api, unit, alias)
                self.names_by_unit |= dict.fromkeys(names, names)

    def erase_units(self):
        key = self._select_key()
        units = [unit for unit in self.rng.sample(self.units, 9) if unit not in self.names_by_unit]
        if units and self._send_request("POST", f"/{key}/erasures", {"units": units}):
            self.overlaps = {row for row in self.overlaps if row[0] not in units or key not in row}
            for unit in units:
                self.enrolments_by_key[key].pop(unit, None)

    def edit_traffic(self):
        body = {"traffic": self.rng.choice([0, 0.1, 0.4, 0.7]), "description": str(self.server.now)}
        self._send_request("PATCH", f"/{self._select_key()}", body)

    def edit_shipping(self):
        edits = [{"serve": "a"}, {"serve": "b"}, {"holdback": 0}, {"holdback": 0.6}]
        self._send_request("PATCH", f"/{self._select_key()}", self.rng.choice(edits))

    def change_status(self):
        action = self.rng.choice(["pause", "resume", "resume", "stop", "stop", "archive"])
        body = {"winner": self.rng.choice([None, "b"])} if action == "stop" else None
        self._send_request("POST", f"/{self._select_key()}/{action}", body)

    def change_arm(self):
        path, state = f"/{self._select_key()}/arms", self.rng.choice(["paused", "retired", None])
        if self._send_request("POST", path, {"name": "d"}) and state:
            self._send_request("PATCH", path, {"name": "d", "state": state})

    def repair_decisions(self):
        key = self._select_key()
        if not (units := list(self.enrolments_by_key[key])):
            return
        subpath, body = self.rng.choice(
            [
                ("voids", {"units": units[: self.rng.choice([1, 40])]}),
                ("voids", {"units": units[-self.rng.choice([1, 40]) :]}),
                ("corrections", {"unit": units[-1], "value": self.rng.choice([0, 1, None])}),
            ]
        )
        for dry_run in (True, False):
            fields = {"reason": "a test", "dry_run": dry_run}
            self._send_request("POST", f"/{key}/{subpath}", body | fields)

    def advance_clock(self):
        self.server.advance_clock(self.rng.choice([40, 200, 200, 400, 4 * DAY]))

    def restart_server(self):
        self.server.restart(down_seconds=self.rng.choice([0, 150]))

    def assert_invariants(self):
        self.server.run_timers()
        with self.server.database.begin_read() as (connection, _):
            for key, previous in self.experiments.items():
                experiment = self.experiments[key] = load_experiment(connection, key)
                if previous is None or previous.version != experiment.version:
                    assert find_log_mismatches(experiment) == []
                self._assert_durations_hold(previous or experiment, experiment)
        live_keys = {key for key, experiment in self.experiments.items() if is_live(experiment)}
        assert not [row for row in self.overlaps if live_keys.issuperset(row[1:])]
        shares = [
            item.config.traffic for item in self.experiments.values() if not item.state.result
        ]
        assert sum(shares) < 1 + 1e-9

    def _assert_durations_hold(self, previous, experiment):
        state, config, now = experiment.state, experiment.config, self.server.now
        assert state.due_at is None or state.due_at > now
        decisions = experiment.log.scan_decisions(0, state.seq + 1)
        started_at = next((row.decided_at for row in decisions if not row.is_void), None)
        if started_at is None:
            return
        has_new_verdict = state.result not in (None, previous.state.result) and (
            state.result.reason not in ("manual", "guardrail")
        )
        has_new_elimination = state.arms.count("eliminated") > previous.state.arms.count(
            "eliminated"
        )
        if has_new_verdict or has_new_elimination:
            assert now >= started_at + config.min_duration
        if now >= started_at + config.max_duration:
            assert state.status not in ("running", "paused")
        if now >= started_at + config.max_duration + 60 * DAY * SECOND:
            assert state.result is not None


@pytest.mark.parametrize(
    ("dialect", "seed"),
    [("postgresql" if seed % 3 == 2 else "sqlite", seed) for seed in SEEDS],
)
def test_rollout_invariants_hold_after_every_step(server, seed):
    driver = LayerDriver(server, seed)
    steps = [driver.send_traffic, driver.advance_clock] * 6
    steps += [driver.edit_traffic, driver.edit_shipping, driver.create_experiment] * 2
    steps += [driver.change_status, driver.repair_decisions, driver.send_events] * 2
    steps += [driver.join_units, driver.erase_units, driver.change_arm, driver.change_best_arm]
    steps += [driver.clone_experiment, driver.delete_experiment, driver.restart_server]
    driver.rng.shuffle(steps)
    initial_steps = [driver.create_experiment, driver.create_experiment, driver.send_traffic]
    for step in [*initial_steps, *steps, lambda: server.advance_clock(100 * DAY)]:
        step()
        driver.assert_invariants()
