"""Theoretical bounds on regret and on the sample size, for constant true means."""

import numpy as np
from pydantic import BaseModel, Field

from policies.core.arrays import Array
from policies.inference.optimal_weights import compute_optimal_weights
from policies.inference.score_family import ScoreFamily
from policies.rewards.family import RewardFamily

WEIGHT_ITERATION_COUNT = 12


class Theory(BaseModel):
    """Asymptotic bounds for the scenario's true means."""

    lai_robbins_rate: float = Field(description="Regret grows at least like this times log T.")
    characteristic_time: float = Field(description="T*")
    optimal_weights: list[float] = Field(description="w*")
    samples_lower_bound: float = Field(
        description="T* kl(delta, 1 - delta): no rule with an error rate of at most delta needs "
        "fewer samples."
    )
    commit_rate: float = Field(
        description="Finding the best arm and then committing costs this times log T."
    )


def compute_theory(
    family: RewardFamily, means: Array, dispersion: float, delta: float
) -> Theory | None:
    """Return the bounds for the true `means` of rewards of `family`, at the error rate `delta`.

    `dispersion` divides the family's divergence; for Gaussian scores it is their variance. Returns
    None if the best arms tie, because no number of samples separates them.
    """
    score_family = ScoreFamily(family)
    scores = family.sign * (means - family.origin) / family.scale
    gaps = scores.max() - scores
    is_suboptimal = gaps > 0
    if is_suboptimal.sum() < len(means) - 1:
        return None
    all_arms = np.ones(len(means), dtype=bool)
    weights, characteristic_time = compute_optimal_weights(
        score_family,
        scores,
        all_arms,
        dispersion=dispersion,
        iteration_count=WEIGHT_ITERATION_COUNT,
    )
    best_score = score_family.clip_to_interior(scores + gaps)
    divergence = score_family.compute_divergence(scores, best_score) / dispersion
    regret_rates = gaps / np.maximum(divergence, 1e-100)
    return Theory(
        lai_robbins_rate=family.scale * regret_rates[is_suboptimal].sum(),
        characteristic_time=float(characteristic_time),
        optimal_weights=weights.tolist(),
        samples_lower_bound=characteristic_time * (1 - 2 * delta) * np.log((1 - delta) / delta),
        commit_rate=family.scale * characteristic_time * (weights @ gaps),
    )
