"""Simulate the time at which each arm leaves an experiment, for `forecast_samples`.

Each path draws the arms' true scores from their posterior, and continues the z-score of its best
arm against each other arm as a Brownian motion with that drift. An arm is eliminated when its
z-score reaches the stopping rule's boundary.
"""

from functools import cache

import numpy as np
from scipy.special import ndtri

from policies.core.arrays import Array
from policies.reporting.gaps import GapEstimates

PATH_COUNT = 256
TIME_GRID = np.geomspace(0.005, 20_000, 40)
"""Further outcomes, as multiples of the number that doubles the slowest pair's information."""
_STEP_SIZES = np.diff(TIME_GRID, prepend=0)
CONTINUITY_CORRECTION = 0.583
"""Lowering a boundary by this many deviations of one step corrects for crossings between steps
(Broadie, Glasserman, Kou 1997)."""
TIE_ODDS = 3
"""With a tolerance, the odds that a rival equals the leader, given an observed gap of 0."""


def simulate_exit_times(
    gaps: GapEstimates, growth: Array, thresholds: Array, tolerance: float
) -> Array:
    """Return (arms, paths): when each arm is eliminated or wins, in the units of `TIME_GRID`.

    `growth` is each pair's relative increase in information, and `thresholds` the log likelihood
    ratio at which the row eliminates the column. Both are (arms, arms, times); arm 0 is the leader.
    The paths start from the estimates in `gaps`, and `tolerance` is in scaled units.
    """
    arm_count, paths = len(growth), np.arange(PATH_COUNT)
    uniforms, normals, motions = _get_random_paths(arm_count)
    score = _draw_scores(gaps, tolerance, uniforms[:, :1], normals)
    best_arm, standard_error = score.argmax(axis=1), gaps.standard_error

    growth_rate = growth[..., 0] / TIME_GRID[0]
    volatility = gaps.noise_ratio * np.sqrt(growth_rate)
    boundary = _compute_boundary(gaps, growth, thresholds, tolerance)
    drift = (score[paths, best_arm, None] - score) * (growth_rate / standard_error)[best_arm]
    process = (motions[paths, best_arm, None] - motions) * volatility[best_arm][..., None]
    process += drift[..., None] * TIME_GRID
    process += (gaps.estimate / standard_error)[best_arm][..., None]
    exit_times = _find_crossing_times(np.abs(process, out=process) >= boundary[best_arm], uniforms)
    # The best arm exits together with its last rival.
    exit_times[paths, best_arm] = 0
    exit_times[paths, best_arm] = exit_times.max(axis=1)
    return np.asarray(exit_times.T)


def simulate_objective_exit_times(
    gaps: GapEstimates, growth: Array, thresholds: Array, margins: Array
) -> Array:
    """Return (arms, paths) as `simulate_exit_times` does, if only the pairs with arm 0 are tested.

    `gaps` and `growth` have only the row of arm 0, the control. `thresholds`, (2, arms, times), is
    for the elimination and for the win of each arm, and `margins` has the scaled margin of each of
    those two tests. A path ends at the first win or at the last elimination.
    """
    uniforms, normals, motions = _get_random_paths(growth.shape[1])
    score = _draw_scores(gaps, np.abs(margins).max(), uniforms[:, :1], normals)
    growth_rate, standard_error = growth[0, :, 0] / TIME_GRID[0], gaps.standard_error[0]
    drift = (score[:, :1] - score) * (growth_rate / standard_error)
    process = (motions[:, :1] - motions) * np.sqrt(growth_rate)[:, None]
    process += drift[..., None] * TIME_GRID + (gaps.estimate[0] / standard_error)[:, None]
    boundary = _compute_boundary(gaps, growth, thresholds, margins[:, None])
    elimination_times = _find_crossing_times(process >= boundary[0], uniforms)[:, 1:]
    win_times = _find_crossing_times(-process >= boundary[1], uniforms)[:, 1:]
    first_win_time = win_times.min(axis=1, where=win_times <= elimination_times, initial=np.inf)
    exit_times = np.minimum(elimination_times, first_win_time[:, None])
    return np.vstack((exit_times.max(axis=1), exit_times.T))


def _compute_boundary(
    gaps: GapEstimates, growth: Array, thresholds: Array, tolerance: Array | float
) -> Array:
    """Return the boundary of z·√(1 + growth), in units of the current standard error."""
    scale = np.sqrt(1 + growth)
    bet = np.minimum(np.sqrt(2 * thresholds.clip(1e-9)), gaps.max_bet[..., None] * scale)
    volatility = gaps.noise_ratio * np.sqrt(growth[..., 0] / TIME_GRID[0])
    tolerance_shift = (tolerance / gaps.standard_error)[..., None] * (1 + growth)
    boundary = (thresholds / bet + bet / 2) * scale - tolerance_shift
    boundary -= CONTINUITY_CORRECTION * volatility[..., None] * np.sqrt(_STEP_SIZES)
    return np.asarray(boundary)


def _find_crossing_times(has_crossed: Array, uniforms: Array) -> Array:
    """Return (paths, arms): a time in the first step that `has_crossed`, or else in the last."""
    has_crossed[..., -1] = True
    step_index = has_crossed.argmax(axis=-1)
    return np.asarray(TIME_GRID[step_index] - _STEP_SIZES[step_index] * uniforms[:, 1:])


def _draw_scores(gaps: GapEstimates, tolerance: float, uniforms: Array, normals: Array) -> Array:
    """Return true scores (paths, arms) from the posterior under a flat prior.

    A `tolerance` adds a point mass at a gap of 0: it is set where ties are expected, and a tie is
    then the slowest case.
    """
    gap = gaps.estimate[0, 1:]
    variance = (gaps.standard_error[0, 1:] * gaps.noise_ratio[0, 1:]) ** 2 + 1e-200
    # The leader's variance is part of every pair's. It is estimated as half of the smallest.
    leader_variance = variance.min() / 2
    deviation = np.sqrt(np.append(leader_variance, variance - leader_variance))
    score = np.append(0, -gap) + deviation * normals
    if tolerance:
        odds = TIE_ODDS * np.exp(-gap * gap / variance / 2)
        score[:, 1:] = np.where(uniforms < odds / (1 + odds), score[:, :1], score[:, 1:])
    return np.asarray(score)


@cache
def _get_random_paths(arm_count: int) -> tuple[Array, Array, Array]:
    """Return stratified uniforms (paths, 2) and normals (paths, arms), and Brownian motions.

    The motions are (paths, arms, times), and any two differ by a standard Brownian motion. The
    fixed seed makes a forecast reproducible.
    """
    rng = np.random.default_rng(0)
    strata = (np.arange(PATH_COUNT) + 0.5) / PATH_COUNT
    normals = rng.permuted(np.tile(ndtri(strata), (arm_count, 1)), axis=1).T
    steps = rng.standard_normal((PATH_COUNT, arm_count, len(TIME_GRID))) * np.sqrt(_STEP_SIZES / 2)
    return np.column_stack((strata, rng.permutation(strata))), normals, steps.cumsum(axis=-1)
