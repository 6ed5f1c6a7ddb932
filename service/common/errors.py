"""Exception types, and factories for the API errors that several packages raise."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

MAX_REPORTED_FIELD_ERRORS = 5


class Problem(Exception):
    """An API error: an HTTP `status`, a stable `code`, and a `detail` with the cause and fix."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.detail = detail

    def to_document(self) -> dict[str, Any]:
        """Return the error as an RFC 9457 problem details object."""
        return {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "code": self.code,
            "detail": self.detail,
        }


class SetupError(Exception):
    """A command cannot run until the operator corrects its input or configuration."""


class ServiceUnreachableError(SetupError):
    """The service does not respond, or is temporarily unavailable."""


def build_invalid_request_error(detail: str) -> Problem:
    """Build the 422 error, with the message `detail`, for a request with an invalid value."""
    return Problem(422, "invalid_request", detail)


def build_validation_error(
    field_errors: Iterable[Mapping[str, Any]], root_name: str = "body"
) -> Problem:
    """Build a 422 error with one clause for each of Pydantic's `field_errors`.

    `root_name` labels errors that have no field path. Input values are not echoed, because they
    may not be serializable as JSON.
    """
    clauses = []
    for field_error in field_errors:
        field_path = ".".join(str(part)[:100] for part in field_error["loc"]) or root_name
        message = field_error["msg"].removeprefix("Value error, ")
        if field_error["type"] == "extra_forbidden":
            message = "unknown field; check its spelling against /docs"
        elif field_error["type"] in ("model_type", "model_attributes_type"):
            message = "must be a JSON object"
        clauses.append(f"{field_path}: {message[:500]}")
    omitted_count = len(clauses) - MAX_REPORTED_FIELD_ERRORS
    suffix = f"; and {omitted_count} more" if omitted_count > 0 else ""
    return build_invalid_request_error("; ".join(clauses[:MAX_REPORTED_FIELD_ERRORS]) + suffix)


def build_wrong_state_error(detail: str) -> Problem:
    """Build the 409 error, with the message `detail`, for an operation that the state forbids."""
    return Problem(409, "wrong_state", detail)


def build_unknown_experiment_error(key: str) -> Problem:
    """Build the 404 error for an experiment `key` that does not exist."""
    return Problem(
        404,
        "unknown_experiment",
        f"No experiment has the key {key[:100]!r}. Create it with POST /experiments.",
    )


def build_unknown_unit_error() -> Problem:
    """Build the 404 error for a unit that has no decision."""
    return Problem(404, "unknown_unit", "This unit is not enrolled in this experiment.")


def build_unknown_decision_error() -> Problem:
    """Build the 404 error for a `decision_id` that identifies no stored decision."""
    return Problem(
        404,
        "unknown_decision",
        "No decision has this decision_id. Either it differs from the value that /choose "
        "returned, or its experiment was deleted or restored from an older backup.",
    )


def build_unavailable_error() -> Problem:
    """Build the 503 error for a database failure."""
    return Problem(
        503,
        "database_unavailable",
        "The database is unreachable or busy; the service log has the cause. It is safe to retry "
        "the request, unless it is a choice with no unit.",
    )


def build_overloaded_error() -> Problem:
    """Build the 503 error for a request that was rejected because a queue is full."""
    return Problem(
        503, "overloaded", "Too many requests are queued. Nothing was stored; retry after a delay."
    )


def build_internal_error() -> Problem:
    """Build the 500 error for an unexpected exception."""
    return Problem(
        500, "internal_error", "The service failed on this request. Its log has the cause."
    )
