"""Turn a file and its stored experiment into edits, notes and errors. Nothing is written."""

import json
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from service.common.errors import Problem, build_invalid_request_error
from service.engine.management.apply.differences import (
    Difference,
    Resolution,
    is_metric_grace,
    list_differences,
)
from service.engine.management.apply.files import ParsedFile
from service.engine.management.fingerprints import compute_field_fingerprint, hash_json
from service.schemas.apply import AppliedFile, ApplyAction, FieldChange, FileError
from service.schemas.definition import Arm
from service.schemas.enums import ArmState
from service.store.experiments import ExperimentRow, ExperimentWithState
from service.store.state_codec import decode_state

MAX_VALUE_LENGTH = 200
DEFAULT_ADVICE = "State the stored value, or use a new key for a new experiment."
ADVICE_BY_FIELD_NAME = {
    "control": "The default is the first arm. " + DEFAULT_ADVICE,
    "weights": "An added arm gets the mean weight. " + DEFAULT_ADVICE,
    "grace_seconds": "A metric's grace changes only with the reward's, and only if the two were "
    "equal. State that value, or omit the field.",
}


@dataclass
class FilePlan:
    """What applying `file` takes. `row` is the experiment that it was compared with, if any."""

    file: ParsedFile
    row: ExperimentRow | None
    edit_fields: dict[str, Any] = field(default_factory=dict)
    """The arguments of `Edit`."""
    new_arms: list[Arm] = field(default_factory=list)
    changes: list[FieldChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[FileError] = field(default_factory=list)

    @property
    def operation_count(self) -> int:
        """The number of creations, edits and added arms."""
        return (self.row is None) + bool(self.edit_fields) + len(self.new_arms)

    def build_report(self) -> AppliedFile:
        """Return this plan as it appears in the response."""
        action = ApplyAction.UPDATE if self.changes else ApplyAction.NONE
        return AppliedFile(
            file=self.file.name,
            experiment=self.file.definition.key,
            action=action if self.row else ApplyAction.CREATE,
            changes=self.changes,
            notes=self.notes,
        )

    def add_conflict(self, field_path: str, message: str) -> None:
        """Record that the field at `field_path` cannot be changed, as `message` explains."""
        problem = Problem(409, "immutable_field", f"{field_path}: {message}")
        self.errors.append(self.file.build_error(problem, field_path))


def build_plan(file: ParsedFile, stored: ExperimentWithState | None) -> FilePlan:
    """Return the plan for `file`, whose experiment is `stored`, or None if it does not exist."""
    if stored is None:
        plan = FilePlan(file, None)
        try:
            file.definition.build_design()
        except ValueError as error:
            plan.errors.append(file.build_error(build_invalid_request_error(str(error))))
        return plan
    row, state_row = stored
    plan, config = FilePlan(file, row), from_json(row.config)
    stored_fingerprints = set(row.fingerprints.split())
    state = decode_state(state_row.state)
    for difference in list_differences(file, config, stored_fingerprints):
        if state.rollout.holdback and difference[:2] == (("stopping", "holdback"), 0):
            plan.notes.append("stopping.holdback stays 0, because the holdback has been ended.")
        else:
            _plan_difference(plan, difference)
    _plan_arms(plan, config["arms"], state.arms)
    if (seed := file.definition.seed) is not None:
        if hash_json(seed) != row.draw_secret:
            message = f"the file has {seed}, but the experiment has another seed or none."
            plan.add_conflict("seed", message)
    elif compute_field_fingerprint(("seed",)) in stored_fingerprints:
        plan.add_conflict("seed", "the file omits it, but the experiment was created with one.")
    return plan


def _plan_difference(plan: FilePlan, difference: Difference) -> None:
    path, stored_value, file_value, is_stated, resolution = difference
    field_path = ".".join(path)
    stored_text, file_text = _format_value(stored_value), _format_value(file_value)
    if resolution is Resolution.EDIT:
        plan.edit_fields[path[-1]] = file_value
        plan.changes.append(FieldChange(field=field_path, before=stored_value, after=file_value))
    elif resolution is Resolution.KEEP:
        plan.notes.append(f"{field_path} stays {stored_text}, because the file omits it.")
    else:
        cause = f"has {file_text}" if is_stated else f"omits it, which means {file_text}"
        verb = "would have" if is_metric_grace(path) else "has"
        advice = ADVICE_BY_FIELD_NAME.get(path[-1], DEFAULT_ADVICE)
        plan.add_conflict(
            field_path,
            f"the file {cause}, but the experiment {verb} {stored_text}, which cannot be "
            f"edited. {advice}",
        )


def _plan_arms(
    plan: FilePlan, stored_arms: list[dict[str, Any]], arm_states: list[ArmState]
) -> None:
    unmatched_arms = {arm.name: arm for arm in plan.file.definition.arms}
    for stored_arm, arm_state in zip(stored_arms, arm_states, strict=True):
        name, is_retired = stored_arm["name"], arm_state is ArmState.RETIRED
        if arm := unmatched_arms.pop(name, None):
            _plan_payload(plan, arm, stored_arm["payload"])
            if is_retired:
                plan.notes.append(f"arms.{name} stays retired, which is permanent.")
        elif not is_retired:
            plan.add_conflict(
                f"arms.{name}",
                f"the file lacks the arm {name!r}, but the experiment has it. List it, or retire "
                "it first with PATCH /experiments/{key}/arms.",
            )
    for name, arm in unmatched_arms.items():
        plan.new_arms.append(arm)
        plan.changes.append(FieldChange(field=f"arms.{name}", before=None, after=arm.model_dump()))


def _plan_payload(plan: FilePlan, arm: Arm, stored_payload: Any) -> None:
    # Compared as JSON, because True == 1 in Python.
    if hash_json(arm.payload) == hash_json(stored_payload):
        return
    field_path = f"arms.{arm.name}.payload"
    if "payload" in arm.model_fields_set:
        plan.edit_fields.setdefault("payloads", {})[arm.name] = arm.payload
        plan.changes.append(FieldChange(field=field_path, before=stored_payload, after=arm.payload))
    else:
        path = ("arms", arm.name, "payload")
        _plan_difference(plan, Difference(path, stored_payload, None, False, Resolution.KEEP))


def _format_value(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}..."
