"""Record a decision's outcome exactly once."""

from math import isclose

from service.common.errors import Problem, build_invalid_request_error
from service.common.limits import MAX_EVENTS_PER_DECISION
from service.domain.decision import Decision, EventKind
from service.domain.metrics.metric import Metric
from service.engine.rewards.rules import RewardTarget
from service.schemas.replies import (
    AFTER_MISSING,
    AFTER_WINDOW,
    CLIPPED,
    DUPLICATE,
    RECORDED,
    VOIDED,
    Outcome,
)

# Attribute access on an enum class is slow in Python 3.11.
_REWARD = EventKind.REWARD


def validate_reward_value(metric: Metric, value: float, field_name: str = "value") -> float:
    """Return `value`, clipped if the family clips. If it is invalid, raise for `field_name`."""
    try:
        return metric.design.reward.validate_reward(value)
    except ValueError as error:
        raise build_invalid_request_error(f"{field_name}: {error}") from None


def record_outcome(
    target: RewardTarget,
    decision: Decision,
    *,
    sent_value: float,
    event_id: str | None,
    occurred_at: int,
    lag: int,
) -> Outcome:
    """Append `sent_value` to `decision` as a reward or a late event, unless it is a duplicate.

    With an `event_id`, it is added to the decision's earlier events. `decision` has the events
    of the metric of `target`. `lag` is the time from `occurred_at` to the reward's arrival,
    excluding outages.
    """
    work, experiment, metric = target.work, target.experiment, target.metric
    state, traffic, default = experiment.state, metric.traffic, metric.design.reward.default
    if decision.is_void:
        return VOIDED
    window_end = decision.decided_at + metric.window
    is_expired = decision.is_marked_missing and state.clock > window_end
    is_within_window = occurred_at <= window_end and not is_expired
    if event_id is None:
        if _is_duplicate_reward(target, decision, sent_value, is_within_window, is_expired):
            return DUPLICATE
        unclipped_value, value = sent_value, validate_reward_value(metric, sent_value)
    elif not is_within_window and decision.event_count >= MAX_EVENTS_PER_DECISION:
        return AFTER_WINDOW
    elif _is_duplicate_event(decision, sent_value, event_id, is_within_window):
        return DUPLICATE
    elif is_within_window:
        # Rounding must not turn a full refund into a slightly negative sum.
        is_refunded = isclose(decision.unclipped_sum, -sent_value)
        unclipped_value = 0.0 if is_refunded else decision.unclipped_sum + sent_value
        field_name = "value, added to the decision's earlier events"
        value = validate_reward_value(metric, unclipped_value, field_name)
    else:
        value = sent_value
    amount = None if event_id is None and value == sent_value else sent_value

    if not is_within_window:
        event = EventKind.LATE, value, occurred_at, event_id, amount
        work.append_event(experiment, metric, decision, *event)
        traffic.overdue_count += occurred_at <= window_end
        return AFTER_MISSING if occurred_at <= window_end else AFTER_WINDOW

    if target.rules.adapts_to_reporting:
        _observe_reporting(target, decision, value, occurred_at, lag)
    previous_value = decision.value
    work.append_event(experiment, metric, decision, _REWARD, value, occurred_at, event_id, amount)
    state.allocation.observed_outcome_count += previous_value is None and metric.is_reward
    traffic.clipped_count += value not in (unclipped_value, previous_value)
    if default not in (None, value):
        metric.statistics.record_delay(decision, state.clock)
    if event_id is None:
        traffic.default_count += (value == default) - (previous_value is not None)
        work.finalized_seqs.setdefault((experiment, metric.index), set()).add(decision.seq)
    return RECORDED if value == unclipped_value else CLIPPED


def _observe_reporting(
    target: RewardTarget, decision: Decision, value: float, occurred_at: int, lag: int
) -> None:
    work, metric, reporting = target.work, target.metric, target.metric.reporting
    if value != metric.design.reward.default:
        reporting.reported_through = max(reporting.reported_through, occurred_at)
        if lag > metric.grace:
            reporting.record_lag(lag)
    if reporting.lag_counts:
        work.reporting_changes[target.experiment, metric.index].has_lags = True
    replaces_default = decision.value is not None and not metric.design.sums_rewards
    if replaces_default and not reporting.replaces_defaults:
        reporting.replaces_defaults = True
        work.reporting_changes[target.experiment, metric.index].has_first_replaced_default = True


def _is_duplicate_reward(
    target: RewardTarget,
    decision: Decision,
    sent_value: float,
    is_within_window: bool,
    is_expired: bool,
) -> bool:
    """Raises if `sent_value` conflicts with the earlier reward of `decision`."""
    metric, rules = target.metric, target.rules
    if decision.is_corrected and not is_expired:
        if not (rules.keeps_first_value or sent_value in (decision.value, decision.reported_value)):
            detail = "value: this decision's outcome was set by a correction or a withdrawal."
            raise Problem(409, "reward_conflict", detail)
        return True
    if decision.reported_value is None:
        return False
    # A reward that was stored as late may be resent with an `occurred_at` inside the window.
    if is_within_window and decision.value is None and rules.adapts_to_reporting:
        return False
    default = metric.design.reward.default
    if default is not None and decision.value == default:
        # A reported default means "no outcome so far", and another value may replace it.
        is_default = validate_reward_value(metric, sent_value) == default
        return is_default or (decision.late_count > 0 and not is_within_window)
    if sent_value == default and decision.was_replaced:
        return True
    if sent_value != decision.reported_value and not rules.keeps_first_value:
        if is_within_window and sent_value != default and rules.tracks_rejections:
            metric.traffic.conflict_count += 1
            target.work.modified.add(target.experiment)
        detail = (
            f"value: this decision already has the reward {decision.reported_value:.15g}. "
            "An admin can correct it."
        )
        raise Problem(409, "reward_conflict", detail)
    return decision.value is not None or not is_within_window


def _is_duplicate_event(
    decision: Decision, sent_value: float, event_id: str, is_within_window: bool
) -> bool:
    """Raises if `sent_value` conflicts with the earlier event that has `event_id`."""
    earlier_event = (decision.amounts or {}).get(event_id)
    if earlier_event is None:
        if decision.event_count >= MAX_EVENTS_PER_DECISION:
            raise build_invalid_request_error(
                f"event_id: this decision already has {MAX_EVENTS_PER_DECISION} events, which is "
                "the limit. Sum values before sending them."
            )
        return False
    earlier_value, earlier_kind = earlier_event
    if earlier_value != sent_value:
        detail = (
            f"value: this event_id already has the value {earlier_value:.15g}. A refund or a "
            "further order needs a new event_id."
        )
        raise Problem(409, "reward_conflict", detail)
    return earlier_kind != EventKind.LATE or not is_within_window
