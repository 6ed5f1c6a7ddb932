"""Allocation in permuted blocks. The service and the trial simulator both apply these steps.

A block's `slots` hold each arm's remaining allocations, shaped (..., arms).
"""

import numpy as np

from policies.core.arrays import Array, normalize_weights
from policies.trial.procedure import TrialProcedure


def is_allocated_in_block(procedure: TrialProcedure, enrolled_count: int) -> bool:
    """Return whether the participant after the first `enrolled_count` is in the burn-in.

    The burn-in is the first `procedure.burn_in` participants.
    """
    return enrolled_count < procedure.burn_in


def compute_block_allocation(
    procedure: TrialProcedure, slots: Array, active: Array, size_uniform: Array | float
) -> tuple[Array, Array]:
    """Return the open slots of a stratum's block, and the probabilities for its next participant.

    If `slots` has none left for an `active` arm, a new block starts, and `size_uniform` in [0, 1)
    selects its size from the block sizes of `procedure`.
    """
    open_slots = procedure.get_open_slots(slots, active, size_uniform)
    return open_slots, normalize_weights(open_slots)


def remove_slot(slots: Array, arm_index: Array | int) -> Array:
    """Return `slots` with one slot fewer for the drawn `arm_index`, shaped (...)."""
    is_drawn = np.arange(slots.shape[-1]) == np.asarray(arm_index)[..., None]
    return np.asarray(slots - is_drawn)
