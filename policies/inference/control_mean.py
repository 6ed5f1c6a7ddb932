"""The control's mean on the decisions that compare it with each arm, for relative differences.

In the notation of `policies.inference.pairs`, let u be the control's own z, or 0 if the other arm
was drawn. Given that one of the two was drawn, u has mean w (mean_control - centre). So the bets
that bound a difference also bound the w-weighted average of mean_control - centre, and the
"centres" part of the evidence holds the rest.
"""

import numpy as np

from policies.core.arrays import Array
from policies.core.evidence import Evidence
from policies.inference import pairs
from policies.inference.e_values import compute_two_sided_bounds
from policies.inference.evidence_terms import EvidenceTerms
from policies.inference.pairs import S1, V, W
from policies.rewards.family import RewardFamily

CONTROL_MEAN_DELTA_SHARE = 0.1
"""The share of a relative comparison's delta that is spent on the control's mean."""


def estimate_control_means(
    family: RewardFamily,
    evidence: Evidence,
    control_index: int,
    skipped_decisions: pairs.SkippedDecisions,
    delta: float,
) -> tuple[Array, Array, Array]:
    """Return the estimate, low and high of the mean of arm `control_index`, each (..., arms).

    Entry a weights the decisions in `evidence` as the lift of arm a does. The values are in the
    user's units of `family`, and mean nothing where that pair has no weight. Each interval is
    always valid at `delta`, with `skipped_decisions` at their worst case.
    """
    pair_sums = pairs.compute_control_pair_sums(evidence, control_index, skipped_decisions)
    sums = pair_sums.sums
    # V keeps the terms of both arms, which bound the expected u**2 at any probabilities.
    sums[..., S1:V] = pairs.get_control_contributions(evidence, control_index)[1][..., S1:V]
    sums[..., W] += 1e-100
    centre_sums = sum_centres(family, evidence, control_index, skipped_decisions)
    low, high = compute_two_sided_bounds(pair_sums, delta)
    scores = (sums[..., S1] / sums[..., W], *((low, high) if family.sign > 0 else (high, low)))
    scaled_means = centre_sums / sums[..., W] + family.sign * np.array(scores)
    estimate, low, high = (family.origin + family.scale * scaled_means).clip(*family.value_range)
    return estimate, low, high


def sum_centres(
    family: RewardFamily,
    evidence: Evidence,
    control_index: int,
    skipped_decisions: pairs.SkippedDecisions,
) -> Array:
    """Return the sum of w * centre in `evidence`, for each arm's pair with arm `control_index`.

    Like the pair's W, it includes the `skipped_decisions` if `family` is bounded.
    """
    if not family.is_bounded:
        return evidence.parts["centres"]
    total: Array | float = 0.0
    for plan, arm_index in skipped_decisions:
        if plan is not None:
            pair_indices = np.arange(len(plan.probabilities)), np.array([control_index])
            weight = pairs.compute_skipped_weights(plan, arm_index, *pair_indices)
            total = total + weight * EvidenceTerms(plan.evidence_terms).centre
    return evidence.parts["centres"] + total
