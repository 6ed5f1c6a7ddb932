"""Forecast how many more outcomes an arm needs in order to pass a guardrail.

Let z be the distance of the arm's lift from the margin, in standard errors. Under a flat prior,
once the pair's information has grown by the fraction g, that score is z √(1 + g) + q √g, where q is
standard normal. The forecast solves for the g at which it reaches the test's boundary.
"""

from math import log, sqrt

from policies.core.arrays import Array
from policies.inference.e_values import MIN_ARM_OUTCOMES
from policies.reporting.forecast import MAX_FORECAST, MIXTURE_COST_NATS, Forecast
from policies.stopping.guardrail import GuardrailRule

NORMAL_QUANTILES = (1.5, 0.0, -1.0)
"""The q of the low, median and high forecast. A path can cross the boundary before it stays above
it, so they are shifted from ±1.28 towards earlier times."""


def forecast_guardrail_samples(
    rule: GuardrailRule, lift: Array, outcome_counts: Array, shares: Array
) -> Forecast | None:
    """Return the further outcomes, over all arms, or None if it is unclear that the arm will pass.

    `lift` is the arm's (estimate, low, high), relative if the margin of `rule` is. `outcome_counts`
    and `shares` have the settled outcomes and the allocation of that arm and of the control.
    """
    estimate, *bounds = (rule.family.sign * lift).tolist()
    if not (estimate > min(bounds) and outcome_counts.all() and shares.all()):
        return None
    margin = rule.config.relative_margin or rule.config.margin or 0
    z_score = (estimate + margin) / (estimate - min(bounds)) * _get_boundary(2 / rule.delta)
    boundary = _get_boundary((rule.arm_count - 1) / rule.delta)
    min_count = 0.0
    if not rule.family.is_bounded:
        min_count = max(0.0, ((MIN_ARM_OUTCOMES - outcome_counts) / shares).max())
    if z_score >= boundary:
        # Unless the test lacks outcomes, something that this model omits delays the pass.
        return Forecast.from_count(max(1, round(min_count))) if min_count else None
    if z_score <= -min(NORMAL_QUANTILES):
        return None
    information = outcome_counts.prod() / outcome_counts.sum()
    outcomes_per_growth = information * shares.sum() / shares.prod()
    counts = (outcomes_per_growth * _solve_growth(z_score, q, boundary) for q in NORMAL_QUANTILES)
    return Forecast(*(round(min(max(1, min_count, count), MAX_FORECAST)) for count in counts))


def _get_boundary(wealth_threshold: float) -> float:
    """The z-score at which the mixture of bets reaches `wealth_threshold`."""
    return sqrt(2 * (log(wealth_threshold) + MIXTURE_COST_NATS))


def _solve_growth(z: float, q: float, boundary: float) -> float:
    """The g for which z √(1 + g) + q √g equals `boundary`."""
    gap = boundary**2 - z**2
    return (gap / (boundary * q + z * sqrt(gap + q**2))) ** 2
