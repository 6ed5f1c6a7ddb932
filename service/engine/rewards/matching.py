"""Match a reward to its decisions and its time, and log it if it is rejected."""

from collections.abc import Sequence

from service.common.errors import Problem, build_invalid_request_error, build_unknown_decision_error
from service.common.timestamps import format_timestamp
from service.domain.crypto import UNENROLLED_SEQ, DecisionTokenPayload
from service.domain.decision import Decision, EventKind
from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.engine.rewards.occurrence import MAX_UTC_OFFSET, precedes_decision, resolve_occurred_at
from service.engine.rewards.recording import record_outcome, validate_reward_value
from service.engine.rewards.rules import Report, RewardRules, RewardTarget
from service.engine.rewards.uncounted import record_uncounted
from service.engine.rollout.admission import is_outside_traffic
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import RewardStatus
from service.schemas.replies import AFTER_WINDOW, BEFORE_ENROLMENT, NOT_ENROLLED, Outcome
from service.schemas.requests import Reward

OUTCOME_PRECEDENCE = list(RewardStatus)


def record_reward(
    work: UnitOfWork,
    experiment: Experiment,
    command: Reward,
    token: DecisionTokenPayload | None,
    rules: RewardRules,
) -> Outcome:
    """Record `command` under `rules`. `token` is its parsed `decision_id`, if it has one."""
    target, decisions, report = _resolve_command(work, experiment, command, token, rules)
    if decisions:
        outcome = record_report(target, decisions, report)
    else:
        _validate_fields(target.metric, report)
        resolve_occurred_at(work, experiment.state, report.occurred_at, None)
        outcome = NOT_ENROLLED
    # A shop reports every purchase, including those by units that were not enrolled at the time.
    is_unmatched = outcome is NOT_ENROLLED or outcome is BEFORE_ENROLMENT
    if is_unmatched and command.unit and not is_outside_traffic(work, experiment, command.unit):
        target.metric.traffic.unmatched_count += 1
        work.modified.add(experiment)
    return outcome


def record_invalid_reward(
    work: UnitOfWork,
    experiment: Experiment,
    command: Reward,
    token: DecisionTokenPayload | None,
    rules: RewardRules,
) -> None:
    """Log `command`, which holds the valid fields of a reward that failed request validation.

    `token` is the payload of its decision ID, or None if it names a unit instead. Nothing is logged
    unless `rules` track rejections.
    """
    target, decisions, report = _resolve_command(work, experiment, command, token, rules)
    for decision in decisions:
        record_rejection(target, decision, report)


def record_report(target: RewardTarget, decisions: Sequence[Decision], report: Report) -> Outcome:
    """Record `report` for each of one person's `decisions`, and return the best outcome.

    There are several only if an alias joined names that were both enrolled. Crediting just one of
    them would select on behaviour after the draw. An error for any is raised after all were tried.
    """
    outcomes, problems = [], []
    for decision in decisions:
        try:
            outcomes.append(_apply_report(target, decision, report))
        except Problem as problem:
            problems.append(problem)
            if problem.status == 422:
                record_rejection(target, decision, report)
    if problems:
        raise problems.pop(0)
    if len(outcomes) > 1:
        outcomes.sort(key=lambda outcome: OUTCOME_PRECEDENCE.index(outcome["outcome"]))
    return outcomes[0]


def record_rejection(target: RewardTarget, decision: Decision, report: Report) -> None:
    """Log `report` as rejected for `decision`, unless it is dated outside that one's window."""
    occurred_at, decided_at = report.occurred_at, decision.decided_at
    if occurred_at is not None:
        # An `occurred_at` in the future is itself the error, so it does not show a late reward.
        is_late = decided_at + target.metric.window < occurred_at <= target.experiment.state.clock
        is_earlier = report.is_by_unit and occurred_at < decided_at - MAX_UTC_OFFSET
        if is_late or is_earlier:
            return
    record_uncounted(target, decision, report, EventKind.REJECTED)


def _resolve_command(
    work: UnitOfWork,
    experiment: Experiment,
    command: Reward,
    token: DecisionTokenPayload | None,
    rules: RewardRules,
) -> tuple[RewardTarget, list[Decision], Report]:
    """There are no decisions if the unit or the choice was not enrolled."""
    if token is None:
        decisions = work.list_unit_decisions(experiment, command.unit or "")
    else:
        decisions = _find_by_token(work, experiment, command.decision_id or "", token)
    metric = experiment.reward
    if command.metric is not None:
        metric = experiment.load_metric(experiment.get_metric_index(command.metric))
        decisions = [work.get_decision(experiment, row.seq, metric) for row in decisions]
    report = Report(command.value, command.occurred_at, command.event_id, token is None)
    return RewardTarget(work, experiment, metric, rules), decisions, report


def _find_by_token(
    work: UnitOfWork, experiment: Experiment, decision_id: str, token: DecisionTokenPayload
) -> list[Decision]:
    if not experiment.crypto.is_authentic(decision_id, token):
        raise build_unknown_decision_error()
    if token.seq == UNENROLLED_SEQ:
        return []
    decision = work.decisions_by_seq.get((experiment.id, token.seq))
    if decision is None or decision.decided_at != token.nonce:
        raise build_unknown_decision_error()
    return [decision]


def _apply_report(target: RewardTarget, decision: Decision, report: Report) -> Outcome:
    work, state, is_dated = target.work, target.experiment.state, report.occurred_at is not None
    _validate_fields(target.metric, report)
    occurred_at = resolve_occurred_at(work, state, report.occurred_at, decision)
    if precedes_decision(occurred_at, decision):
        if not (report.is_by_unit and target.rules.ignores_earlier_rewards):
            raise build_invalid_request_error(
                "occurred_at: is before the decision, made at "
                f"{format_timestamp(decision.decided_at)}; check the clock and the UTC offset"
            )
        if occurred_at >= decision.decided_at - MAX_UTC_OFFSET:
            record_uncounted(target, decision, report, EventKind.UNCONFIRMED)
        return BEFORE_ENROLMENT
    outcome = record_outcome(
        target,
        decision,
        sent_value=report.value,
        event_id=report.event_id,
        occurred_at=occurred_at,
        lag=work.uptime.count_uptime(occurred_at, work.now) if is_dated else 0,
    )
    is_unconfirmed = not is_dated and (
        target.rules.tracks_unconfirmed_after_stop or not state.result
    )
    if outcome is AFTER_WINDOW and is_unconfirmed:
        record_uncounted(target, decision, report, EventKind.UNCONFIRMED)
    return outcome


def _validate_fields(metric: Metric, report: Report) -> None:
    """If rewards are summed, the value is validated later, as part of the sum."""
    sums_rewards = metric.design.sums_rewards
    if (report.event_id is not None) != sums_rewards:
        raise build_invalid_request_error(
            f'event_id: is required, because {metric.config_path}.aggregate is "sum"'
            if sums_rewards
            else f'event_id: is only for an outcome with "aggregate": "sum", and '
            f'{metric.config_path}.aggregate is "once"'
        )
    if not sums_rewards:
        validate_reward_value(metric, report.value)
