"""Evaluate experiments as OpenFeature flags."""

from typing import Any

import orjson

from service.auth.callers import Caller
from service.common.errors import Problem
from service.protocols import select_view
from service.queries.flags import get_existing_choices
from service.runtime.runtime import Runtime
from service.schemas.enums import ChoiceReason
from service.schemas.replies import Choice
from service.schemas.requests import Evaluate

FlagDocument = dict[str, Any]
"""The fields of `schemas.flags.Flag`. Only orjson can encode it: `value` may be a `Fragment`."""

FLAG_REASONS_BY_CHOICE_REASON = {
    ChoiceReason.ASSIGNED: "SPLIT",
    ChoiceReason.REPEAT: "SPLIT",
    ChoiceReason.WINNER: "STATIC",
}


async def evaluate_flag(
    *, runtime: Runtime, key: str, unit: str, context: dict[str, Any] | None
) -> FlagDocument:
    """Choose an arm for `unit` in the experiment `key`, enrolling the unit if it is new.

    `context` has the unit's attributes by name, or is None if the request has none.
    """
    command = Evaluate(experiment=key, unit=unit, context=context)
    (choice,) = await runtime.write_queue.submit([command])
    if isinstance(choice, Problem):
        raise choice
    return _build_flag(key, choice)


async def list_flags(*, runtime: Runtime, caller: Caller, unit: str) -> list[FlagDocument]:
    """Return the existing assignments of `unit` and all winners, by key, without enrolling it."""
    choices = await runtime.read(
        lambda connection, _: get_existing_choices(
            connection, select_view, unit, caller.allowed_experiments
        )
    )
    return [_build_flag(key, choices[key]) for key in sorted(choices)]


def _build_flag(key: str, choice: Choice) -> FlagDocument:
    has_payload = orjson.dumps(choice["payload"]) != b"null"
    metadata = {"decision_id": choice["decision_id"]}
    if choice["reason"] is ChoiceReason.NOT_IN_TRAFFIC:
        metadata["reason"] = choice["reason"]  # OpenFeature has no reason for this case.
    return {
        "key": key,
        "value": choice["payload"] if has_payload else choice["arm"],
        "variant": choice["arm"],
        "reason": FLAG_REASONS_BY_CHOICE_REASON.get(choice["reason"], "DEFAULT"),
        "metadata": metadata,
    }
