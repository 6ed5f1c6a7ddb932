"""Text formatting shared by the dashboard and the CLI."""

from collections.abc import Mapping
from typing import Any


def describe_samples_left(low: int, high: int) -> str:
    """Describe the `low` to `high` outcomes that a verdict needs, as the predicate of a sentence.

    The bounds of a range are rounded to two significant digits.
    """
    if low == high:
        return f"needs about {high:,} more outcome{'' if high == 1 else 's'}"
    low_text, high_text = (f"{float(f'{count:.2g}'):,.0f}" for count in (low, high))
    range_text = low_text if low_text == high_text else f"{low_text} to {high_text}"
    return f"probably needs {range_text} more outcomes"


def describe_ending(config: Mapping[str, Any]) -> str:
    """Name what the forecast counts down to: it never passes a maximum that `config` sets."""
    stopping = config["stopping"] or {}
    has_maximum = stopping.get("max_samples") or stopping.get("max_duration_seconds")
    return "reaching a verdict or the maximum" if has_maximum else "a verdict"


def format_share(share: float) -> str:
    """Format `share`, from 0 to 1, as a percentage without trailing zeros."""
    return f"{100 * share:g}%"


def describe_traffic(config: Mapping[str, Any]) -> str | None:
    """Describe the traffic share and the layer in `config`; None if it sets neither."""
    share, layer = config.get("traffic", 1), config.get("layer")
    if share == 1 and layer is None:
        return None
    return f"Traffic: {format_share(share)} of units{f', in the layer {layer}' if layer else ''}."


def describe_served_arms(status: Mapping[str, Any]) -> str | None:
    """Say which arms are served after the stop in `status`, the JSON form of a status document.

    Returns None if every unit gets the winner, or if `progress.waiting_for` says it instead.
    """
    if status["fallback"] is None or status["progress"].get("waiting_for"):
        return None
    served_arms = [arm for arm in status["arms"] if arm["allocation"]]
    if len(served_arms) > 1:
        phrases = (f"{arm['name']} ({format_share(arm['allocation'])})" for arm in served_arms)
        return f"New units get {' or '.join(phrases)}."
    if status["fallback"] == status["result"]["winner"]:
        return None
    return f"Everyone now gets {status['fallback']}."
