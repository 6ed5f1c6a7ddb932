"""Top-two Thompson sampling (Russo 2016), as a vector of probabilities."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.special import log_ndtr

from policies.allocation.bayesian_policy import BayesianPolicy
from policies.core.arrays import (
    EPSILON,
    Array,
    get_argmax_mask,
    max_over_arms,
    normalize_weights,
    sum_over_arms,
)
from policies.inference.policy_inputs import PolicyInputs

DEFAULT_BETA = 0.5
MAX_QUADRATURE_PROBABILITY = 0.99
"""If the leader's probability of being best exceeds this, quadrature cannot rank the other arms."""


class TopTwo(BayesianPolicy):
    """Draws a leader as Thompson does, and then either serves it or draws a challenger."""

    type: Literal["top_two"] = "top_two"
    beta: float = Field(
        DEFAULT_BETA, strict=True, ge=0.01, le=0.99, description="The leader's share."
    )

    stops_by_default: ClassVar[bool] = True
    follows_objective: ClassVar[bool] = True

    def allocate(self, inputs: PolicyInputs) -> Array:
        """Give arm a the probability p_a (beta + (1 - beta) Σ_{b ≠ a} p_b / (1 - p_b)).

        p is the posterior probability of being best, from `inputs`. The term of the arm with the
        largest p is computed separately, because its denominator can underflow.
        """
        probability_best = inputs.compute_probability_best()
        is_leader = get_argmax_mask(probability_best, inputs.active)
        leader_probability = max_over_arms(probability_best, is_leader)
        odds = ~is_leader * probability_best / np.maximum(1 - probability_best, 0.5)
        rival_weights = np.where(
            leader_probability > MAX_QUADRATURE_PROBABILITY,
            _compute_tail_weights(inputs, is_leader),
            probability_best * ~is_leader,
        )
        leader_term = leader_probability * rival_weights / (sum_over_arms(rival_weights) + EPSILON)
        challenger_probability = probability_best * (sum_over_arms(odds) - odds) + leader_term
        return normalize_weights(
            self.beta * probability_best + (1 - self.beta) * challenger_probability
        )


def _compute_tail_weights(inputs: PolicyInputs, is_leader: Array) -> Array:
    """Return weights proportional to each rival's normal probability of beating the leader."""
    score, fit = inputs.posterior_score, inputs.posterior_fit
    variance = inputs.score_family.compute_variance(score) * fit.dispersion / fit.weight
    difference = score - max_over_arms(score, is_leader)
    log_tail = log_ndtr(difference / np.sqrt(variance + max_over_arms(variance, is_leader)))
    is_rival = inputs.active & ~is_leader
    log_weights = np.minimum(log_tail - max_over_arms(log_tail, is_rival), 0)
    return np.asarray(np.exp(log_weights) * is_rival)
