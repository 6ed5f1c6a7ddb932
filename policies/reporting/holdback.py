"""Test whether a holdback contradicts the result that it follows."""

import numpy as np

from policies.core.arrays import Array
from policies.core.evidence import Evidence
from policies.experiment.design import Design
from policies.inference.control_pairs import ControlPairs
from policies.inference.pairs import SkippedDecisions
from policies.reporting.lifts import estimate_differences


def is_shown_worse(
    design: Design,
    evidence: Evidence,
    arm_index: Array | int,
    skipped_decisions: SkippedDecisions = (),
    *,
    allows_tolerance: bool,
    delta: float | None = None,
) -> Array:
    """Return, for each experiment, whether `evidence` shows `arm_index` to trail the control.

    The whole interval of `estimate_lifts` must be on the losing side, with `skipped_decisions` at
    their worst case. With `allows_tolerance`, the arm must trail by more than the tolerance of
    `design`. The error rate is half of `delta`, which defaults to that of `design`.
    """
    family, stopping, delta = design.reward, design.stopping, delta or design.delta
    tolerance = relative_tolerance = 0.0
    if stopping and allows_tolerance:
        tolerance, relative_tolerance = stopping.tolerance, stopping.relative_tolerance or 0
    lifts = estimate_differences(design, evidence, skipped_decisions, delta)
    is_worse = (family.sign * lifts[..., 1:]).max(axis=-1) < -tolerance
    if relative_tolerance and is_worse.any():
        control_pairs = ControlPairs(family, evidence, design.control_index, skipped_decisions)
        is_worse &= control_pairs.compute_wealth(-1, 0, -relative_tolerance) >= 2 / delta
    is_selected = np.arange(design.arm_count) == np.asarray(arm_index)[..., None]
    return np.asarray((is_worse & is_selected).any(axis=-1))
