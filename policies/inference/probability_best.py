"""Each arm's posterior probability of being best, by quadrature."""

from functools import cache

import numpy as np

from policies.core.arrays import Array, max_over_arms, normalize_weights
from policies.rewards.posteriors import Posterior


def compute_probability_best(
    posterior: Posterior, sign: float, active: Array, point_count: int
) -> Array:
    """Integrate each arm's density times the distribution functions of the other `active` arms.

    `posterior` has one distribution per arm, and the grid has `point_count` points. `sign` is -1 if
    the lowest mean is best. The best mean is almost surely above `start`, the highest lower end of
    any span. So an arm contributes only within its own width of `start`, and a grid whose steps
    grow with the distance from there resolves both narrow and wide posteriors.
    """
    low, high = posterior.compute_span()
    if sign < 0:
        low, high = -high, -low
    start = max_over_arms(low, active)
    min_width = -max_over_arms(low - high, active & (high >= start))
    log_range = np.log1p((max_over_arms(high, active) - start) / min_width)
    midpoints, survival_matrix = _build_grid(point_count)
    offsets = np.expm1(log_range * midpoints)

    mass = posterior.compute_log_density(sign * (start + min_width * offsets))
    # The lower limit keeps the products below from being subnormal numbers, which are very slow.
    np.exp(np.maximum(mass, -200, out=mass), out=mass)
    mass *= (min_width * log_range / point_count * (offsets + 1))[..., None, :]
    if not active.all():
        mass *= active[..., None]
    cdf = 1 - (mass.reshape(-1, point_count) @ survival_matrix).reshape(mass.shape)
    np.maximum(cdf, 1e-9, out=cdf)
    mass /= cdf
    return normalize_weights((mass @ np.multiply.reduce(cdf, axis=-2)[..., None])[..., 0])


@cache
def _build_grid(point_count: int) -> tuple[Array, Array]:
    """Return midpoints in (0, 1), and the matrix that maps their masses to the mass above each.

    The terms next to the diagonal are the Euler-Maclaurin correction, so the error is of fourth
    order in the step.
    """
    survival_matrix = np.tri(point_count, k=-1) + np.eye(point_count) / 2
    correction = (np.eye(point_count, k=-1) - np.eye(point_count, k=1)) / 24
    correction[:2, 0] = -1 / 12, 1 / 12
    return (np.arange(point_count) + 0.5) / point_count, survival_matrix + correction
