"""Sums over settled outcomes. They are additive, so the order of the outcomes is irrelevant."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from policies.core.arrays import EPSILON, Array, has_precision_loss
from policies.core.statistics import SampleMoments

Layout = Mapping[str, tuple[int, ...]]
"""The name and shape of each part of one experiment's evidence."""

PAIRWISE_PARTS = ("pairs", "control", "rivals")
STORED_ORDER = ("counts", "moments", "pairs", "rivals", "gram", "control", "centres")
"""The byte order of stored evidence, which has no header. New statistics need rows of their own."""


@dataclass(frozen=True)
class OutcomeGroups:
    """Groups of equal outcomes: `count[i]` outcomes of `value[i]` in the cell `cell_index[i]`.

    `cell_index` is a flat index into an array of `shape`, (..., arms).
    """

    shape: tuple[int, ...]
    cell_index: Array
    value: Array
    count: Array

    def sum_by_cell(self, values: Array) -> Array:
        """Sum `values`, one per group, into an array of `shape`."""
        return np.bincount(self.cell_index, values, prod(self.shape)).reshape(self.shape)

    def compute_moments(self) -> SampleMoments:
        """Return the moments of the outcomes in each cell."""
        count = self.sum_by_cell(self.count)
        mean = self.sum_by_cell(self.count * self.value) / (count + EPSILON)
        deviation = self.value - mean.ravel()[self.cell_index]
        return SampleMoments(count, mean, self.sum_by_cell(self.count * deviation**2))


class Evidence:
    """Named arrays of sums. `Design.evidence_layout` determines which `parts` exist.

    counts   (2, arms)           reported outcomes, and decisions whose outcome is missing
    moments  (2, arms)           the outcomes' mean and sum of squared deviations
    pairs    (arms, arms, sums)  the contribution of the row arm's outcomes against the column arm;
                                 `paired_arms` says which arms it covers
    control  (2, arms, sums)     the control's column, and its row, of `pairs`
    rivals   (arms, sums)        the evidence against each arm from its rival in each plan
    gram     (arms, n, n)        a linear policy's Gram matrices, updated at every reward
    centres  (arms,)             the plans' centres, weighted as in each arm's pair with the control
    """

    def __init__(self, parts: dict[str, Array]) -> None:
        self.parts = parts

    @classmethod
    def create_empty(cls, layout: Layout, batch_shape: tuple[int, ...] = ()) -> Self:
        """Return zeros for each part of `layout`, with `batch_shape` as the leading axes."""
        return cls({name: np.zeros(batch_shape + shape) for name, shape in layout.items()})

    @classmethod
    def from_bytes(cls, layout: Layout, data: bytes) -> Self:
        """Decode `data`, the output of `to_bytes`, for evidence with the given `layout`.

        If `data` ends before the "centres" part, that part is 0 until the evidence is rebuilt.
        """
        values = np.frombuffer(data, dtype="<f8").copy()
        if "centres" in layout and len(values) < sum(map(prod, layout.values())):
            values = np.concatenate((values, np.zeros(layout["centres"])))
        names = sorted(layout, key=STORED_ORDER.index)
        flat_parts = np.split(values, np.cumsum([prod(layout[name]) for name in names])[:-1])
        return cls(
            {name: part.reshape(layout[name]) for name, part in zip(names, flat_parts, strict=True)}
        )

    def to_bytes(self) -> bytes:
        """Encode the parts in `STORED_ORDER`, as little-endian doubles."""
        names = sorted(self.parts, key=STORED_ORDER.index)
        return b"".join(
            self.parts[name].astype("<f8", order="C", copy=False).data for name in names
        )

    @property
    def reported_counts(self) -> Array:
        """A writable view of the number of each arm's outcomes."""
        return self.parts["counts"][..., 0, :]

    @property
    def missing_counts(self) -> Array:
        """A writable view of the number of each arm's decisions whose outcome is missing."""
        return self.parts["counts"][..., 1, :]

    @property
    def moments(self) -> SampleMoments:
        """The moments of each arm's scaled outcomes. Requires the "moments" part."""
        moments = self.parts["moments"]
        return SampleMoments(self.reported_counts, moments[..., 0, :], moments[..., 1, :])

    def resize_to_layout(self, layout: Layout) -> Self:
        """Return a copy with the parts of `layout`, padded with zeros for arms that were added."""
        resized = self.create_empty(layout)
        for name, part in resized.parts.items():
            part[tuple(map(slice, self.parts[name].shape))] = self.parts[name]
        return resized

    def copy(self) -> "Evidence":
        """Return a deep copy."""
        return Evidence({name: part.copy() for name, part in self.parts.items()})

    def add_counts(self, outcomes: OutcomeGroups) -> None:
        """Add scaled `outcomes` to the counts and moments, but not to the pairwise parts."""
        if "moments" in self.parts:
            self._set_moments(self.moments.merge_with(outcomes.compute_moments()))
        self.reported_counts[...] += outcomes.sum_by_cell(outcomes.count)

    def merge(self, other: "Evidence") -> None:
        """Add `other`, which must have every part of this evidence, in place."""
        if "moments" in self.parts:
            self._set_moments(self.moments.merge_with(other.moments))
        for name in self.parts.keys() - {"moments"}:
            self.parts[name] += other.parts[name]

    def replace_contribution(self, old: "Evidence", new: "Evidence") -> bool:
        """Subtract `old`, which must be included in this evidence, and add `new`, in place.

        Returns False if some sum may have lost its precision to catastrophic cancellation.
        """
        magnitudes_before = self._copy_magnitudes()
        if "moments" in self.parts:
            self._set_moments(self.moments.merge_with(new.moments).remove_subsample(old.moments))
        for name in self.parts.keys() - {"moments"}:
            part = self.parts[name]
            change = new.parts[name] - old.parts[name]
            if name in PAIRWISE_PARTS:
                # The sums of a pair whose weight drops to 0 must be exactly 0, not rounding errors.
                is_emptied = part[..., 0] + change[..., 0] < 1e-11 * part[..., 0]
                change[is_emptied] = -part[is_emptied]
            elif name == "centres":
                change = np.where(np.abs(part + change) < 1e-11 * np.abs(part), -part, change)
            part += change
        return not any(map(has_precision_loss, magnitudes_before, self._copy_magnitudes()))

    def _set_moments(self, moments: SampleMoments) -> None:
        self.parts["moments"] = np.stack((moments.mean, moments.sum_squared_deviations), axis=-2)

    def _copy_magnitudes(self) -> list[Array]:
        """Return the non-negative values: pair weights, even powers, moments and centres."""
        magnitudes = [
            part[..., :5:2].copy() for name, part in self.parts.items() if name in PAIRWISE_PARTS
        ]
        if "moments" in self.parts:
            magnitudes += [self.moments.sum_squared_deviations.copy(), np.abs(self.moments.mean)]
        if "centres" in self.parts:
            magnitudes.append(np.abs(self.parts["centres"]))
        return magnitudes
