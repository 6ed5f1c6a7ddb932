"""Statistical checks on which an experiment's warnings are based."""

from copy import copy

import numpy as np
from scipy.special import rel_entr

from policies.core.arrays import Array
from policies.core.evidence import Evidence
from policies.core.stopping_result import StopReason
from policies.experiment.design import Design
from policies.inference.pairs import SkippedDecisions

FALSE_ALARM_PROBABILITY = 1e-4
"""The probability that one check of valid data finds an outlier. It is small, as checks repeat."""
LOG10_TOLERANCE_PRECISION = 0.02


def find_outlier_arm(
    counts: Array, trial_counts: Array | float, probabilities: Array | float
) -> int | None:
    """Return the index of the arm whose count is least likely, or None if it is not significant.

    Each of `counts` is compared with a binomial of `trial_counts` and `probabilities`. The test is
    Chernoff's bound, which also holds for the mean of a varying probability (Hoeffding 1963).
    """
    expected_counts = trial_counts * np.clip(probabilities, 1e-12, 1 - 1e-12)
    divergence = rel_entr(counts, expected_counts) + rel_entr(
        trial_counts - counts, trial_counts - expected_counts
    )
    arm_index = int(divergence.argmax())
    threshold = np.log(2 * len(counts) / FALSE_ALARM_PROBABILITY)
    return arm_index if divergence[arm_index] > threshold else None


def find_min_stopping_tolerance(
    design: Design, evidence: Evidence, active: Array, skipped_decisions: SkippedDecisions
) -> float | None:
    """Return about the smallest tolerance at which `evidence` gives a verdict; None if none does.

    The stopping rule of `design` is evaluated on the `active` arms, with the `skipped_decisions`.
    The result is an absolute tolerance, in the user's units.
    """
    rule = copy(design.stopping_rule)
    assert rule is not None
    rule.relative_tolerance = 0
    # Rewards can have any magnitude, so the bisection is over the logarithm.
    low, high = (-8.0, 0.0) if design.reward.is_bounded else (-32.0, 32.0)
    min_tolerance = None
    while high - low > LOG10_TOLERANCE_PRECISION:
        log_tolerance = (low + high) / 2
        rule.tolerance = 10**log_tolerance
        reason = int(rule.evaluate_evidence(evidence, active, skipped_decisions).reason)
        # INFERIOR is the only verdict that a smaller tolerance makes more likely.
        if reason not in (StopReason.CONTINUE, StopReason.INFERIOR):
            min_tolerance, high = rule.tolerance * design.reward.scale, log_tolerance
        else:
            low = log_tolerance
    return min_tolerance
