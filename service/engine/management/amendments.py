"""Add an arm to an existing experiment, or change the state of one."""

from typing import Any

from pydantic_core import from_json

from service.common.errors import Problem, build_wrong_state_error
from service.domain.experiment import Experiment
from service.engine.management.configs import (
    adjust_min_share,
    can_keep_periods,
    encode_amended_config,
)
from service.engine.protocol import Operation
from service.engine.rollout.holdback import update_serving
from service.engine.stopping.results import apply_stopping_rule, reevaluate_stopping
from service.engine.unit_of_work import UnitOfWork
from service.schemas.definition import Arm
from service.schemas.enums import ArmState, AuditAction, ExperimentStatus
from service.schemas.requests import Author
from service.store import experiments


def add_arm(work: UnitOfWork, experiment: Experiment, *, author: Author, arm: Arm) -> None:
    """Append `arm`. Does nothing if an identical arm exists."""
    work.get_protocol(experiment).check_allowed(Operation.ADD_ARM)
    state, config = experiment.state, from_json(experiment.config.json)
    if (index := experiment.config.arm_indices.get(arm.name)) is not None:
        if config["arms"][index] == arm.model_dump():
            return
        detail = f"name: an arm named {arm.name!r} exists, with another payload."
        raise Problem(409, "arm_exists", detail)
    if state.status not in (ExperimentStatus.RUNNING, ExperimentStatus.PAUSED):
        raise build_wrong_state_error(
            f"Cannot add arm {arm.name!r}: experiment status is '{state.status}'; expected "
            "'running' or 'paused'."
        )
    config["arms"].append(arm.model_dump())
    if weights := config["policy"].get("weights"):
        weights.append(sum(weights) / len(weights))
    adjust_min_share(config["policy"], state.live_arm_count + 1)
    config_json = encode_amended_config(experiment, config)

    named_metrics = experiment.metrics.load_all()
    if experiment.config.min_duration:
        state.rollout.added_at[len(state.arms)] = state.clock
    state.arms.append(ArmState.ACTIVE)
    for metric in (experiment.reward, *named_metrics):
        metric.statistics.evidence.load_all_scopes()
        metric.statistics.add_arm()
    state.keeps_period_sums = can_keep_periods(experiment, state.live_arm_count)
    audit_detail: dict[str, Any] = {"arm": arm.name}
    if experiment.design.period_schedule and not state.keeps_period_sums:
        audit_detail["period_sums_dropped"] = True
    work.append_audit_entry(experiment, AuditAction.ARM_ADDED, audit_detail, author)
    _apply_arm_amendment(work, experiment, config_json)


def set_arm_state(
    work: UnitOfWork, experiment: Experiment, *, author: Author, name: str, target_state: ArmState
) -> None:
    """Move arm `name` to `target_state`. Does nothing if it is in that state."""
    work.get_protocol(experiment).check_allowed(Operation.CHANGE_ARM)
    state, arm = experiment.state, experiment.get_arm_index(name, "name")
    if (current_state := state.arms[arm]) is target_state:
        return
    if cause := _find_transition_error(experiment, arm, target_state):
        raise build_wrong_state_error(f"Cannot set arm {name!r} to '{target_state}': {cause}")
    state.arms[arm] = target_state
    detail = {"arm": name, "from": current_state, "to": target_state}
    work.append_audit_entry(experiment, AuditAction.ARM_CHANGED, detail, author)
    experiment.invalidate_plans()
    if target_state is ArmState.RETIRED:
        _apply_arm_amendment(work, experiment, experiment.config.json)
    elif experiment.design.has_sequential_stopping and not state.result:
        apply_stopping_rule(work, experiment)
    else:
        update_serving(work, experiment)


def _find_transition_error(experiment: Experiment, arm: int, target_state: ArmState) -> str | None:
    current_state = experiment.state.arms[arm]
    transition = current_state, target_state
    if experiment.state.result and transition != (ArmState.PAUSED, ArmState.ACTIVE):
        return 'the experiment has stopped. To serve another arm, PATCH it with "serve".'
    if current_state is ArmState.RETIRED:
        return "it is retired, which is permanent. Add it again under another name."
    if transition == (ArmState.ELIMINATED, ArmState.ACTIVE):
        return "it was eliminated by the stopping rule, which cannot be overridden."
    if current_state is ArmState.BLOCKED and target_state is not ArmState.RETIRED:
        return "it was blocked by a guardrail. If the data were wrong, correct or void them."
    if (
        arm == experiment.design.control_index
        and experiment.design.requires_control
        and target_state is not ArmState.ACTIVE
    ):
        return "it is the control, which each arm is compared with. Stop the experiment instead."
    if current_state is ArmState.ACTIVE and experiment.state.arms.count(ArmState.ACTIVE) == 1:
        return "it is the last active arm. Pause or stop the experiment instead."
    return None


def _apply_arm_amendment(work: UnitOfWork, experiment: Experiment, config_json: str) -> None:
    experiments.update_experiment(work.connection, experiment.id, config=config_json)
    experiment.amend_arms(config_json)
    reevaluate_stopping(work, experiment)
