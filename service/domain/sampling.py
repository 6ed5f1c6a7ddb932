"""Encode a plan for storage, and draw arms from it."""

import zlib
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Self

import numpy as np

from policies.core.arrays import Array
from policies.core.plan import Plan
from policies.experiment.design import Design

TERMS_PER_METRIC = 2

ArmSet = tuple[int, ...]
"""The indices of the arms that a request allowed."""
SINGLE_ARM: ArmSet = ()
"""Represents every set of one arm: such a draw has no information about differences."""


class Sampler:
    """A plan that is ready for draws. `is_eligible` marks the arms that its requests allowed.

    `metric_terms` holds each named metric's evidence terms in turn, as they were before the draws.
    """

    def __init__(self, plan: Plan, is_eligible: Array, metric_terms: Sequence[float] = ()) -> None:
        self.plan = plan
        self._metric_terms = metric_terms
        self.probabilities: list[float] = plan.probabilities.tolist()
        self.eligible_arms = _to_arm_set(is_eligible)
        self._is_eligible = is_eligible
        self._cumulative = list(accumulate(self.probabilities))

    def draw_arm(self, uniform: float) -> int:
        """Return the arm for `uniform` in [0, 1). An arm with probability 0 is never drawn."""
        return bisect_right(self._cumulative, uniform * self._cumulative[-1])

    def get_metric_plan(self, metric_index: int) -> Plan:
        """Return the plan with the evidence terms of the named metric at `metric_index`."""
        end = TERMS_PER_METRIC * metric_index
        terms = self._metric_terms[end - TERMS_PER_METRIC : end]
        return Plan(self.plan.probabilities, np.array(terms))

    def encode(self) -> bytes:
        """Return compressed little-endian doubles, followed by one eligibility bit for each arm."""
        parts = self.plan.probabilities, self.plan.evidence_terms, self._metric_terms
        values = np.concatenate(parts, dtype="<f8")
        eligibility = np.packbits(self._is_eligible).tobytes()
        return zlib.compress(values.tobytes(), 1, wbits=-9) + eligibility

    @classmethod
    def decode(cls, data: bytes, stored_arm_count: int, design: Design) -> Self:
        """Decode `data` from `encode`.

        Arms of `design` beyond `stored_arm_count` get probability 0. If `data` has no eligibility
        bits, the eligible arms are those with a positive probability if the policy is randomized,
        and otherwise all.
        """
        stream = zlib.decompressobj(wbits=-9)
        values = np.frombuffer(stream.decompress(data), dtype="<f8")
        is_randomized, arm_count = design.tracks_pairwise_sums, design.arm_count
        end = len(values) - TERMS_PER_METRIC * len(design.metrics) * is_randomized
        probabilities, evidence_terms = values[:stored_arm_count], values[stored_arm_count:end]
        if stream.unused_data:
            bits = np.frombuffer(stream.unused_data, dtype=np.uint8)
            is_eligible = np.unpackbits(bits, count=stored_arm_count).astype(bool)
        else:
            # Schema 0001 has no bits. A randomized policy gives every eligible arm a probability.
            is_eligible = (probabilities > 0) | (not is_randomized)
        padded = np.concatenate((probabilities, np.zeros(arm_count - stored_arm_count)))
        return cls(Plan(padded, evidence_terms), is_eligible, values[end:].tolist())


def _to_arm_set(is_eligible: Array) -> ArmSet | None:
    """None if every arm is eligible."""
    if is_eligible.all():
        return None
    arms = tuple(is_eligible.nonzero()[0].tolist())
    return arms if len(arms) > 1 else SINGLE_ARM
