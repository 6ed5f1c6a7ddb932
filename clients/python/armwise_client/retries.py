"""The backoff and the deadline of retries."""

import random
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from armwise_client.replies import Unavailable

INITIAL_BACKOFF_SECONDS = 0.04
MAX_BACKOFF_SECONDS = 1.0
LAST_ATTEMPT_FRACTION = 0.2
MAX_LAST_ATTEMPT_SECONDS = 1.0
"""The last attempt starts this long before the deadline, or that fraction of the timeout if it is
less, so that its response can arrive in time."""


class RetrySchedule:
    """Exponential backoff with jitter, within `timeout` seconds from construction.

    With `has_fallback`, a Retry-After delay that exceeds the time left fails immediately.
    """

    def __init__(self, timeout: float, *, has_fallback: bool = False) -> None:
        self._timeout, self._has_fallback = timeout, has_fallback
        self._started_at = time.monotonic()
        self._backoff_seconds = INITIAL_BACKOFF_SECONDS
        self._attempt_count = 0
        self._is_last_attempt = False
        self._cause = "no response"

    def get_remaining_seconds(self) -> float:
        """Return the seconds until the deadline; negative once it has passed."""
        return self._started_at + self._timeout - time.monotonic()

    def record_failure(self, path: str, cause: str | None, retry_after: float = 0) -> float:
        """Return the seconds to sleep before retrying `path`, or raise `Unavailable`.

        `cause` describes the failure in that error; None keeps the previous cause. If `retry_after`
        does not fit in the timeout, a caller with a fallback fails immediately. Any other caller
        waits as long as the timeout allows, and makes one last attempt.
        """
        self._attempt_count += 1
        self._cause = cause or self._cause
        remaining = self.get_remaining_seconds()
        max_delay = remaining - min(LAST_ATTEMPT_FRACTION * self._timeout, MAX_LAST_ATTEMPT_SECONDS)
        prefers_fallback = self._has_fallback and retry_after > max_delay
        if self._is_last_attempt or max_delay <= 0 or prefers_fallback:
            raise Unavailable(
                f"Request to {path} failed after {self._timeout - remaining:.2f} seconds "
                f"(timeout: {self._timeout:g}, attempts: {self._attempt_count}): {self._cause}."
            )
        delay = retry_after + random.uniform(0.5, 1) * self._backoff_seconds
        self._backoff_seconds = min(2 * self._backoff_seconds, MAX_BACKOFF_SECONDS)
        self._is_last_attempt = delay >= max_delay
        return min(delay, max_delay)


def parse_retry_after(response: httpx.Response) -> float:
    """Return the Retry-After delay of `response` in seconds.

    It is 0 unless the header is an integer or an HTTP date.
    """
    value = response.headers.get("retry-after", "").strip()
    if value.isdecimal():
        return float(value)
    try:
        retry_at = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return 0
    retry_at = retry_at.replace(tzinfo=retry_at.tzinfo or UTC)
    return max((retry_at - datetime.now(UTC)).total_seconds(), 0)
