"""Answer a choice: with the unit's existing decision, with a new one, or with the fallback arm."""

import secrets
from typing import Any

import orjson

from service.common.errors import Problem, build_invalid_request_error
from service.domain.crypto import UNENROLLED_SEQ
from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.domain.state import CurrentPlan
from service.engine.aliases import record_alias_conflicts
from service.engine.planning import select_plan, store_contextual_plan
from service.engine.protocol import Operation
from service.engine.rollout.admission import admit_unit
from service.engine.rollout.durations import start_durations
from service.engine.rollout.holdback import select_holdback_plan
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import ChoiceReason, ExperimentStatus
from service.schemas.replies import Choice
from service.schemas.requests import Choose, Evaluate

# Attribute access on an enum class is slow in Python 3.11.
_RUNNING, _ASSIGNED = ExperimentStatus.RUNNING, ChoiceReason.ASSIGNED
_NOT_IN_TRAFFIC = ChoiceReason.NOT_IN_TRAFFIC


def choose_arm(work: UnitOfWork, experiment: Experiment, command: Choose) -> Choice:
    """Return the reply to `command`, and enrol its unit if it is new and enrolment is open."""
    state, unit, eligible_arms = experiment.state, command.unit, None
    if command.stratum is not None:
        raise build_invalid_request_error("stratum: this experiment has no strata; omit it")
    if (context := command.context) is not None:
        _validate_context(experiment, context)
    if command.eligible is not None:
        eligible_arms = frozenset(
            experiment.get_arm_index(name, "eligible") for name in command.eligible
        )
    if command.force is not None:
        forced_arm = experiment.get_arm_index(command.force, "force")
        return _build_unenrolled_choice(experiment, forced_arm, ChoiceReason.FORCED)
    if command.exclude:
        return build_fallback_choice(experiment, eligible_arms, ChoiceReason.EXCLUDED)

    if unit is not None and (decisions := work.list_unit_decisions(experiment, unit)):
        return _repeat_choice(work, experiment, unit, decisions, eligible_arms)
    if experiment.admission.is_restricted and not admit_unit(work, experiment, unit):
        return build_fallback_choice(experiment, eligible_arms, _NOT_IN_TRAFFIC)

    if state.status is not _RUNNING:
        plan = select_holdback_plan(work, experiment, unit, eligible_arms)
    elif experiment.context_model:
        context = experiment.context_model.clip_outliers(context or {})
        plan = store_contextual_plan(work, experiment, eligible_arms, context)
    else:
        plan = select_plan(work, experiment, eligible_arms)
    if plan is None:
        return build_fallback_choice(experiment, eligible_arms)
    context_json = orjson.dumps(context).decode() if context else None
    decision = enrol_unit(work, experiment, unit, plan, context_json)
    return _build_drawn_choice(experiment, decision, _ASSIGNED)


def evaluate_flag(work: UnitOfWork, experiment: Experiment, command: Evaluate) -> Choice:
    """As `choose_arm`, keeping only the features in the context of `command`.

    An SDK sends all of a user's attributes.
    """
    work.get_protocol(experiment).check_allowed(Operation.EVALUATE_FLAG)
    context = None
    if encoder := experiment.design.feature_encoder:
        attributes = command.context or {}
        context = {name: value for name, value in attributes.items() if name in encoder.features}
    return choose_arm(work, experiment, command.model_copy(update={"context": context}))


def enrol_unit(
    work: UnitOfWork,
    experiment: Experiment,
    unit: str | None,
    plan: CurrentPlan,
    context: str | None = None,
) -> Decision:
    """Draw an arm from `plan`, and log the decision with `unit` and `context`."""
    state = experiment.state
    seq = state.seq = state.seq + 1
    if plan.id is None:
        arm = plan.deterministic_arm
    else:
        arm = experiment.log.get_sampler(plan.id).draw_arm(experiment.crypto.draw_uniform(seq))
    if state.settlement.due_at is None:
        deadlines = experiment.reward.deadlines
        state.settlement.due_at = state.clock + deadlines.window + deadlines.grace
    if seq == state.rollout.first_seq:
        start_durations(experiment, state.clock)
    if seq == experiment.design.max_samples and state.stopping.result is None:
        state.status = ExperimentStatus.CLOSED
    decision = Decision(experiment.id, seq, arm, plan.id, state.clock, unit, context)
    work.append_decision(experiment, decision)
    return decision


def build_enrolled_choice(
    experiment: Experiment, decision: Decision, reason: ChoiceReason
) -> Choice:
    """Return the reply for `decision` with the given `reason`, without its probability."""
    token = experiment.crypto.issue_token(decision.seq, decision.decided_at)
    return _build_choice(experiment, token, decision.arm, reason)


def build_fallback_choice(
    experiment: Experiment,
    eligible_arms: frozenset[int] | None,
    reason: ChoiceReason = ChoiceReason.FALLBACK,
) -> Choice:
    """Return the reply for a unit that is not enrolled.

    Raises if none of `eligible_arms` can be served; None allows every arm. A `reason` of `FALLBACK`
    becomes `WINNER` if the winner is served. `NOT_IN_TRAFFIC` gets the control, even if that is
    eliminated.
    """
    control = experiment.design.control_index
    if reason is _NOT_IN_TRAFFIC and experiment.serving.can_serve_arm(control, eligible_arms):
        return _build_unenrolled_choice(experiment, control, reason)
    arm = experiment.select_fallback_arm(eligible_arms)
    if arm is None:
        raise Problem(
            409, "no_eligible_arm", "eligible: every listed arm is paused, retired or blocked."
        )
    if reason is ChoiceReason.FALLBACK and arm == experiment.serving.shipped_winner:
        reason = ChoiceReason.WINNER
    return _build_unenrolled_choice(experiment, arm, reason)


def _repeat_choice(
    work: UnitOfWork,
    experiment: Experiment,
    unit: str,
    decisions: list[Decision],
    eligible_arms: frozenset[int] | None,
) -> Choice:
    """`decisions` are those of `unit` and its aliases, earliest first."""
    state, decision = experiment.state, decisions[0]
    if state.stopping.result is None:
        record_alias_conflicts(work, experiment, decisions)
        if experiment.repeat_counter.count_repeat(decision.seq, unit, state.seq):
            state.traffic.repeated_unit = decision.seq, state.clock
            work.modified.add(experiment)
    is_eligible = eligible_arms is None or decision.arm in eligible_arms
    if is_eligible and experiment.serving.keeps_arm(decision):
        return _build_drawn_choice(experiment, decision, ChoiceReason.REPEAT)
    return build_fallback_choice(experiment, eligible_arms)


def _validate_context(experiment: Experiment, context: dict[str, Any]) -> None:
    if experiment.design.feature_encoder is None:
        raise build_invalid_request_error("context: this experiment declares no features")
    try:
        experiment.design.feature_encoder.validate_context(context)
    except ValueError as error:
        raise build_invalid_request_error(f"context: {error}") from None


def _build_drawn_choice(experiment: Experiment, decision: Decision, reason: ChoiceReason) -> Choice:
    choice = build_enrolled_choice(experiment, decision, reason)
    choice["probability"] = experiment.log.get_probability(decision)
    return choice


def _build_unenrolled_choice(experiment: Experiment, arm: int, reason: ChoiceReason) -> Choice:
    token = experiment.crypto.issue_token(UNENROLLED_SEQ, secrets.randbits(63))
    return _build_choice(experiment, token, arm, reason) | {"probability": 1.0}


def _build_choice(experiment: Experiment, token: str, arm: int, reason: ChoiceReason) -> Choice:
    return {
        "decision_id": token,
        "arm": experiment.arm_names[arm],
        "payload": experiment.config.payloads[arm],
        "reason": reason,
        "status": experiment.state.status,
    }
