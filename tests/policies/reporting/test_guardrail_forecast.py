"""The forecast of the outcomes that a guardrail needs."""

import numpy as np
import pytest

from policies.reporting.guardrail_forecast import forecast_guardrail_samples
from policies.rewards.bernoulli import Bernoulli
from policies.stopping.guardrail import Guardrail, GuardrailRule

RULE = GuardrailRule(Guardrail(margin=0.02), Bernoulli(goal="minimize", default=0), 3, 0, 0.05, 1)


def forecast_samples(estimate, shares=(0.5, 0.5)):
    lift = estimate + np.array([0, -0.04, 0.04])
    return forecast_guardrail_samples(RULE, lift, np.array([500, 500]), np.array(shares))


def test_median_halves_an_interval_that_is_twice_the_margin():
    forecast = forecast_samples(0)
    assert forecast.low < forecast.median < forecast.high
    assert forecast.median == pytest.approx(3_000, abs=1)
    assert forecast_samples(0, (0.9, 0.1)).median == pytest.approx(3_000 * 0.25 / 0.09, abs=1)


@pytest.mark.parametrize(
    ("estimate", "shares"),
    [(0.015, (0.5, 0.5)), (0.03, (0.5, 0.5)), (np.nan, (0.5, 0.5)), (0, (1, 0))],
)
def test_forecast_is_null_if_a_pass_is_in_doubt(estimate, shares):
    assert forecast_samples(estimate, shares) is None
