"""Every policy with every reward family, over HTTP, at a typical size and at ten times that.

python -m benchmarks.service.policy_throughput [sqlite] [postgresql]

Each cell has the microseconds for a choice and its reward, in batches of 64, and then the
milliseconds for a status. All arms have the same mean, so that few experiments stop.
"""

import itertools
import random
import sys
import time
from collections.abc import Callable
from typing import Any

from benchmarks.common.servers import run_server
from benchmarks.common.tables import print_header, print_row
from tests.support.client import ApiClient
from tests.support.policy_helpers import FAMILIES, POLICIES

ARM_COUNT, FEATURE_COUNT, BATCH_SIZE, BATCH_COUNT = 5, 3, 64, 40
LINEAR_POLICIES = {name: {"type": name} for name in ("linear_thompson", "linear_bayes_ucb")}
REWARD_SAMPLERS: dict[str, Callable[[random.Random], float]] = {
    "bernoulli": lambda rng: int(rng.random() < 0.1),
    "bounded": lambda rng: rng.uniform(-5, 5),
    "gaussian": lambda rng: rng.gauss(0, 2),
    "poisson": lambda rng: rng.randint(0, 4),
    "exponential": lambda rng: rng.expovariate(0.1),
}

_experiment_keys = (f"e{index}" for index in itertools.count())


def time_experiment(
    api: ApiClient, rng: random.Random, policy: dict[str, Any], reward: dict[str, Any], scale: int
) -> str:
    """Return one cell, or a dash if the service rejects `policy` with `reward`.

    `scale` multiplies the counts of arms and features.
    """
    key, draw_reward = next(_experiment_keys), REWARD_SAMPLERS[reward["type"]]
    feature_count = scale * FEATURE_COUNT if policy["type"] in LINEAR_POLICIES else 0
    features = [f"x{index}" for index in range(feature_count)]
    body = {"key": key, "arms": [*map(str, range(scale * ARM_COUNT))], "policy": policy}
    body |= {"reward": reward, "features": dict.fromkeys(features, "number") or None}
    if api.post("/experiments", json=body).status_code == 422:
        return "–"
    started_at = time.perf_counter()
    for _ in range(BATCH_COUNT):
        requests = [
            {"experiment": key, "unit": rng.getrandbits(64)}
            | ({"context": {name: rng.random() for name in features}} if features else {})
            for _ in range(BATCH_SIZE)
        ]
        api.send_rewards(api.post_batch("/choose/batch", requests), lambda _: draw_reward(rng))
    finished_at = time.perf_counter()
    api.get_status(key)
    status_seconds = time.perf_counter() - finished_at
    decision_seconds = (finished_at - started_at) / BATCH_SIZE / BATCH_COUNT
    return f"{1e6 * decision_seconds:.0f}; {1e3 * status_seconds:.0f}"


def main() -> None:
    """Print a table for each database and size."""
    rng, rewards = random.Random(1), [reward for reward, _ in FAMILIES.values()]
    for database in sys.argv[1:] or ["sqlite", "postgresql"]:
        with run_server(use_postgresql=database == "postgresql") as server:
            for scale in (1, 10):
                print_header(f"{database}, {scale * ARM_COUNT} arms", *FAMILIES)
                for name, policy in (POLICIES | LINEAR_POLICIES).items():
                    cells = (
                        time_experiment(server.api, rng, policy, reward, scale)
                        for reward in rewards
                    )
                    print_row(name, *cells)


if __name__ == "__main__":
    main()
