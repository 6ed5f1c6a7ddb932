"""Identify a trial's participants, and describe their allocations."""

import re
from typing import NotRequired

from pydantic_core import from_json
from typing_extensions import TypedDict

from service.common.errors import Problem
from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.schemas.trials import Kit
from service.trials.state import get_procedure, get_trial_state


class DisclosedAllocation(TypedDict):
    """All that a site may know of an allocation. Only an open-label trial includes `arm`."""

    decision_id: str
    kit: str
    arm: NotRequired[str]


def disclose_allocation(experiment: Experiment, decision: Decision) -> DisclosedAllocation:
    """Return what a site may know of `decision`."""
    allocation = DisclosedAllocation(
        decision_id=experiment.crypto.issue_token(decision.seq, decision.decided_at),
        kit=experiment.crypto.derive_kit_code(decision.seq, decision.decided_at),
    )
    if not get_procedure(experiment).config.blinded:
        allocation["arm"] = experiment.arm_names[decision.arm]
    return allocation


def has_left_trial(experiment: Experiment, decision: Decision) -> bool:
    """Whether the participant of `decision` was withdrawn or voided, and gets no more treatment."""
    return decision.is_void or decision.seq in get_trial_state(experiment.state).withdrawn_seqs


def read_kit(experiment: Experiment, kit_code: str) -> Kit:
    """Return the arm of `kit_code`, ignoring case, spaces and hyphens. The caller must audit it."""
    characters = re.sub(r"[\s-]", "", kit_code.upper())
    code = f"{characters[:4]}-{characters[4:8]}-{characters[8:]}"
    for seq in range(experiment.state.seq, 0, -1):
        if code.startswith(experiment.crypto.derive_kit_prefix(seq)):
            decision = experiment.log.get_decision(seq)
            if experiment.crypto.derive_kit_code(seq, decision.decided_at) == code:
                arm = from_json(experiment.config.json)["arms"][decision.arm]
                has_left = has_left_trial(experiment, decision)
                return Kit(kit=code, arm=arm["name"], payload=arm["payload"], withdrawn=has_left)
    raise Problem(404, "unknown_kit", "No participant of this trial has this kit code.")
