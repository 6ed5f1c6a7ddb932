"""Read a unit's arms in all experiments that are feature flags."""

from collections.abc import Collection

from sqlalchemy import Connection

from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.domain.log import REWARD_INDEX
from service.engine.assignment import build_enrolled_choice, build_fallback_choice
from service.engine.repository import build_experiment
from service.queries.assignments import find_earliest_seqs
from service.queries.view import ViewSelector
from service.schemas.enums import ArmState, ChoiceReason, ResultReason
from service.schemas.replies import Choice
from service.store import experiments
from service.store.database_log import DatabaseLog
from service.store.experiments import Stage

CONTROL_REASONS = (ResultReason.GUARDRAIL, ResultReason.NO_DIFFERENCE, ResultReason.INFERIOR)
"""A result with one of these reasons has no winner, and settles on the control."""


def get_existing_choices(
    connection: Connection,
    select_view: ViewSelector,
    unit: str,
    allowed_keys: Collection[str] | None,
) -> dict[str, Choice]:
    """Return, by experiment key, the arm that `unit` already has or that won. Enrols no unit.

    The decision of `unit` is the earliest under any of its names. Only experiments that
    `select_view` shows as feature flags are included, and only those in `allowed_keys` unless it is
    None.
    """
    log, stages = DatabaseLog(connection), (Stage.LIVE, Stage.ARCHIVED)
    rows = experiments.load_all_with_state(connection, stages, allowed_keys)
    decisions = log.find_by_seq(find_earliest_seqs(connection, unit).items(), REWARD_INDEX)
    decision_by_id = {decision.experiment_id: decision for decision in decisions}
    least_name, choices = min(log.load_names([unit]).get(unit, [unit])), {}
    for row, state_row in rows:
        experiment, decision = build_experiment(row, state_row, log), decision_by_id.get(row.id)
        is_feature_flag = select_view(experiment.state).is_feature_flag
        if is_feature_flag and (choice := _find_existing_choice(experiment, decision, least_name)):
            choices[row.key] = choice
    return choices


def _find_existing_choice(
    experiment: Experiment, decision: Decision | None, least_name: str
) -> Choice | None:
    """A blocked arm is replaced by the fallback, so that no SDK keeps a cached value of it.

    A unit that a holdback would enrol has no arm yet. `least_name` is the one that is hashed.
    """
    state, result = experiment.state, experiment.state.result
    if decision and state.arms[decision.arm] is ArmState.BLOCKED:
        return build_fallback_choice(experiment, None)
    if decision and experiment.serving.keeps_arm(decision):
        return build_enrolled_choice(experiment, decision, ChoiceReason.REPEAT)
    if (
        experiment.serving.has_holdback
        and decision is None
        and experiment.admission.is_in_holdback(least_name)
    ):
        return None
    if experiment.serving.shipped_arm is not None or (result and result.reason in CONTROL_REASONS):
        return build_fallback_choice(experiment, None)
    return None
