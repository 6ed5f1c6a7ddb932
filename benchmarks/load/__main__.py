"""Load benchmark: python -m benchmarks.load [CASE ...]

Each round measures a case's baseline and then the case. The medians over the rounds are printed.
"""

import argparse
from statistics import median

from benchmarks.load.cases import CASES, Case


def measure_case(case: Case, seconds: int, round_count: int) -> list[dict[str, float]]:
    """Return the figures of each round, with `baseline_rate` and the `ratio` of `rate` to it."""
    rounds = []
    with CASES[case.baseline].set_up() as measure_baseline, case.set_up() as measure_load:
        for _ in range(round_count):
            baseline_rate = measure_baseline(seconds)["rate"]
            figures = measure_load(seconds)
            ratio = figures["rate"] / baseline_rate
            rounds.append(figures | {"baseline_rate": baseline_rate, "ratio": ratio})
    return rounds


def print_case(case: Case, rounds: list[dict[str, float]]) -> None:
    """Print one table row: the medians, the last peak memory, and the total of errors."""
    medians = {field: median(figures[field] for figures in rounds) for field in rounds[0]}
    title = case.title
    if "settled_per_second" in medians:
        title += f" ({medians['settled_per_second']:,.0f} a second)"
    if case.cost_unit:
        title += f" (costs {1 / medians['ratio']:.1f} {case.cost_unit})"
    megabytes = f"{rounds[-1]['megabytes']:.0f}" if "megabytes" in medians else ""
    print(
        f"| {title} | {medians['rate']:,.0f} | {medians['ratio']:.2f} "
        f"| {case.baseline} ({medians['baseline_rate']:,.0f}) | {case.target_ratio or ''} "
        f"| {medians['p50']:.2g} | {medians['p99']:.1f} | {megabytes} "
        f"| {sum(figures['errors'] for figures in rounds)} |",
        flush=True,
    )


def main() -> None:
    """Measure the cases that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    cases_help = f"default: all of {', '.join(CASES)}"
    parser.add_argument("cases", nargs="*", metavar="CASE", help=cases_help)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Case | Per second | Ratio | Of | Target | p50 ms | p99 ms | Peak MB | Errors |")
    print("|---|--:|--:|---|--:|--:|--:|--:|--:|")
    for name in arguments.cases or [name for name in CASES if name != "ceiling"]:
        print_case(CASES[name], measure_case(CASES[name], arguments.seconds, arguments.rounds))


if __name__ == "__main__":
    main()
