"""Thompson sampling and Bayes-UCB on a linear model (Kaufmann, Cappé, Garivier 2012)."""

from typing import Literal

import numpy as np
from scipy.special import ndtri

from policies.allocation.contextual_policy import ContextualPolicy
from policies.allocation.policy import allocate_to_argmax
from policies.core.arrays import Array
from policies.inference.probability_best import compute_probability_best
from policies.rewards.family import RewardFamily
from policies.rewards.posteriors import Normal

QUADRATURE_POINT_COUNT = 24


class LinearThompson(ContextualPolicy):
    """Each arm with its posterior probability of being best for this context."""

    type: Literal["linear_thompson"] = "linear_thompson"

    def allocate_from_predictions(
        self, score: Array, deviation: Array, active: Array, decision_count: int
    ) -> Array:
        """Return each `active` arm's posterior probability of having the highest score.

        Each posterior is normal, with mean `score` and standard deviation `deviation`.
        """
        return compute_probability_best(Normal(score, deviation), 1, active, QUADRATURE_POINT_COUNT)


class LinearBayesUcb(ContextualPolicy):
    """The arm with the highest posterior quantile, of order 1 - 1/t, for this context."""

    type: Literal["linear_bayes_ucb"] = "linear_bayes_ucb"

    def selects_single_arm(self, family: RewardFamily, arm_count: int) -> bool:
        """Return True: only tied arms share the probability."""
        return True

    def allocate_from_predictions(
        self, score: Array, deviation: Array, active: Array, decision_count: int
    ) -> Array:
        """Allocate to the highest quantile of order 1 - 1 / (`decision_count` + 2).

        Only `active` arms compete. Each posterior is normal, with mean `score` and standard
        deviation `deviation`.
        """
        # Indices that differ only by floating-point error are rounded to a tie.
        index = np.round(score - ndtri(1 / (decision_count + 2)) * deviation, 12)
        return allocate_to_argmax(index, active)
