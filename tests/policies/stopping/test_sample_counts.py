"""The samples that the default settings need for a verdict. Each test would fail for under 1% of
seeds. benchmarks/statistics/sample_counts.py has the full-size simulations."""

import pytest

from tests.support.policy_helpers import POLICIES, run_simulation


@pytest.mark.usefixtures("coarse_steps")
def test_default_needs_under_half_the_samples_of_direct_tracking():
    scenario = {"means": [0.3, 0.21, 0.2, 0.19, 0.18], "horizon": 100_000}
    stopping = {"stopping": {"delta": 0.1}}
    default = run_simulation({"policy": "track_and_stop"} | stopping, runs=200, **scenario)
    direct = run_simulation({"policy": POLICIES["direct"]} | stopping, runs=30, **scenario)
    assert default.samples.mean < direct.samples.mean / 2


@pytest.mark.usefixtures("coarse_steps")
def test_default_min_share_reduces_thompson_samples_to_under_a_third():
    def compute_median_samples(**policy_fields):
        options = {"policy": {"type": "thompson"} | policy_fields, "stopping": {}}
        return run_simulation(options, [0.2, 0.26], 50_000, runs=50).samples.quantiles["p50"]

    assert compute_median_samples() < compute_median_samples(min_share=0) / 3
