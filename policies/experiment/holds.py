"""The hold on a verdict whose stopping rule assumes constant means, when the means have moved.

The service and the simulators both apply it. They also share the hold for outstanding reports,
`policies.core.reporting_lag.has_reporting_stopped`.
"""

from policies.core.arrays import Array
from policies.core.periods import PeriodStatistics
from policies.core.statistics import SampleMoments
from policies.experiment.design import Design
from policies.stopping.chernoff import ChernoffRule
from policies.stopping.stationarity import rejects_constant_means


def requires_stationarity_test(design: Design) -> bool:
    """Return whether the rule of `design` assumes constant means, and periods exist to test it."""
    return isinstance(design.stopping_rule, ChernoffRule) and design.period_schedule is not None


def have_means_moved(
    design: Design, periods: PeriodStatistics, cursor: int, settled_moments: SampleMoments
) -> Array:
    """Return whether the outcomes up to decision `cursor` reject constant means, for each run.

    `settled_moments` are the evidence's moments of those outcomes. `periods` holds their sums by
    the period schedule of `design`.
    """
    assert design.period_schedule is not None
    settled_period_count = design.period_schedule.get_period_index(cursor + 1)
    return rejects_constant_means(design.reward, periods, settled_period_count, settled_moments)
