"""Warnings about the reports of the reward or a metric. Each function returns a text, or None."""

from service.common.timestamps import SECOND
from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.engine.stopping.holds import is_reporting_stopped
from service.engine.stopping.reporting_rates import ReportingRates
from service.queries.view import StatusInputs, WarningDetails
from service.schemas.enums import ArmState, GuardrailState, WarningCode

NO_REWARDS_TIMEOUT = 3_600 * SECOND
"""In an experiment of this age, pending decisions also count towards `no_rewards`."""
MAX_ERROR_FREE_COUNT = 1_000
"""A guardrail on a metric such as errors may be misconfigured if this many decisions have none."""
MIN_UNREPORTED_COUNT = 100
MIN_LATE_EVENT_COUNT = 100
MIN_OUTLIER_VARIANCE_RATIO = 10
MIN_FREQUENT_COUNT = 5
MIN_FREQUENT_SHARE = 0.02
MAX_NORMAL_GRACE = 3 * 86_400 * SECOND
MAX_LISTED_ARMS = 10


def describe_metric_warnings(inputs: StatusInputs, metric: Metric) -> WarningDetails:
    """Return the warnings about `metric`, which belongs to the experiment of `inputs`, by code."""
    experiment = inputs.experiment
    is_new = inputs.now - experiment.created_at < NO_REWARDS_TIMEOUT
    # A metric with a longer window than the reward's, such as retention, can start much later.
    includes_pending = not is_new and metric.window <= experiment.reward.window
    return {
        WarningCode.GUARDRAIL_BREACHED: _describe_breaches(experiment, metric),
        WarningCode.NO_REWARDS: describe_no_rewards(metric, includes_pending=includes_pending),
        WarningCode.LATE_REWARDS: describe_late_rewards(metric),
        WarningCode.REPORTING_RATES: describe_reporting_rates(experiment, metric),
        WarningCode.REPORTING_STOPPED: _describe_stopped_reporting(experiment, metric),
        WarningCode.REFUSED_REWARDS: _describe_rejected_rewards(experiment, metric),
        WarningCode.CONFLICTING_REWARDS: _describe_conflicting_rewards(metric),
        WarningCode.LONG_GRACE: _describe_long_grace(experiment, metric),
        WarningCode.CLIPPED_REWARDS: _describe_clipped_rewards(metric),
        WarningCode.OUTLIER_REWARD: _describe_outlier(experiment, metric),
    }


def describe_no_rewards(metric: Metric, *, includes_pending: bool) -> str | None:
    """Warn that `metric` has no report for 100 expired decisions, or any if `includes_pending`."""
    counts, event = metric.statistics.state.counts, metric.design.reward.event
    unreported_count = sum(counts.decisions if includes_pending else counts.expired)
    if unreported_count < MIN_UNREPORTED_COUNT or any(counts.rewards):
        return None
    is_expected = metric.design.guardrail is None or sum(counts.expired) < MAX_ERROR_FREE_COUNT
    if not metric.expects_reports and is_expected:
        return None
    advice = (
        "calls /reward" if metric.is_reward else f'calls /reward with "metric": "{metric.name}"'
    )
    advice += ", and check the outcome field of its responses"
    if event is not None:
        advice = f"sends the event {event!r} to /events, and check the results in its responses"
    return (
        f"None of {sum(counts.decisions)} decisions has a reward. Check that your backend {advice}."
    )


def describe_late_rewards(metric: Metric) -> str | None:
    """Warn that at least 5% of the reports of `metric` occurred after their window.

    A backend sends an event whenever it occurs, so late events matter only if none was in time.
    """
    traffic, counted_count = metric.traffic, metric.statistics.state.reward_count
    reported_count = traffic.late_count + counted_count
    late_count = traffic.late_count - traffic.overdue_count
    if late_count < max(MIN_FREQUENT_COUNT, 0.05 * reported_count):
        return None
    if metric.design.reward.event and (counted_count or late_count < MIN_LATE_EVENT_COUNT):
        return None
    return (
        f"{late_count} of {reported_count} rewards came after their window of "
        f"{metric.window / SECOND:g} seconds, and are not counted. If they happened earlier than "
        "they were sent, send occurred_at. If not, start again with a longer window_seconds."
    )


def describe_reporting_rates(experiment: Experiment, metric: Metric) -> str | None:
    """Warn that one arm of `experiment` has `metric` reported at a different rate from the rest."""
    if not any(metric.statistics.state.counts.expired):
        return None
    rates = ReportingRates(metric)
    if (arm := rates.find_outlying_arm()) is None:
        return None
    return (
        f"Outcomes were reported for {rates.by_arm[arm]:.0%} of the decisions of "
        f"{experiment.arm_names[arm]!r}, and {rates.pooled:.0%} of all. Check whether an arm loses "
        "reports, and send the outstanding ones with occurred_at."
    )


def join_arm_phrases(phrases: list[str]) -> str:
    """Join the first `MAX_LISTED_ARMS` of `phrases`, and count the others."""
    omitted_count = len(phrases) - MAX_LISTED_ARMS
    return ", ".join(phrases[:MAX_LISTED_ARMS]) + f" and {omitted_count} more" * (omitted_count > 0)


def _describe_breaches(experiment: Experiment, metric: Metric) -> str | None:
    if (rule := metric.design.guardrail) is None:
        return None
    names = [
        repr(name)
        for arm, name in enumerate(experiment.arm_names)
        if experiment.guardrails.get_state(metric.index, arm) is GuardrailState.BREACHED
        and experiment.state.arms[arm] is not ArmState.RETIRED
    ]
    if not names:
        return None
    margin, relative_margin = rule.config.margin, rule.config.relative_margin
    amount = f"{relative_margin * 100:g}%" if relative_margin else f"{margin:g}" if margin else ""
    consequence = (
        "A blocked arm is served to no unit, and cannot win."
        if rule.blocks
        else "This guardrail only warns, so it changes neither the traffic nor the verdict."
    )
    return (
        f"{join_arm_phrases(names)} {'is' if len(names) == 1 else 'are'} shown to be worse than "
        f"the control{amount and f' by more than {amount}'}. {consequence}"
    )


def _describe_stopped_reporting(experiment: Experiment, metric: Metric) -> str | None:
    """If there is no report at all, `no_rewards` applies instead."""
    has_reports = metric.statistics.state.reward_count > 0
    holdback = experiment.state.rollout.holdback
    is_measuring = holdback.is_active if holdback else experiment.state.result is None
    if not (is_measuring and has_reports and is_reporting_stopped(metric)):
        return None
    consequence = "There is no verdict until reports resume. " if metric.is_reward else ""
    if holdback and metric.is_reward:
        consequence = "The holdback cannot contradict the result until reports resume. "
    if metric.design.guardrail:
        consequence = "No arm passes or breaches the guardrail until reports resume. "
    return (
        f"No decision after number {metric.reporting.last_reported_seq} has a reward, although "
        f"those up to {metric.settlement.cursor} have settled. {consequence}Check the job that "
        "sends them, and send the outstanding ones with occurred_at."
    )


def _describe_rejected_rewards(experiment: Experiment, metric: Metric) -> str | None:
    counts = zip(experiment.arm_names, metric.statistics.state.counts.rejected, strict=True)
    arm_phrases = [f"{count} for {name!r}" for name, count in counts if count]
    if not arm_phrases:
        return None
    consequence = "No verdict is given that they could overturn. " if metric.is_reward else ""
    if metric.design.guardrail:
        consequence = "No arm passes the guardrail if they could overturn that. "
    return (
        f"Rewards were rejected with 422 and do not count: {join_arm_phrases(arm_phrases)}. "
        f"{consequence}Send them again in a valid form, or correct the decisions."
    )


def _is_frequent(metric: Metric, count: int) -> bool:
    return count >= max(MIN_FREQUENT_COUNT, MIN_FREQUENT_SHARE * metric.non_default_reward_count)


def _get_conclusion_name(metric: Metric) -> str:
    return "verdict" if metric.is_reward else "lift"


def _describe_conflicting_rewards(metric: Metric) -> str | None:
    conflict_count = metric.traffic.conflict_count
    if not _is_frequent(metric, conflict_count):
        return None
    return (
        f"{conflict_count} rewards were rejected with 409, because their decision already had "
        f"another. The {_get_conclusion_name(metric)} is about each decision's first reward. To "
        f'count every order, clone the experiment with "aggregate": "sum" in {metric.config_path}.'
    )


def _describe_long_grace(experiment: Experiment, metric: Metric) -> str | None:
    grace = metric.deadlines.grace
    if experiment.state.result or grace <= max(MAX_NORMAL_GRACE, metric.grace):
        return None
    return (
        "Some rewards arrived so long after their occurred_at that decisions without a reward now "
        f"wait {grace / SECOND / 86_400:.1f} days past their window. If that will not recur, PATCH "
        "the experiment with its grace_seconds to return to it."
    )


def _describe_clipped_rewards(metric: Metric) -> str | None:
    clipped_count, family = metric.traffic.clipped_count, metric.design.reward
    if not _is_frequent(metric, clipped_count):
        return None
    return (
        f"{clipped_count} rewards were clipped to the range {family.origin:g} to "
        f"{family.origin + family.scale:g}, and the {_get_conclusion_name(metric)} is about the "
        "clipped values. If the part beyond the range matters, clone the experiment with a wider "
        "one."
    )


def _describe_outlier(experiment: Experiment, metric: Metric) -> str | None:
    """Only for an arm whose variance is mostly from outliers, which prevents a conclusion."""
    outliers, counts = metric.statistics.state.outliers, metric.statistics.state.counts
    if outliers.limited_sums is None:
        return None
    for arm, deviations in enumerate(counts.squared_deviations):
        if deviations > MIN_OUTLIER_VARIANCE_RATIO * outliers.limited_sums.squared_deviations[arm]:
            # A repaired outlier stays in the list, but no longer matches the arm's deviations.
            outlier = min(
                outliers.replacements,
                key=lambda entry: abs((entry.reward - entry.limited_value) ** 2 - deviations),
            )
            subject = "Allocation" if metric.is_reward else "The interim lift"
            return (
                f"Decision {outlier.seq} has the reward {outlier.reward:g}, which is far from all "
                f"others of {experiment.arm_names[arm]!r}. {subject} counts it as "
                f"{outlier.limited_value:.3g}, but the means and the evidence count it in full. If "
                "it is an error, correct or void it."
            )
    return None
