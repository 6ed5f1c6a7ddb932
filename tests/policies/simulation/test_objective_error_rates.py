"""Each objective's errors at the edge of its tolerance. benchmarks/statistics has the full tables.

The true rates are under half of delta, so a test fails by chance for under 1% of seeds.
"""

import pytest

from tests.support.objective_cases import ObjectiveCase

DELTA = 0.05


@pytest.mark.parametrize(
    ("reason", "setting"),
    [
        ("no_difference", ("track_and_stop", 2, "bernoulli", "tolerance", "ramp")),
        ("non_inferior", ("track_and_stop", 3, "bernoulli", "relative_tolerance", "fade")),
    ],
)
def test_verdict_is_wrong_in_at_most_delta_of_runs(reason, setting):
    assert ObjectiveCase(*setting, horizon=3_000, runs=200).measure_error_rate(reason) <= DELTA
