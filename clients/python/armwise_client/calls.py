"""The logic of every call: how its request is encoded, and how its reply is parsed."""

import logging
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import fields
from datetime import datetime
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

from armwise_client.replies import (
    ArmwiseError,
    Assignment,
    Choice,
    EventResult,
    MetricOutcome,
    Refused,
    TargetRefused,
    Unavailable,
)
from armwise_client.retries import RetrySchedule
from armwise_client.sending import (
    Call,
    Json,
    parse_problem,
    send_batches,
    send_request,
    send_with_retries,
)

logger = logging.getLogger("armwise_client")


def choose_arm(request: Json, fallback: str | None, timeout: float) -> Call[Choice]:
    """Post `request` to /choose, retrying for up to `timeout` seconds.

    If the service is unavailable, return the `fallback` arm if there is one.
    """
    body = _encode_choose_request(request)
    schedule = RetrySchedule(timeout, has_fallback=fallback is not None)
    try:
        return _parse_choice((yield from send_with_retries("POST", "/choose", body, schedule)))
    except Unavailable as error:
        if fallback is None:
            raise
        return _use_fallback(fallback, error)


def choose_arms(
    requests: Iterable[Mapping[str, Any]], fallback: str | None, timeout: float
) -> Call[list[Choice | Refused]]:
    """Post `requests` to /choose/batch, retrying each batch for up to `timeout` seconds.

    Items with no result or a 5xx status get the `fallback` arm, if any.
    """
    items = [_encode_choose_request(request) for request in requests]
    call = send_batches(
        "/choose/batch", items, _parse_choice, timeout, has_fallback=fallback is not None
    )
    if fallback is None:
        return (yield from call)
    try:
        results = yield from call
    except Unavailable as error:
        fallback_choice = _use_fallback(fallback, error)
        results = [fallback_choice if result is None else result for result in error.results]
    return [
        _use_fallback(fallback, result)
        if isinstance(result, Refused) and result.status >= 500
        else result
        for result in results
    ]


def send_reward(decision: Choice | str | None, request: Json, timeout: float) -> Call[str]:
    """Post `request` to /reward, retrying for up to `timeout` seconds, and return its outcome.

    If `decision` is a `Choice` with no decision ID, nothing is sent.
    """
    if isinstance(decision, Choice):
        if decision.decision_id is None:
            return "ignored"
        decision = decision.decision_id
    body = _encode_request(request | {"decision_id": decision})
    return _parse_outcome((yield from send_request("POST", "/reward", body, timeout)))


def send_rewards(
    requests: Iterable[Mapping[str, Any]], timeout: float
) -> Call[list[str | Refused]]:
    """Post `requests` to /reward/batch, and return the outcome or the error of each, in order.

    Each batch is retried for up to `timeout` seconds.
    """
    items = [_encode_request(request) for request in requests]
    return send_batches("/reward/batch", items, _parse_outcome, timeout)


def send_event(request: Json, timeout: float) -> Call[list[EventResult]]:
    """Post `request` to /events, retrying for up to `timeout` seconds.

    Returns one result for each target, or raises `TargetRefused` if any target has an error.
    """
    reply = yield from send_request("POST", "/events", _encode_request(request), timeout)
    results = _parse_event_receipt(reply)
    if isinstance(results, Refused):
        raise results
    return results


def send_events(
    requests: Iterable[Mapping[str, Any]], timeout: float
) -> Call[list[list[EventResult] | Refused]]:
    """Post `requests` to /events/batch, and return the results or the error of each, in order.

    Each batch is retried for up to `timeout` seconds.
    """
    items = [_encode_request(request) for request in requests]
    return send_batches("/events/batch", items, _parse_event_receipt, timeout)


def send_alias(request: Json, timeout: float) -> Call[str]:
    """Post `request` to /aliases, retrying for up to `timeout` seconds, and return its outcome."""
    body = _encode_request(request)
    return _parse_outcome((yield from send_request("POST", "/aliases", body, timeout)))


def list_assignments(unit: object, timeout: float) -> Call[list[Assignment]]:
    """Get the assignments of `unit`, retrying for up to `timeout` seconds."""
    path = f"/assignments?{urlencode(_encode_request({'unit': unit}))}"
    reply = yield from send_request("GET", path, None, timeout)
    return [_parse_assignment(document) for document in reply["assignments"]]


def _encode_request(request: Mapping[str, Any]) -> Json:
    return {name: _encode_value(value) for name, value in request.items() if value is not None}


def _encode_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        # Omit NaN, the only value unequal to itself: in a context it marks a missing feature.
        return {name: _encode_value(item) for name, item in value.items() if item == item}
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    return str(value) if isinstance(value, uuid.UUID) else value


def _encode_choose_request(request: Mapping[str, Any]) -> Json:
    """Add a random `unit` if there is none, so that a retry cannot enrol twice."""
    body = _encode_request(request)
    return body if "unit" in body else body | {"unit": uuid.uuid4().hex}


def _parse_choice(reply: Json) -> Choice:
    values: Json = {field.name: reply.get(field.name) for field in fields(Choice)}
    return Choice(**values)


def _parse_outcome(reply: Json) -> str:
    return str(reply["outcome"])


def _parse_event_receipt(reply: Json) -> list[EventResult] | Refused:
    results = [
        EventResult(
            experiment=result["experiment"],
            metric=result["metric"],
            outcome=result.get("outcome", "refused"),
            detail=result.get("error", result).get("detail"),
            error=parse_problem(result["error"]) if "error" in result else None,
        )
        for result in reply["results"]
    ]
    return TargetRefused(results) if any(result.error for result in results) else results


def _parse_assignment(document: Json) -> Assignment:
    values: Json = {field.name: document.get(field.name) for field in fields(Assignment)}
    values["decided_at"] = datetime.fromisoformat(document["decided_at"])
    values["metrics"] = {
        name: MetricOutcome(metric["outcome"], metric["value"])
        for name, metric in document.get("metrics", {}).items()
    }
    return Assignment(**values)


def _use_fallback(arm: str, error: ArmwiseError) -> Choice:
    logger.warning("Serving the fallback. %s", error)
    return Choice(arm, "unavailable")
