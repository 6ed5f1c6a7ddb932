"""Send requests and batches with retries, without I/O, so that both clients can share the logic.

A call is a generator. It yields either a `Request`, and is then sent the response (None after a
transport error), or a number of seconds to sleep.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx

from armwise_client.replies import Refused, Unavailable
from armwise_client.retries import RetrySchedule, parse_retry_after

T = TypeVar("T")
Json = dict[str, Any]
MAX_BATCH_SIZE = 1_000
MIN_REQUEST_TIMEOUT_SECONDS = 0.001
RETRYABLE_CLIENT_ERRORS = (408, 429)


@dataclass(frozen=True)
class Request:
    """One HTTP request for a client to send. `timeout` is in seconds."""

    method: str
    path: str
    body: Json | None
    timeout: float


Call = Generator[Request | float, httpx.Response | None, T]


def send_request(method: str, path: str, body: Json | None, timeout: float) -> Call[Json]:
    """Send an idempotent `method` request to `path`, and return the JSON reply.

    `body` is None for no body. Retries for up to `timeout` seconds.
    """
    return send_with_retries(method, path, body, RetrySchedule(timeout))


def send_with_retries(
    method: str, path: str, body: Json | None, schedule: RetrySchedule
) -> Call[Json]:
    """Send `method`, `path` and `body` as `send_request` does, and retry as `schedule` allows."""
    route = path.partition("?")[0]  # The query may contain a unit, which errors must not show.
    while True:
        timeout = max(schedule.get_remaining_seconds(), MIN_REQUEST_TIMEOUT_SECONDS)
        response = yield Request(method, path, body, timeout)
        if response is None:
            yield schedule.record_failure(route, None)
            continue
        content_type, status = response.headers.get("content-type", ""), response.status_code
        if response.is_success and content_type.startswith("application/json"):
            reply: Json = response.json()
            return reply
        is_retryable = status >= 500 or status in RETRYABLE_CLIENT_ERRORS
        if content_type.startswith("application/problem+json") and not is_retryable:
            raise parse_problem(response.json())
        yield schedule.record_failure(route, f"HTTP {status}", parse_retry_after(response))


def send_batches(
    path: str,
    items: list[Json],
    parse_result: Callable[[Json], T],
    timeout: float,
    *,
    has_fallback: bool = False,
) -> Call[list[T | Refused]]:
    """Post `items` to `path` in batches, and return `parse_result` of each result, or its error.

    Items with status 503 are retried. `timeout` and `has_fallback` configure the `RetrySchedule`
    of each batch.
    """
    results: dict[int, T | Refused] = {}
    try:
        for start in range(0, len(items), MAX_BATCH_SIZE):
            schedule = RetrySchedule(timeout, has_fallback=has_fallback)
            pending = list(range(start, min(start + MAX_BATCH_SIZE, len(items))))
            while pending:
                body = {"requests": [items[index] for index in pending]}
                reply = yield from send_with_retries("POST", path, body, schedule)
                for index, result in zip(pending, reply["results"], strict=True):
                    if (problem := result.get("error")) is None:
                        results[index] = parse_result(result)
                    elif problem["status"] != 503:
                        results[index] = parse_problem(problem)
                if pending := [index for index in pending if index not in results]:
                    yield schedule.record_failure(
                        path, f"status 503 for {len(pending)} of its items"
                    )
    except Unavailable as error:
        error.results = [results.get(index) for index in range(len(items))]
        raise
    return [results[index] for index in range(len(items))]


def parse_problem(problem: Json) -> Refused:
    """Return the exception for the RFC 9457 document `problem`."""
    return Refused(problem["status"], problem["code"], problem["detail"])
