"""Limits on a randomized policy's probabilities: a cap on harmful arms, and the control's floor."""

import numpy as np

from policies.allocation.policy_config import PolicyConfig
from policies.core.arrays import EPSILON, Array, max_over_arms, sum_over_arms
from policies.inference.e_values import MIN_ARM_OUTCOMES
from policies.inference.harm import find_harmful_arms
from policies.inference.policy_inputs import PolicyInputs

HARMFUL_SHARE_FACTOR = 0.1
"""A harmful arm gets at most this multiple of an equal share, or `min_share` if that is larger."""
MIN_PENDING_FRACTION = 0.1
"""With less of an arm's decisions pending, the stopping rule has nearly all of its outcomes."""
MIN_CONTROL_SHARE = 0.1


def cap_harmful_arms(
    probabilities: Array, inputs: PolicyInputs, policy: PolicyConfig, control_index: int
) -> Array:
    """Return `probabilities` with the excess of each harmful arm moved to the other active arms.

    Harm is relative to arm `control_index`, on the statistics in `inputs`. The `min_share` and the
    `burn_in` of `policy` take precedence.
    """
    family, statistics, active = inputs.family, inputs.statistics, inputs.active
    is_capped = active
    if family.aggregate != "sum":
        min_pending_counts = MIN_PENDING_FRACTION * statistics.decision_counts
        is_capped = is_capped & (statistics.pending_counts > min_pending_counts)
    if not is_capped.any():
        return probabilities
    if policy.burn_in:
        is_capped = is_capped & (max_over_arms(policy.burn_in - inputs.pull_counts, active) <= 0)
    if not family.is_bounded:
        outcome_counts = statistics.compute_moments(family.default).count
        is_capped = is_capped & (outcome_counts >= MIN_ARM_OUTCOMES)
    is_capped = is_capped & find_harmful_arms(family, statistics, control_index)
    if not is_capped.any():
        return probabilities
    is_recipient = active & ~is_capped
    cap = np.maximum(HARMFUL_SHARE_FACTOR / sum_over_arms(active), policy.min_share)
    excess = np.maximum(probabilities - cap, 0) * is_capped
    excess *= is_recipient.any(axis=-1, keepdims=True)
    weights = (probabilities + 1e-100) * is_recipient
    added_shares = weights / (sum_over_arms(weights) + EPSILON) * sum_over_arms(excess)
    return np.asarray(probabilities - excess + added_shares)


def apply_control_floor(
    probabilities: Array,
    active: Array,
    min_share: float,
    control_index: int,
    needs_control: Array | bool,
) -> Array:
    """Return `probabilities` with arm `control_index` raised to its floor where `needs_control`.

    The floor is `MIN_CONTROL_SHARE`, or an equal share of the `active` arms if that is less. It
    applies only if the control is active, and comes out of the others' excess over `min_share`.
    """
    is_control = np.arange(probabilities.shape[-1]) == control_index
    floor = np.minimum(MIN_CONTROL_SHARE, 1 / sum_over_arms(active))
    is_raised = is_control & active & np.asarray(needs_control)[..., None]
    deficit = np.maximum(floor - probabilities, 0) * is_raised
    excess = np.maximum(probabilities - min_share, 0) * ~is_control
    removed_shares = excess / (sum_over_arms(excess) + EPSILON) * sum_over_arms(deficit)
    return np.asarray(probabilities + deficit - removed_shares)
