"""The wealth of every pair of arms under a relative tolerance, for the objective best_arm."""

import numpy as np

from policies.core.arrays import Array
from policies.core.paired_arms import PairedArms
from policies.inference.control_pairs import ControlPairs
from policies.inference.e_values import compute_wealth
from policies.inference.pairs import PairSums


def compute_relative_wealth(
    pair_sums: PairSums,
    paired_arms: PairedArms,
    control_pairs: ControlPairs,
    control_index: int,
    relative_tolerance: float,
    mean_delta: float,
) -> Array:
    """Return (..., a, b): the evidence that arm a trails arm b by less than the tolerance.

    The tolerance is `relative_tolerance` times the absolute mean of arm `control_index`. A pair
    with that arm is tested directly, from `control_pairs`. The other pairs in `pair_sums` take the
    lower of their two arms' lower bounds on that mean, each of which is valid at `mean_delta`.
    Both axes cover `paired_arms`, which must include the control.
    """
    if mean_delta:
        _, min_magnitude, _ = control_pairs.bound_control_magnitudes(mean_delta)
        margin = relative_tolerance * min_magnitude * control_pairs.find_testable_arms()
        margin = paired_arms.select_values(margin)
        wealth = compute_wealth(pair_sums, np.minimum(margin[..., :, None], margin[..., None, :]))
    else:
        wealth = np.zeros(pair_sums.sums.shape[:-1])
    control_row = paired_arms.find_rows(control_index)
    arm_wealth = control_pairs.compute_wealth(1, 0, -relative_tolerance)
    control_wealth = control_pairs.compute_wealth(-1, 0, relative_tolerance)
    wealth[..., :, control_row] = paired_arms.select_values(arm_wealth)
    wealth[..., control_row, :] = paired_arms.select_values(control_wealth)
    return wealth
