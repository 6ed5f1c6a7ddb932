"""Milliseconds for every route, page and command, at a typical size and at ten times that.

python -m benchmarks.service.route_latency [sqlite] [postgresql]
"""

import json
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from statistics import median
from typing import Any

from benchmarks.common.servers import create_experiments, run_server
from benchmarks.common.tables import print_header, print_row
from tests.support.client import ApiClient
from tests.support.process import ServerProcess
from tests.support.programs import ARMWISE_EXECUTABLE
from tests.support.trial import TrialDriver

ARM_COUNT, EXPERIMENT_COUNT, DECISION_COUNT, PARTICIPANT_COUNT = 5, 100, 20_000, 500
"""The typical size. One experiment has `DECISION_COUNT` decisions, and each of the others 200."""
REASON = {"reason": "timing"}
REPAIRED_UNITS = list(range(1_000))
EXPERIMENT_PATH = "/experiments/e"

Step = tuple[str, Callable[[], Any]]
"""A row label, and the action to time."""


def enrol_units(api: ApiClient, key: str, units: range) -> None:
    """Enrol `units` in the experiment `key`, and send a reward for each."""
    rng = random.Random(units.start)
    choices = api.post_batch("/choose/batch", [{"experiment": key, "unit": unit} for unit in units])
    api.send_rewards(choices, lambda _arm: int(rng.random() < 0.1))


def make_request_step(
    api: ApiClient, method: str, path: str, body: Any = None, label: str = ""
) -> Step:
    """Return a step that sends one request. `label` replaces `path` in the row label."""

    def send_request() -> None:
        api.request(method, path, json=body, timeout=600).raise_for_status()

    return f"`{method} {label or path}`{', dry run' * ('dry_run' in (body or ()))}", send_request


def make_command_step(server: ServerProcess, command_line: str) -> Step:
    """Return a step that runs `armwise` with `command_line` in the server's data directory."""
    env = server.env | {"ARMWISE_URL": server.address}
    options = {"env": env, "cwd": server.log_path.parent, "check": True, "capture_output": True}
    command = [ARMWISE_EXECUTABLE, *command_line.split()]
    return f"`armwise {command_line}`", partial(subprocess.run, command, **options)


def generate_repeatable_steps(server: ServerProcess) -> Iterator[Step]:
    """Yield the short, idempotent steps."""
    make_get = partial(make_request_step, server.api, "GET")
    for path in ("/experiments", "/metrics", "/keys", "/webhooks", "/audit", "/readyz"):
        yield make_get(path)
    for path in ("/", "/view/e", "/new", "/openapi.json"):
        yield make_get(path)
    for suffix in ("", "/history", "/audit", "/assignment?unit=7"):
        yield make_get(EXPERIMENT_PATH + suffix)
    for path in ("/ofrep/v1/evaluate/flags/e", "/ofrep/v1/evaluate/flags"):
        yield make_request_step(server.api, "POST", path, {"context": {"targetingKey": "7"}})
    for command_line in ("list", "status e", "keys list", "open"):
        yield make_command_step(server, command_line)


def generate_single_use_steps(server: ServerProcess, decision_count: int) -> Iterator[Step]:
    """Yield the long reads, and the changes that would be no-ops if repeated."""
    api, path = server.api, EXPERIMENT_PATH
    for suffix in ("/export", "/export?format=jsonl", "/verification"):
        yield make_request_step(api, "GET", path + suffix)
    yield make_command_step(server, "export e -o e.csv")
    units = range(decision_count, decision_count + decision_count // 10)
    api.post_batch("/choose/batch", [{"experiment": "e", "unit": unit} for unit in units])
    csv_text = "unit,value\n" + "".join(f"{unit},0\n" for unit in units)
    (server.log_path.parent / "rewards.csv").write_text(csv_text)
    yield make_command_step(server, "rewards import rewards.csv --experiment e")
    make_post = partial(make_request_step, api, "POST")
    for fields in (REASON | {"dry_run": True}, REASON):
        yield make_post(f"{path}/corrections", {"unit": 7, "value": None} | fields)
        yield make_post(f"{path}/voids", {"units": REPAIRED_UNITS} | fields)
    yield make_post(f"{path}/erasures", {"units": REPAIRED_UNITS})
    yield make_post(f"{path}/arms", {"name": "new"})
    yield make_request_step(api, "PATCH", f"{path}/arms", {"name": "new", "state": "retired"})
    yield make_request_step(api, "PATCH", path, {"description": "timed"})
    yield make_post(f"{path}/clone", {"key": "copy"})
    for action in ("pause", "resume", "stop", "archive"):
        yield make_post(f"{path}/{action}")
    yield make_post("/keys", {"name": "timed", "role": "read"})
    yield make_post("/webhooks", {"url": f"{server.address}/missing"})
    if server.env["ARMWISE_DATABASE_URL"].startswith("sqlite"):
        yield make_command_step(server, "db backup backup.db")
        yield make_command_step(server, "db copy backup.db copy.db")
    yield make_request_step(api, "DELETE", path)


def generate_simulation_steps(server: ServerProcess, arm_count: int) -> Iterator[Step]:
    """Yield the steps that simulate an experiment, then create, pause and stop it."""
    arm_names = [*map(str, range(arm_count))]
    experiment = {"key": "planned", "arms": arm_names, "policy": "track_and_stop"}
    study = {"experiment": experiment, "means": [0.2] + [0.1] * (arm_count - 1)}
    study |= {"horizon": 10_000, "runs": 50}
    for file_name, body in (("study.json", study), ("new.json", experiment)):
        (server.log_path.parent / file_name).write_text(json.dumps(body))
    yield make_request_step(server.api, "POST", "/simulations", study)
    for command_line in ("simulate study.json", "create new.json", "pause planned", "stop planned"):
        yield make_command_step(server, command_line)


def generate_trial_steps(server: ServerProcess, participant_count: int) -> Iterator[Step]:
    """Yield the steps of one trial, from enrolment to the verification of its bundle."""
    config = {"max_participants": participant_count, "superiority": 1}
    trial, rng, path = (
        TrialDriver(server.api, "t", "abc", config),
        random.Random(1),
        "/experiments/t",
    )

    def run_trial() -> None:
        for _ in range(participant_count // 50):
            outcomes = [
                {"decision_id": choice["decision_id"], "value": rng.random() < 0.3}
                for choice in trial.enrol_participants(50)
            ]
            trial.api.post_batch("/reward/batch", outcomes)

    yield "A whole trial, in batches of 50", run_trial
    kit_path = f"{path}/kits/{trial.enrolled[0]['kit']}?reason=timing"
    yield make_request_step(trial.custodian, "GET", kit_path, label=f"{path}/kits/…")
    yield make_request_step(trial.custodian, "GET", path)
    yield make_request_step(server.api, "POST", f"{path}/withdrawals", {"unit": "p1"} | REASON)
    yield f"`GET {path}/bundle`", partial(trial.save_bundle, server.log_path.parent / "t.jsonl")
    yield make_command_step(server, "verify t.jsonl")


def measure_milliseconds(action: Callable[[], Any]) -> float:
    """Return the wall-clock duration of one call of `action`."""
    started_at = time.perf_counter()
    action()
    return 1_000 * (time.perf_counter() - started_at)


def measure_steps(server: ServerProcess, scale: int) -> Iterator[tuple[str, float]]:
    """Store `scale` times the typical data, then yield each step's label and milliseconds."""
    api, arm_count = server.api, scale * ARM_COUNT
    create_experiments(api, experiment_count=scale * EXPERIMENT_COUNT, arm_count=arm_count)
    for index in range(scale * EXPERIMENT_COUNT):
        enrol_units(api, f"e-{index + 1}", range(200))
    api.create_experiment(arms=map(str, range(arm_count)), policy="track_and_stop")
    for start in range(0, scale * DECISION_COUNT, 1_000):
        enrol_units(api, "e", range(start, start + 1_000))
    for label, action in generate_repeatable_steps(server):
        yield label, median(measure_milliseconds(action) for _ in range(3))
    for label, action in chain(
        generate_simulation_steps(server, arm_count),
        generate_trial_steps(server, scale * PARTICIPANT_COUNT),
        generate_single_use_steps(server, scale * DECISION_COUNT),
    ):
        yield label, measure_milliseconds(action)


def main() -> None:
    """Print one column for each database and size."""
    databases, durations_by_label = sys.argv[1:] or ["sqlite", "postgresql"], defaultdict(list)
    for database in databases:
        for scale in (1, 10):
            with run_server(use_postgresql=database == "postgresql") as server:
                for label, milliseconds in measure_steps(server, scale):
                    durations_by_label[label].append(milliseconds)
    titles = (f"{database}, {size}" for database in databases for size in ("usual", "10×"))
    print_header("", *titles)
    for label, durations in durations_by_label.items():
        print_row(label, *(f"{milliseconds:,.0f}" for milliseconds in durations))


if __name__ == "__main__":
    main()
