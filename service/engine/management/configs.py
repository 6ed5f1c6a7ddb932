"""Derive and validate new configurations from a stored one."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from policies.core.periods import MAX_ARMS_WITH_PERIODS
from policies.experiment.arm_limits import (
    validate_live_arm_count,
    validate_total_arm_count,
)
from policies.experiment.options import get_default_min_share
from service.common.errors import build_invalid_request_error, build_validation_error
from service.common.limits import MAX_LIVE_CONFIG_BYTES, MAX_TOTAL_CONFIG_BYTES
from service.domain.experiment import Experiment
from service.schemas.definition import Definition, StoredDefinition
from service.schemas.enums import ArmState


def build_clone_definition(experiment: Experiment, overrides: dict[str, Any]) -> Definition:
    """Return the definition of `experiment` without its retired arms, and with `overrides`."""
    config = from_json(experiment.config.json)
    kept_arms = (~experiment.get_arm_mask(ArmState.RETIRED)).nonzero()[0].tolist()
    kept_names, policy = [experiment.arm_names[arm] for arm in kept_arms], config["policy"]
    config["arms"] = [config["arms"][arm] for arm in kept_arms]
    if policy.get("weights"):
        policy["weights"] = [policy["weights"][arm] for arm in kept_arms]
    if priors := policy.get("priors"):
        policy["priors"] = {name: prior for name, prior in priors.items() if name in kept_names}
    if config["control"] not in kept_names or "arms" in overrides:
        del config["control"]
    if isinstance(arms := overrides.get("arms"), list):
        adjust_min_share(policy, len(arms))
    for field_name in ("window_seconds", "grace_seconds") if "reward" in overrides else ():
        for metric in list_inheriting_metrics(config, field_name):
            del metric[field_name]
    with _convert_validation_errors():
        definition = Definition.model_validate(config | overrides)
        definition.build_design()
    return definition


def list_inheriting_metrics(config: dict[str, Any], field_name: str) -> list[dict[str, Any]]:
    """Return the metrics in `config` whose `field_name` equals the reward's, and so follows it."""
    metrics = config.get("metrics", {}).values()
    return [metric for metric in metrics if metric[field_name] == config["reward"][field_name]]


def adjust_min_share(policy: dict[str, Any], arm_count: int) -> None:
    """Replace a default `min_share` in `policy` that is too large for `arm_count` arms."""
    defaults = map(get_default_min_share, range(2, arm_count))
    if policy["min_share"] * arm_count > 1 and policy["min_share"] in defaults:
        policy["min_share"] = get_default_min_share(arm_count)


def encode_amended_config(experiment: Experiment, config: dict[str, Any]) -> str:
    """Validate `config`, which is to replace that of `experiment`, and return its JSON.

    It is not the model's dump, because a field from a later release would change its hash.
    """
    state = experiment.state
    with _convert_validation_errors():
        definition = StoredDefinition.parse_config(config)
        storage = state.get_arm_storage()
        if added_count := len(definition.arms) - len(state.arms):
            live_count = state.live_arm_count + added_count
            storage = replace(storage, keeps_period_sums=can_keep_periods(experiment, live_count))
            validate_live_arm_count(definition, live_count)
            validate_total_arm_count(definition, len(definition.arms), storage)
        definition.build_design(storage=storage)
    config_json = json.dumps(config, ensure_ascii=False)
    retired_arms = [
        config["arms"][arm] for arm in experiment.get_arm_mask(ArmState.RETIRED).nonzero()[0]
    ]
    # A list's two brackets are as long as the separator that its last entry lacks.
    retired_size = len(json.dumps(retired_arms, ensure_ascii=False)) if retired_arms else 0
    if len(config_json) - retired_size > MAX_LIVE_CONFIG_BYTES:
        raise build_invalid_request_error(
            f"arms: the arms and payloads would exceed the limit of {MAX_LIVE_CONFIG_BYTES} bytes, "
            "not counting retired arms."
        )
    if len(config_json) > MAX_TOTAL_CONFIG_BYTES:
        raise build_invalid_request_error(
            f"arms: the arms and payloads would exceed the limit of {MAX_TOTAL_CONFIG_BYTES} "
            "bytes, including retired arms. Set the payloads of retired arms to null."
        )
    return config_json


def can_keep_periods(experiment: Experiment, live_count: int) -> bool:
    """Whether `experiment` has period sums, and keeps them once it has `live_count` live arms."""
    return experiment.design.period_schedule is not None and live_count <= MAX_ARMS_WITH_PERIODS


@contextmanager
def _convert_validation_errors() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise build_validation_error(error.errors()) from None
    except ValueError as error:
        raise build_invalid_request_error(str(error)) from None
