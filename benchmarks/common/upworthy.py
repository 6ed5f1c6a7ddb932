"""Click rates of real headline tests, from a CSV of test_id, arm, impressions and clicks.

Data: the Upworthy Research Archive (Matias, Munger, Aubin Le Quere, Ebersole 2021), CC BY 4.0.
"""

import csv
from collections import defaultdict
from pathlib import Path

MIN_ARMS, MAX_ARMS = 3, 8
MIN_BEST_RATE = 0.01
MIN_LEAD_RATIO = 1.2
"""The best rate is at least this multiple of the second best."""


def load_click_rates(path: Path) -> dict[str, list[float]]:
    """As `load_all_click_rates`, for the tests within the limits above with clicks on every arm."""
    rates_by_test = load_all_click_rates(path)
    return {test_id: rates for test_id, rates in rates_by_test.items() if _is_included(rates)}


def load_all_click_rates(path: Path) -> dict[str, list[float]]:
    """Return each arm's click rate by test ID, for every test in the file at `path`."""
    rates_by_test = defaultdict(list)
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            rates_by_test[row["test_id"]].append(int(row["clicks"]) / int(row["impressions"]))
    return dict(rates_by_test)


def _is_included(rates: list[float]) -> bool:
    if not MIN_ARMS <= len(rates) <= MAX_ARMS or min(rates) <= 0:
        return False
    second_rate, best_rate = sorted(rates)[-2:]
    return best_rate >= MIN_BEST_RATE and best_rate / second_rate >= MIN_LEAD_RATIO
