"""Prevent missing outcomes from biasing the comparison of two arms.

A missing outcome adds nothing to a pair's sums. Without a correction, the sums would favour the arm
that reports more often while the base rate is above the plan's centre, and the other arm while it
is below.
"""

import numpy as np

from policies.core.arrays import EPSILON, Array
from policies.core.evidence import Evidence, Layout
from policies.inference.pairs import EXPOSURE_PARTS, S1, W

BLOCK_SIZE = 250
"""Consecutive decisions over which the base rate and the reporting rates are assumed constant."""

_WEIGHT_POWERS = np.array([1, 1, 2, 3, 4, 1])
"""The power of an outcome's weight in each of a pair's sums."""


def get_block_index(seq: int) -> int:
    """Return the block of the decision with sequence number `seq`, which starts at 1."""
    return (seq - 1) // BLOCK_SIZE


def get_block_layout(layout: Layout) -> Layout:
    """Return `layout` plus the parts that `pairs.add_outcomes` fills for `match_exposures`.

    "centre_exposure" has three rows for each arm's pair with the control: the arm's exposure, the
    control's exposure, and the sum of the plans' centres weighted by the control's exposure.
    """
    block_layout = dict(layout)
    for name in EXPOSURE_PARTS.keys() & layout.keys():
        block_layout[EXPOSURE_PARTS[name]] = layout[name]
    if "centres" in layout:
        block_layout["centre_exposure"] = (3, *layout["centres"])
    return block_layout


def match_exposures(block: Evidence) -> Evidence:
    """Return the sums of one block, reweighted if any of its outcomes is missing.

    An arm's exposure to a pair is what its outcomes would add if each were 1 above the centre. The
    larger exposure is scaled down to the smaller, so a shift common to both arms cancels exactly,
    and the pair's S1 is that exposure times the difference between the arms' means in the block.
    """
    parts = dict(block.parts)
    has_missing = block.missing_counts.sum(axis=-1, keepdims=True) > 0
    for name in EXPOSURE_PARTS.keys() & parts.keys():
        exposure = parts.pop(EXPOSURE_PARTS[name])[..., S1]
        other_exposure = exposure.swapaxes(-1, -2) if name == "pairs" else exposure[..., ::-1, :]
        matched_exposure = np.minimum(exposure, other_exposure)
        matched_sums = _scale_sums(parts[name], matched_exposure / (exposure + EPSILON))
        matched_sums[..., W] = matched_exposure / 2
        parts[name] = np.where(has_missing[..., None, None], matched_sums, parts[name])
    if "centres" in parts:
        # These are scaled as the control's outcomes are, so they cancel the centres in its S1.
        arm_exposure, control_exposure, centres = np.moveaxis(parts.pop("centre_exposure"), -2, 0)
        factor = np.minimum(arm_exposure, control_exposure) / (control_exposure + EPSILON)
        parts["centres"] = np.where(has_missing, centres * factor, parts["centres"])
    return Evidence(parts)


def match_lifetime_rates(evidence: Evidence) -> Evidence:
    """Return `evidence` reweighted to equal reporting rates over all decisions.

    Trials use this in place of `match_exposures`, because their analysis is locked.
    """
    reported_counts = evidence.reported_counts
    reporting_rate = (reported_counts + 1) / (reported_counts + evidence.missing_counts + 1)
    weight = np.minimum(reporting_rate[..., None, :] / reporting_rate[..., :, None], 1)
    weight = np.where(evidence.missing_counts.any(), weight, 1)
    return Evidence(evidence.parts | {"pairs": _scale_sums(evidence.parts["pairs"], weight)})


def _scale_sums(sums: Array, weight: Array) -> Array:
    return np.asarray(sums * weight[..., None] ** _WEIGHT_POWERS[: sums.shape[-1]])
