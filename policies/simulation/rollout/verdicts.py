"""Judges the verdicts of simulated runs against their true means, by the objective."""

import numpy as np

from policies.core.arrays import Array, max_over_arms
from policies.core.stopping_result import StopReason
from policies.experiment.design import Design
from policies.experiment.fallback import NO_ARM
from policies.simulation.results import RunResults
from policies.stopping.objective import ObjectiveRule

RELATIVE_ROUNDING_ERROR = 1e-12
"""A gap within this share of the control's mean of a bound counts as exactly at that bound."""


def find_wrong_winners(design: Design, results: RunResults, is_harmless: Array) -> Array:
    """Return the mask of the runs in `results` that named a wrong winner under `design`.

    For best_arm, it trails an arm in the mask `is_harmless` by more than the tolerance. For
    superiority it is no better than the control, and for non_inferiority it trails the control by
    the tolerance or more.
    """
    gaps, tolerance, rounding_error = _compute_gaps(design, results)
    winner_gaps = np.take_along_axis(gaps, results.winner[:, None], axis=-1)
    if isinstance(rule := design.stopping_rule, ObjectiveRule):
        is_wrong = winner_gaps <= rule.win_bound * tolerance + rounding_error
    else:
        is_wrong = max_over_arms(gaps, is_harmless) - winner_gaps > tolerance + rounding_error
    return np.asarray((results.winner != NO_ARM) & is_wrong[:, 0])


def find_missed_winners(design: Design, results: RunResults, is_harmless: Array) -> Array:
    """Return the mask of the runs in `results` whose verdict without a winner is wrong.

    A challenger in the mask `is_harmless` then beats the control by at least the tolerance of
    `design` (for no_difference), or trails it by at most the tolerance (for inferior).
    """
    if not isinstance(rule := design.stopping_rule, ObjectiveRule):
        return np.zeros(len(results.winner), dtype=bool)
    gaps, tolerance, rounding_error = _compute_gaps(design, results)
    # With a tolerance of 0, an arm that equals the control does not beat it.
    slack = np.where(tolerance > 0, rounding_error, -rounding_error)
    is_challenger = is_harmless & (np.arange(design.arm_count) != design.control_index)
    is_missed = is_challenger & (gaps > rule.elimination_bound * tolerance - slack)
    return np.asarray((results.reason == rule.no_winner_reason.wire_name) & is_missed.any(axis=-1))


def compute_reason_rates(results: RunResults) -> dict[str, float]:
    """Return the share of the runs in `results` that stopped for each reason that occurred."""
    reasons, counts = np.unique(results.reason, return_counts=True)
    return {
        str(reason): float(count / len(results.reason))
        for reason, count in zip(reasons, counts, strict=True)
        if reason != StopReason.CONTINUE.wire_name
    }


def _compute_gaps(design: Design, results: RunResults) -> tuple[Array, Array, Array]:
    """Return each arm's score minus the control's, the tolerance, and their rounding error."""
    control_means = results.means[:, design.control_index, None]
    magnitude = np.abs(control_means)
    tolerance = np.zeros_like(magnitude)
    if stopping := design.stopping:
        tolerance += stopping.compute_tolerance(control_means)
    gaps = design.reward.sign * (results.means - control_means)
    return gaps, tolerance, RELATIVE_ROUNDING_ERROR * (magnitude + tolerance)
