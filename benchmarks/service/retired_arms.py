"""Cost of retired arms: python -m benchmarks.service.retired_arms [--totals 100 500 2000]

Each experiment has five live arms, and replaces its oldest challenger after every 50 decisions.
The times are of CPU, for the client and the server together, with 20 decisions in each request.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from service.domain.experiment import Experiment
from service.engine.management.amendments import add_arm, set_arm_state
from service.engine.repository import load_experiment
from service.engine.unit_of_work import SERVICE_AUTHOR, UnitOfWork
from service.schemas.definition import Arm
from service.schemas.enums import ArmState
from service.store.state_codec import encode_state
from tests.support.server import InProcessServer

LIVE_ARM_COUNT = 5
DECISIONS_PER_ROTATION = 50
DECISIONS_PER_REQUEST = 20
REPETITION_COUNT = 30


def replace_oldest_challenger(work: UnitOfWork, experiment: Experiment) -> None:
    """Add an arm to `experiment` and retire one, without the status that the API would return."""
    arm_count = len(experiment.arm_names)
    add_arm(work, experiment, author=SERVICE_AUTHOR, arm=Arm(name=str(arm_count)))
    name = str(arm_count - LIVE_ARM_COUNT + 1)
    set_arm_state(work, experiment, author=SERVICE_AUTHOR, name=name, target_state=ArmState.RETIRED)


def measure_milliseconds(function: Callable[[], object], repetition_count: int) -> float:
    """Return the median CPU time of `repetition_count` calls of `function`."""
    durations = []
    for _ in range(repetition_count):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return 1000 * median(durations)


def load_copy(server: InProcessServer) -> Experiment:
    """Return the experiment of `server`, with its evidence loaded."""
    with server.database.begin_read() as (connection, _):
        experiment = load_experiment(connection, "e")
        experiment.statistics.evidence.load_all_scopes()
        return experiment


def measure_costs(server: InProcessServer, get_outcome: Callable[[str], int]) -> list[float]:
    """Return the milliseconds of /choose, /reward and the status, then the stored kilobytes."""
    api = server.api
    batches: list[Any] = []
    choose_milliseconds = measure_milliseconds(
        lambda: batches.append(api.choose_arms(DECISIONS_PER_REQUEST)), REPETITION_COUNT
    )
    reward_milliseconds = measure_milliseconds(
        lambda: api.send_rewards(batches.pop(0), get_outcome), REPETITION_COUNT
    )
    experiment = load_copy(server)
    assert experiment.state.result is None, "the experiment has stopped"
    return [
        choose_milliseconds,
        reward_milliseconds,
        measure_milliseconds(api.get_status, 5),
        len(encode_state(experiment.state)) / 1000,
        len(experiment.statistics.evidence.get_scope().to_bytes()) / 1000,
    ]


def measure_policy(policy: str, totals: list[int]) -> None:
    """Print a row for `policy` at each of `totals` arms, and then verify the statistics."""
    rng = random.Random(1)

    def get_outcome(_arm: str) -> int:
        return int(rng.random() < 0.1)

    with (
        tempfile.TemporaryDirectory() as directory,
        InProcessServer(f"sqlite:///{directory}/armwise.db") as server,
    ):
        api = server.api
        api.create_experiment(arms=map(str, range(LIVE_ARM_COUNT)), policy=policy)
        change = partial(server.service.runtime.change_experiment, load_copy(server).id)
        for previous_total, total in zip([LIVE_ARM_COUNT, *totals], totals, strict=False):
            for _ in range(total - previous_total):
                api.send_rewards(api.choose_arms(DECISIONS_PER_ROTATION), get_outcome)
                server.run_coroutine(change(replace_oldest_challenger))
            figures = " | ".join(f"{value:.1f}" for value in measure_costs(server, get_outcome))
            print(f"| {policy} | {total:,} | {figures} |", flush=True)
        assert api.get_log_mismatches() == []


def main() -> None:
    """Measure the default policy and Track-and-Stop."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--totals", type=int, nargs="+", default=[5, 100, 500, 2000])
    totals = sorted(parser.parse_args().totals)
    print("| Policy | Arms | Choose ms | Reward ms | Status ms | State kB | Evidence kB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for policy in ("thompson", "track_and_stop"):
        measure_policy(policy, totals)


if __name__ == "__main__":
    main()
