"""Allocation after one extreme value, over HTTP: python -m benchmarks.service.outliers"""

import random
import tempfile
from statistics import mean
from typing import Any

from benchmarks.common.tables import print_header, print_row
from tests.support.client import ApiClient
from tests.support.server import InProcessServer

RUN_COUNT = 10
BATCH_SIZE = 50
BATCH_COUNT = 40


def run_with_ages(
    api: ApiClient, key: str, seed: int, first_batch: int, outlier: float | None
) -> float:
    """Return the share of optimal choices in the last quarter of the batches.

    Contexts have an `age` from the batch `first_batch` on, and one in that batch is `outlier`.
    """
    rng, optimal_shares = random.Random(seed), []
    api.create_experiment(key, features={"age": "number"}, seed=seed)
    for batch_index in range(first_batch + BATCH_COUNT):
        ages: list[float] = [rng.randint(20, 70) for _ in range(BATCH_SIZE)]
        if batch_index == first_batch and outlier:
            ages[rng.randrange(20)] = outlier
        contexts = [{"age": age} if batch_index >= first_batch else {} for age in ages]
        requests = [{"experiment": key, "context": context} for context in contexts]
        choices = api.post_batch("/choose/batch", requests)
        is_optimal = [
            (choice["arm"] == "a") == (age > 45) for choice, age in zip(choices, ages, strict=True)
        ]
        rewards = [
            {"decision_id": choice["decision_id"], "value": rng.random() < 0.2 + 0.3 * optimal}
            for choice, optimal in zip(choices, is_optimal, strict=True)
        ]
        api.post_batch("/reward/batch", rewards)
        optimal_shares.append(mean(is_optimal))
    return mean(optimal_shares[-BATCH_COUNT // 4 :])


def run_with_rewards(
    api: ApiClient, key: str, seed: int, reward: Any, outlier_batch: int, outlier: float | None
) -> float:
    """Return the better arm's final allocation.

    The worse arm gets the reward `outlier` just before the batch `outlier_batch`.
    """
    rng = random.Random(seed)
    api.create_experiment(key, reward=reward, seed=seed)
    worse_choice = next(choice for choice in api.choose_arms(20, key) if choice["arm"] == "a")
    for batch_index in range(BATCH_COUNT):
        if batch_index == outlier_batch and outlier:
            api.send_reward(worse_choice, outlier)
        choices = api.choose_arms(BATCH_SIZE, key)
        api.send_rewards(choices, lambda arm: rng.gauss(5 + (arm == "b"), 1))
    return float(api.get_status(key)["arms"][1]["allocation"])


CASES: dict[str, tuple[Any, ...]] = {
    "No outlier among the ages": (run_with_ages, 0, None),
    "An `age` of 1.7e9 among the first 20": (run_with_ages, 0, 1.7e9),
    "The same, where ages begin after 500 decisions": (run_with_ages, 10, 1.7e9),
    "An `age` of 1,987 among the first 20": (run_with_ages, 0, 1_987),
    "No outlier among `gaussian` rewards": (run_with_rewards, "gaussian", 0, None),
    "1e6 as the worse arm's first reward": (run_with_rewards, "gaussian", 0, 1e6),
    "1e6 after 500 rewards": (run_with_rewards, "gaussian", 10, 1e6),
    "2⁶⁴ − 1 with `sigma` 1": (run_with_rewards, {"type": "gaussian", "sigma": 1}, 10, 2**64 - 1),
}
"""A function, and its arguments after `seed`."""


def main() -> None:
    """Print each case's mean over `RUN_COUNT` seeds."""
    print_header("Input", "Right choices")
    with tempfile.TemporaryDirectory() as directory:
        server = InProcessServer(f"sqlite:///{directory}/armwise.db")
        for index, (name, (run_case, *arguments)) in enumerate(CASES.items()):
            shares = [
                run_case(server.api, f"e{index}-{seed}", seed, *arguments)
                for seed in range(RUN_COUNT)
            ]
            print_row(name, f"{mean(shares):.0%}")
        server.stop()


if __name__ == "__main__":
    main()
