"""The settings and the argument types that both clients share."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict
from urllib.parse import quote
from uuid import UUID

from armwise_client.replies import ArmwiseError
from armwise_client.sending import Call, Json, send_request

Identifier = str | int | UUID
Unit = Identifier | None
Requests = Iterable[Mapping[str, Any]]

LONG_TIMEOUT_FACTOR = 10
"""Batch calls, `create`, `edit` and `status` get this multiple of `timeout`."""


class ChooseOptions(TypedDict, total=False):
    """The optional fields of a /choose request."""

    context: Mapping[str, Any]
    eligible: Sequence[str]
    force: str
    exclude: bool
    stratum: str


class RewardOptions(TypedDict, total=False):
    """The optional fields of a /reward request."""

    experiment: str
    unit: Identifier
    occurred_at: datetime
    event_id: Identifier
    metric: str | None


class EventOptions(TypedDict, total=False):
    """The optional fields of an /events request, apart from `value`."""

    event_id: Identifier | None
    occurred_at: datetime | None


class EditOptions(TypedDict, total=False):
    """The fields of a PATCH request. An omitted field keeps its value."""

    traffic: float
    holdback: float
    serve: str
    description: str
    payloads: dict[str, Any]
    grace_seconds: float
    reason: str


class BaseClient:
    """Validates the settings, and opens the HTTP client of a subclass."""

    def __init__(
        self, url: str | None = None, key: str | None = None, *, timeout: float = 1
    ) -> None:
        """`url` and `key` default to ARMWISE_URL and ARMWISE_KEY.

        `timeout` is the limit in seconds for one call, including its retries.
        """
        key = key or os.environ.get("ARMWISE_KEY")
        if not key:
            raise ArmwiseError("key is required: pass it, or set ARMWISE_KEY.")
        url = url or os.environ.get("ARMWISE_URL") or "http://127.0.0.1:8000"
        if not url.lower().startswith(("http://", "https://")):
            raise ArmwiseError("url (or ARMWISE_URL) must start with http:// or https://.")
        self._timeout, self._long_timeout = timeout, LONG_TIMEOUT_FACTOR * timeout
        self._open_http_client(base_url=url, headers={"Authorization": f"Bearer {key.strip()}"})

    def _open_http_client(self, **options: Any) -> None:
        raise NotImplementedError

    def _get_status(self, experiment: str) -> Call[Json]:
        return send_request("GET", _build_experiment_path(experiment), None, self._long_timeout)

    def _edit_experiment(self, experiment: str, fields: EditOptions) -> Call[Json]:
        path = _build_experiment_path(experiment)
        return send_request("PATCH", path, dict(fields), self._long_timeout)


def _build_experiment_path(experiment: str) -> str:
    return f"/experiments/{quote(experiment, safe='')}"
