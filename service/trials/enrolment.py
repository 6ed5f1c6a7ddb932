"""Randomise a trial's participants."""

from typing import cast

import numpy as np

from policies.trial.block_allocation import (
    compute_block_allocation,
    is_allocated_in_block,
    remove_slot,
)
from service.common.errors import Problem, build_invalid_request_error, build_wrong_state_error
from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.engine.assignment import enrol_unit
from service.engine.planning import store_plan
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import ArmState, ChoiceReason, ExperimentStatus
from service.schemas.replies import Choice
from service.schemas.requests import Choose
from service.trials.chain import ParticipantAction, append_chain_record
from service.trials.participants import disclose_allocation, has_left_trial
from service.trials.state import get_procedure, get_trial_state


def enrol_participant(work: UnitOfWork, experiment: Experiment, command: Choose) -> Choice:
    """Return the allocation of `command.unit`, and randomise the participant if it is new."""
    if command.force is not None or command.eligible is not None or command.exclude:
        raise build_invalid_request_error(
            "force, eligible and exclude are not allowed in a trial: they would bias allocation."
        )
    if command.context is not None:
        raise build_invalid_request_error("context: is not allowed in a trial; send a stratum")
    if command.unit is None:
        raise build_invalid_request_error("unit: a trial requires the participant's ID")
    decision = work.decisions_by_unit.get((experiment.id, command.unit))
    reason = ChoiceReason.REPEAT
    if decision is None:
        _check_can_enrol(experiment, command.stratum)
        decision, reason = _randomise_participant(work, experiment, command), ChoiceReason.ASSIGNED
    elif has_left_trial(experiment, decision):
        raise Problem(409, "not_enrolling", "unit: this participant was withdrawn or voided.")
    elif command.stratum not in (None, decision.context):
        raise build_wrong_state_error(
            "stratum: this unit is enrolled in another stratum. Check whether two participants "
            "share an ID."
        )
    allocation, status = disclose_allocation(experiment, decision), experiment.state.status
    choice = cast(Choice, {**allocation, "reason": reason, "status": status})
    if "arm" in choice:
        choice["payload"] = experiment.config.payloads[decision.arm]
    return choice


def _check_can_enrol(experiment: Experiment, stratum: str | None) -> None:
    strata, status = get_procedure(experiment).config.strata, experiment.state.status
    if (stratum or "") not in (strata or [""]):
        expected = f"one of: {', '.join(strata)[:300]}" if strata else "left out: there are none"
        raise build_invalid_request_error(f"stratum: must be {expected}")
    if status is not ExperimentStatus.RUNNING:
        cause = "full" if status is ExperimentStatus.CLOSED else status
        raise Problem(409, "not_enrolling", f"Cannot enrol a participant: the trial is {cause}.")


def _randomise_participant(work: UnitOfWork, experiment: Experiment, command: Choose) -> Decision:
    state, design, procedure = experiment.state, experiment.design, get_procedure(experiment)
    trial, stratum = get_trial_state(state), command.stratum or ""
    is_active = experiment.get_arm_mask(ArmState.ACTIVE)
    inputs = design.build_policy_inputs(experiment.get_arm_statistics(), is_active)
    if is_in_block := is_allocated_in_block(procedure, state.seq):
        size_uniform = experiment.crypto.draw_uniform(state.seq + 1, b"block")
        previous_slots = np.array(trial.block_slots.get(stratum, 0))
        slots, probabilities = compute_block_allocation(
            procedure, previous_slots, is_active, size_uniform
        )
    else:
        trial.allocation = trial.allocation or procedure.compute_allocation(inputs, 0).tolist()
        probabilities = np.array(trial.allocation)
    plan = store_plan(work, experiment, design.build_plan(inputs, probabilities))
    decision = enrol_unit(work, experiment, command.unit, plan, command.stratum)
    if is_in_block:
        trial.block_slots[stratum] = remove_slot(slots, decision.arm).tolist()
    record = {
        "participant": decision.seq,
        "stratum": command.stratum,
        "kit": experiment.crypto.derive_kit_code(decision.seq, decision.decided_at),
        "arm": experiment.arm_names[decision.arm],
        "probabilities": probabilities.tolist(),
    }
    append_chain_record(work, experiment, ParticipantAction.ENROLLED, record)
    return decision
