"""Format the numbers in a status."""

from collections.abc import Mapping
from typing import Any

DURATION_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))


def format_mean(mean: float | None) -> str:
    """Format `mean` with four significant digits, or more if it is large. None is empty."""
    if mean is None:
        return ""
    return f"{mean:,.0f}" if 1_000 <= abs(mean) < 1e9 else f"{mean:.4g}"


def format_interval(interval: Mapping[str, Any] | None, *, as_percent: bool = False) -> str:
    """Format the estimate and bounds of `interval`; with `as_percent`, 0.05 is 5%."""
    if interval is None:
        return ""
    format_value = _format_percent if as_percent else _format_signed
    estimate, low, high = (format_value(interval[name]) for name in ("estimate", "low", "high"))
    return f"{estimate} ({low} to {high})"


def format_duration_range(low: int, high: int) -> str:
    """Format `low` to `high` seconds, each in the largest unit of which it has at least two."""
    (low_count, low_unit), (high_count, high_unit) = _round_duration(low), _round_duration(high)
    high_text = f"{high_count:,} {high_unit}"
    if low_unit != high_unit:
        return f"{low_count:,} {low_unit} to {high_text}"
    return f"about {high_text}" if low_count == high_count else f"{low_count:,} to {high_text}"


def _format_signed(value: float) -> str:
    return f"{value:+,.0f}" if 10 <= abs(value) < 1e9 else f"{value:+.2g}"


def _format_percent(fraction: float) -> str:
    percent = 100 * fraction
    return f"{percent:+.1f}%" if 0.1 <= abs(percent) < 10 else f"{_format_signed(percent)}%"


def _round_duration(seconds: int) -> tuple[int, str]:
    for unit, unit_seconds in DURATION_UNITS:
        if seconds >= 2 * unit_seconds:
            return round(seconds / unit_seconds), f"{unit}s"
    return 1, "second"
