"""Timestamps: integer microseconds since the Unix epoch."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], int]
"""Returns the current time in microseconds."""

MILLISECOND = 1_000
SECOND = 1_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def to_microseconds(value: datetime) -> int:
    """Convert the timezone-aware `value` to microseconds since the Unix epoch."""
    return (value - EPOCH) // MICROSECOND


def to_datetime(timestamp: int) -> datetime:
    """Convert `timestamp` to a datetime in UTC."""
    return EPOCH + timestamp * MICROSECOND


def format_timestamp(timestamp: int) -> str:
    """Format `timestamp` as RFC 3339 in UTC, truncated to whole seconds."""
    return to_datetime(timestamp).strftime("%Y-%m-%dT%H:%M:%SZ")
