"""Change the editable settings of an experiment, and the arm that it serves after its stop."""

import json
from typing import Any

from pydantic_core import from_json

from service.common.errors import build_invalid_request_error, build_wrong_state_error
from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.engine.management.configs import encode_amended_config, list_inheriting_metrics
from service.engine.protocol import Operation
from service.engine.rollout.holdback import update_serving
from service.engine.rollout.traffic import change_traffic
from service.engine.settlement import settle_due_decisions
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import AuditAction
from service.schemas.management import Edit
from service.schemas.requests import Author
from service.store import experiments

Changes = dict[str, Any]
"""The detail of an edit's audit entry, by field name."""


def edit_experiment(
    work: UnitOfWork, experiment: Experiment, *, author: Author, edit: Edit
) -> None:
    """Apply the fields that `edit` sets. Only real changes are audited."""
    config = from_json(experiment.config.json)
    design_values = edit.serve, edit.grace_seconds, edit.traffic, edit.holdback
    if edit.payloads or any(value is not None for value in design_values):
        work.get_protocol(experiment).check_allowed(Operation.EDIT_DESIGN)
    changes = (
        _set_field(config, "description", edit.description, "")
        | _set_grace(experiment, config, edit.grace_seconds)
        | _set_payloads(experiment, config, edit.payloads)
        | _set_field(config, "traffic", edit.traffic, 1)
        | _set_holdback(experiment, config, edit.holdback)
        | _check_served_arm(experiment, edit.serve)
    )
    if not changes:
        return
    config_json = encode_amended_config(experiment, config)
    if "traffic" in changes:
        change_traffic(work, experiment, config["traffic"])  # The last step that can fail.

    if "serve" in changes:
        experiment.state.stopping.served_arm = experiment.config.arm_indices[changes["serve"]]
    work.append_audit_entry(experiment, AuditAction.EDITED, changes, author)
    experiments.update_experiment(work.connection, experiment.id, config=config_json)
    experiment.replace_config(config_json)
    update_serving(work, experiment)
    if "grace_seconds" in changes:
        for metric in _list_metrics(experiment):
            metric.reporting.reset_grace()
            metric.settlement.due_at = work.uptime.heartbeat_at
        settle_due_decisions(work, experiment)


def get_servable_arm(experiment: Experiment, name: str, field_name: str) -> int:
    """Return the index of arm `name`. Raises for `field_name` if it cannot be served."""
    arm = experiment.get_arm_index(name, field_name)
    if not experiment.serving.can_serve_arm(arm):
        raise build_wrong_state_error(
            f"{field_name}: arm {name!r} is {experiment.state.arms[arm]}, so it cannot be served."
        )
    return arm


def _list_metrics(experiment: Experiment) -> list[Metric]:
    return [experiment.reward, *experiment.metrics.load_all()]


def _set_field(section: dict[str, Any], name: str, value: object, default: object) -> Changes:
    """`default` is the value of a field that `section` omits. A `value` of None changes nothing."""
    previous_value = section.get(name, default)
    if value in (None, previous_value):
        return {}
    section[name] = value
    return {name: {"from": previous_value, "to": value}}


def _set_holdback(
    experiment: Experiment, config: dict[str, Any], holdback: float | None
) -> Changes:
    if holdback and config["stopping"] is None:
        raise build_invalid_request_error(
            f"holdback: is {holdback:g}; expected 0, because the experiment has no stopping rule"
        )
    if holdback:
        get_servable_arm(experiment, config["control"], "holdback")
    return _set_field(config["stopping"] or {}, "holdback", holdback, 0)


def _set_grace(experiment: Experiment, config: dict[str, Any], seconds: float | None) -> Changes:
    """Setting the configured grace again resets one that the reporting lag has extended."""
    if seconds is None:
        return {}
    previous_seconds, metrics = config["reward"]["grace_seconds"], _list_metrics(experiment)
    is_extended = any(metric.deadlines.grace > metric.grace for metric in metrics)
    if seconds == previous_seconds and not is_extended:
        return {}
    for section in (*list_inheriting_metrics(config, "grace_seconds"), config["reward"]):
        section["grace_seconds"] = seconds
    return {"grace_seconds": {"from": previous_seconds, "to": seconds}}


def _set_payloads(
    experiment: Experiment, config: dict[str, Any], payloads: dict[str, Any]
) -> Changes:
    changes = {}
    for name, payload in payloads.items():
        arm = config["arms"][experiment.get_arm_index(name, "payloads")]
        # Compared as JSON text, because True == 1 in Python.
        if (before := json.dumps(arm["payload"])) != (after := json.dumps(payload)):
            changes[name] = {"from": before, "to": after}
            arm["payload"] = payload
    return {"payloads": changes} if changes else {}


def _check_served_arm(experiment: Experiment, name: str | None) -> Changes:
    state = experiment.state
    if name is None or get_servable_arm(experiment, name, "serve") == state.stopping.served_arm:
        return {}
    if not state.result:
        raise build_wrong_state_error(
            f"Cannot serve {name!r}: experiment status is '{state.status}'. Stop it first."
        )
    return {"serve": name}
