"""The arms that the "pairs" part of the evidence covers.

A retired arm can neither win nor eliminate another, so only its pair with the control is still
read, for its lift. Once arms are unpaired, "pairs" covers the others, and the "control" part covers
all arms. The size of the evidence then grows with the square of the live arms only.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from policies.core.arrays import Array
from policies.core.evidence import Evidence


@dataclass(frozen=True)
class PairedArms:
    """`indices` is the arm of each row and column of "pairs", ascending, among `arm_count` arms."""

    indices: Array
    arm_count: int

    @classmethod
    def create(cls, arm_count: int, unpaired_arms: Collection[int] = ()) -> Self:
        """Return all of `arm_count` arms, except the indices in `unpaired_arms`."""
        return cls(np.delete(np.arange(arm_count), list(unpaired_arms)), arm_count)

    @property
    def count(self) -> int:
        """The number of paired arms."""
        return len(self.indices)

    @property
    def is_complete(self) -> bool:
        """Whether every arm is paired."""
        return len(self.indices) == self.arm_count

    def select_values(self, values: Array, axis: int = -1) -> Array:
        """Return the paired arms' entries of `values`, which has one for each arm on `axis`."""
        return values if self.is_complete else values.take(self.indices, axis)

    def expand_values(self, values: Array) -> Array:
        """Return `values`, (..., paired arms), as (..., arms), with 0 for the unpaired arms."""
        if self.is_complete:
            return values
        expanded = np.zeros((*values.shape[:-1], self.arm_count), values.dtype)
        expanded[..., self.indices] = values
        return expanded

    def find_rows(self, arm_indices: Array | int) -> Array:
        """Return the row in "pairs" of each of `arm_indices`, which must be paired."""
        return np.asarray(np.searchsorted(self.indices, arm_indices))


def drop_unpaired_arms(
    evidence: Evidence, previous: PairedArms, current: PairedArms, control_index: int
) -> Evidence:
    """Return one experiment's `evidence` with "pairs" reduced from `previous` to `current`.

    Arms that only `current` has get no rows. The pairs with arm `control_index` are retained in the
    "control" part.
    """
    parts = dict(evidence.parts)
    if (sums := parts.get("pairs")) is not None:
        if "control" not in parts:
            parts["control"] = np.stack((sums[:, control_index], sums[control_index]))
        is_retained = np.isin(previous.indices, current.indices)
        parts["pairs"] = sums[np.ix_(is_retained, is_retained)]
    return Evidence(parts)
