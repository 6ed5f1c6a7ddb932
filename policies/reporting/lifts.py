"""Each arm's difference from the control on settled outcomes, with always-valid intervals."""

import numpy as np

from policies.core.arrays import Array
from policies.core.evidence import Evidence
from policies.experiment.metric_design import MetricDesign
from policies.inference import e_values, pairs
from policies.inference.control_mean import CONTROL_MEAN_DELTA_SHARE, estimate_control_means
from policies.reporting.gaps import select_pairs
from policies.rewards.family import RewardFamily


def estimate_lifts(
    design: MetricDesign, evidence: Evidence, skipped_decisions: pairs.SkippedDecisions = ()
) -> Array:
    """Return (..., arms, 3): each arm's mean minus the control's, and its always-valid interval.

    The last axis is (estimate, low, high), in the user's units; NaN where there is no estimate. The
    intervals are from `evidence`, with `skipped_decisions` at their worst case, at the delta of
    `design`.
    """
    return estimate_differences(design, evidence, skipped_decisions, design.delta)


def estimate_relative_lifts(
    design: MetricDesign, evidence: Evidence, skipped_decisions: pairs.SkippedDecisions = ()
) -> Array:
    """Return the lifts of `estimate_lifts`, for the same arguments, over the control's mean.

    An interval holds every ratio of a plausible difference to a plausible mean, and those two
    intervals share the delta. An arm's row is NaN unless the control's mean is shown positive.
    """
    if "centres" not in evidence.parts:
        return np.full((*evidence.reported_counts.shape, 3), np.nan)
    mean_delta = CONTROL_MEAN_DELTA_SHARE * design.delta
    lifts = estimate_differences(design, evidence, skipped_decisions, design.delta - mean_delta)
    if np.isnan(lifts).all():
        return lifts
    mean, min_mean, max_mean = estimate_control_means(
        design.reward, evidence, design.control_index, skipped_decisions, mean_delta
    )
    divisors = np.stack(
        (
            mean,
            np.where(lifts[..., 1] < 0, min_mean, max_mean),
            np.where(lifts[..., 2] > 0, min_mean, max_mean),
        ),
        axis=-1,
    )
    relative_lifts = lifts / np.where(min_mean[..., None] > 0, divisors, np.nan)
    return clip_relative_lifts(design.reward, relative_lifts)


def clip_lifts(family: RewardFamily, lifts: Array) -> Array:
    """Return `lifts`, (..., 3), within the differences that `family` allows.

    A row becomes NaN if its interval is as wide as the range of `family`, and so says nothing.
    """
    if not family.is_bounded:
        return lifts
    lifts = lifts.clip(-family.scale, family.scale)
    lifts[lifts[..., 2] - lifts[..., 1] >= family.scale] = np.nan
    return lifts


def clip_relative_lifts(family: RewardFamily, relative_lifts: Array) -> Array:
    """Return `relative_lifts`, at -1 or more if no outcome of `family` is negative."""
    return np.maximum(relative_lifts, -1) if family.value_range[0] >= 0 else relative_lifts


def estimate_differences(
    design: MetricDesign,
    evidence: Evidence,
    skipped_decisions: pairs.SkippedDecisions,
    delta: float,
) -> Array:
    """Return the lifts of `estimate_lifts`, for the same arguments, with intervals at `delta`."""
    family, control_index = design.reward, design.control_index
    lifts = np.full((*evidence.reported_counts.shape, 3), np.nan)
    if not design.tracks_pairwise_sums:
        return lifts
    control_pairs = pairs.compute_control_pair_sums(evidence, control_index, skipped_decisions)
    is_treatment = np.arange(design.arm_count) != control_index
    has_estimate = (control_pairs.sums[..., pairs.W] > 1e-100) & is_treatment
    if not family.is_bounded:
        reported_count = evidence.reported_counts.sum(axis=-1, keepdims=True)
        has_estimate &= e_values.is_approximately_normal(control_pairs, reported_count)
    if has_estimate.any():
        pair_sums = select_pairs(control_pairs, has_estimate)
        estimate = pair_sums.sums[:, pairs.S1] / pair_sums.sums[:, pairs.W]
        low, high = e_values.compute_two_sided_bounds(pair_sums, delta)
        columns = (estimate, low, high) if family.sign > 0 else (-estimate, -high, -low)
        lifts[has_estimate] = np.stack(columns, axis=-1) * family.scale
    return clip_lifts(family, lifts)
