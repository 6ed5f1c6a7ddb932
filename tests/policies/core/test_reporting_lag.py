"""The grace that is derived from a histogram of reporting lags."""

from policies.core.reporting_lag import compute_grace, get_lag_bin


def test_grace_covers_the_typical_lag_and_ignores_rare_outliers():
    lag_counts = {get_lag_bin(1_000): 500, get_lag_bin(1e6): 2}
    assert 1_000 < compute_grace(lag_counts, 502) < 1_500
    assert compute_grace(lag_counts, 200_000) == 0
