"""The outcome model behind sample size planning."""

import numpy as np
import pytest

from service.schemas.definition import Definition
from service.simulations.planning_request import OrderValueDistribution, SampleSizeRequest


def test_capped_order_moments_match_monte_carlo():
    base_rate, lift, mean_order, cap = 0.2, 0.5, 80, 200
    orders = OrderValueDistribution(mean_order, 60, cap)
    experiment = Definition.model_validate({"key": "e", "arms": ["a", "b"]})
    request = SampleSizeRequest(base_rate, lift, experiment, 0.8, orders)
    sigma = orders.log_sigma
    unit_mean_draws = np.random.default_rng(1).lognormal(-(sigma**2) / 2, sigma, 10**6)
    order_values = np.minimum(mean_order * (1 + lift) * unit_mean_draws, cap)
    expected_moments = (base_rate * order_values.mean(), base_rate * (order_values**2).mean())
    assert request.compute_outcome_moments(lift) == pytest.approx(expected_moments, rel=0.005)
