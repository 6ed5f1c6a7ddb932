"""Detect a unit that many users share, such as the string form of an unset variable."""

import re
from collections import Counter

PLACEHOLDER_PATTERN = re.compile(
    r"\s*(undefined|null|nil|none|nan|n/?a|<na>|true|false|unknown|anonymous|guest|default"
    r"|\[object object\]|user_?id|[0-]+|-1|\$\{\w*\}|\{\{?[a-z_. ]*\}\}?|\s*)\s*",
    re.IGNORECASE,
)
MIN_PLACEHOLDER_REPEATS = 50
MIN_OTHER_REPEATS = 1_000
MAX_TRACKED_UNITS = 200


class RepeatCounter:
    """Counts repeated choices in one replica's memory, because a repeat writes no row."""

    def __init__(self) -> None:
        self._counts = Counter[int]()

    def count_repeat(self, seq: int, unit: str, decision_count: int) -> bool:
        """Count a repeat of decision `seq`. True if `unit` repeats too often to be one user.

        `decision_count` is the experiment's total, which the repeats must reach unless `unit` looks
        like a placeholder.
        """
        counts = self._counts
        if len(counts) >= MAX_TRACKED_UNITS:
            # The decrement step of the Misra-Gries algorithm, which keeps only frequent units.
            counts = self._counts = counts - Counter(counts.keys())
        counts[seq] = count = counts[seq] + 1
        if count % MIN_PLACEHOLDER_REPEATS:
            return False
        return count >= max(MIN_OTHER_REPEATS, decision_count) or is_placeholder(unit)


def is_placeholder(unit: str) -> bool:
    """Whether `unit` is a string that programs commonly send when the ID is missing."""
    return PLACEHOLDER_PATTERN.fullmatch(unit) is not None
