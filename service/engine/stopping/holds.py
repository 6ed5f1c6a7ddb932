"""Reasons to withhold eliminations and verdicts: the data violates the rule's assumptions."""

from enum import Enum, auto

from policies.core.reporting_lag import has_reporting_stopped
from policies.experiment.holds import have_means_moved, requires_stationarity_test
from policies.reporting.interim import estimate_interim_lifts
from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.engine.stopping.reporting_rates import ReportingRates
from service.schemas.enums import GuardrailState


class Hold(Enum):
    """Why the stopping rule's output is not acted on."""

    REPAIR_IN_PROGRESS = auto()
    REPORTS_OUTSTANDING = auto()
    REPORTING_STOPPED = auto()
    UNBOUNDED_OUTCOME_SKIPPED = auto()
    REPORTS_LOST = auto()
    MEANS_MOVED = auto()


def find_hold(experiment: Experiment) -> Hold | None:
    """Return the first hold that applies to `experiment`, or None."""
    state = experiment.state
    if hold := find_reporting_hold(experiment, experiment.reward):
        return hold
    if state.settlement.skipped and not experiment.design.allows_skipped_decisions:
        return Hold.UNBOUNDED_OUTCOME_SKIPPED
    return find_violated_assumption(experiment)


def find_reporting_hold(experiment: Experiment, metric: Metric) -> Hold | None:
    """As `find_hold`, for the holds that mean that the evidence of `metric` is incomplete."""
    if experiment.state.clock < experiment.state.stopping.repair_hold_until:
        return Hold.REPAIR_IN_PROGRESS
    if metric.reporting.provisional_through is not None:
        return Hold.REPORTS_OUTSTANDING
    if is_reporting_stopped(metric):
        return Hold.REPORTING_STOPPED
    return None


def find_violated_assumption(experiment: Experiment) -> Hold | None:
    """As `find_hold`, for only those holds that do not end with time."""
    has_expired = any(experiment.state.statistics.counts.expired)
    if has_expired and _would_lost_reports_change_leader(experiment):
        return Hold.REPORTS_LOST
    if requires_stationarity_test(experiment.design) and _fails_stationarity_test(experiment):
        return Hold.MEANS_MOVED
    return None


def find_suspected_guardrail(experiment: Experiment, arm: int) -> Metric | None:
    """Return a guardrail that may block the arm at index `arm` once its outcomes have settled.

    A guardrail with a margin of 0 need not be passed, and its evidence can lag the reward's by a
    window. Without this check, an arm that interim data show to be harmful would be served to every
    unit in the meantime.
    """
    state, guardrails = experiment.state, experiment.guardrails
    for index, rule in guardrails.rules.items():
        settlement = state.get_settlement(index)
        is_undecided = guardrails.get_state(index, arm) is GuardrailState.UNDECIDED
        has_unsettled = settlement.cursor < state.seq or settlement.skipped
        if rule.blocks and not rule.holds_winner and is_undecided and has_unsettled:
            metric = experiment.load_metric(index)
            statistics = metric.statistics.get_arm_statistics(state.clock)
            interim_lift = estimate_interim_lifts(metric.design, statistics)[0][arm]
            if (metric.design.reward.sign * interim_lift < 0).all():
                return metric
    return None


def is_reporting_stopped(metric: Metric) -> bool:
    """Whether improbably many decisions have settled since the last with a report of `metric`."""
    if not metric.expects_reports:
        return False
    cursor, last_reported_seq = metric.settlement.cursor, metric.reporting.last_reported_seq
    reward_count = metric.statistics.state.reward_count
    return bool(has_reporting_stopped(cursor, last_reported_seq, reward_count))


def _would_lost_reports_change_leader(experiment: Experiment) -> bool:
    return ReportingRates(experiment.reward).would_change_leader(
        experiment.get_candidate_mask(), experiment.design.stopping
    )


def _fails_stationarity_test(experiment: Experiment) -> bool:
    state, design = experiment.state, experiment.design
    periods = state.statistics.periods.to_statistics(design.period_schedule, state.clock)
    if periods is None:
        return False
    settled_moments = experiment.statistics.evidence.get_scope().moments
    return bool(have_means_moved(design, periods, state.settlement.cursor, settled_moments))
