"""Send simulated traffic to a running experiment."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

from service.cli.http_client import ServiceClient

MIN_BATCH_SIZE = 20
MAX_BATCH_SIZE = 1_000


def simulate_traffic(
    client: ServiceClient, key: str, conversion_rates: Mapping[str, float], rng: random.Random
) -> Iterator[dict[str, Any]]:
    """Send batches of visitors to experiment `key` until it stops, yielding each new status.

    Requests go through `client`. Conversions are drawn from `rng`, with the probability that
    `conversion_rates` gives for the assigned arm.
    """
    path = f"/experiments/{key}"
    status = client.send_request("GET", path)
    while status["status"] != "stopped":
        decision_count = status["totals"]["decisions"]
        # A batch is about 2% of the decisions so far, so that the policy updates often enough.
        batch_size = min(max(MIN_BATCH_SIZE, decision_count // 50), MAX_BATCH_SIZE)
        indices = range(decision_count, decision_count + batch_size)
        choices = client.send_batch(
            "/choose/batch", [{"experiment": key, "unit": f"visitor-{index}"} for index in indices]
        )
        rewards = [
            {
                "decision_id": choice["decision_id"],
                "value": rng.random() < conversion_rates[choice["arm"]],
            }
            for choice in choices
        ]
        client.send_batch("/reward/batch", rewards)
        status = client.send_request("GET", path)
        yield status
