"""Replay real headline tests against a running service, over HTTP.

    make run
    .venv/bin/python -m benchmarks.service.upworthy_replay PATH/upworthy.csv

Data: the Upworthy Research Archive (Matias, Munger, Aubin Le Quere, Ebersole 2021), CC BY 4.0.
"""

import argparse
import random
import secrets
import time
from pathlib import Path

from benchmarks.common.tables import print_header, print_row
from benchmarks.common.upworthy import load_click_rates
from service.cli.http_client import ServiceClient
from service.cli.traffic import simulate_traffic
from service.common.settings import load_settings


def replay_test(
    client: ServiceClient, test_id: str, click_rates: list[float], rng: random.Random
) -> None:
    """Run an experiment with these `click_rates` to its verdict, and print its row."""
    rates_by_arm = {f"headline {index}": rate for index, rate in enumerate(click_rates)}
    key = f"{test_id}-{secrets.token_hex(3)}"
    definition = {"key": key, "arms": list(rates_by_arm), "policy": "track_and_stop"}
    client.send_request("POST", "/experiments", definition | {"seed": rng.getrandbits(32)})
    started_at = time.perf_counter()
    *_, status = simulate_traffic(client, key, rates_by_arm, rng)
    best_rate, second_rate = sorted(click_rates, reverse=True)[:2]
    result = status["result"]
    print_row(
        test_id,
        len(click_rates),
        f"{best_rate:.2%}",
        f"{second_rate:.2%}",
        f"{result['samples']:,}",
        "yes" if rates_by_arm[result["winner"]] == best_rate else "NO",
        f"{time.perf_counter() - started_at:.1f}",
    )


def main() -> None:
    """Replay a random sample of the tests."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tests", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    client, rng = ServiceClient(load_settings()), random.Random(arguments.seed)
    tests = sorted(load_click_rates(arguments.data).items())
    print_header("Test", "Arms", "Best rate", "Second", "Samples", "Right", "Seconds")
    for test_id, click_rates in rng.sample(tests, arguments.tests):
        replay_test(client, test_id, click_rates, rng)


if __name__ == "__main__":
    main()
