"""The arm for a request that is not enrolled. The service and the simulators both apply this rule.

The arm is the one from `select_designated_arm` or, if there is none, from `find_fallback_leader`.
The steps are separate because the first needs neither numpy nor statistics.
"""

from typing import Any

import numpy as np

from policies.core.arrays import Array
from policies.core.statistics import ArmStatistics
from policies.experiment.design import Design

NO_ARM = -1


def select_designated_arm(
    override: Array | int, winner: Array | int, control: int, is_control_active: Array | bool
) -> Any:
    """Return `override`, else `winner`, else `control` if it is active, else `NO_ARM`.

    `override` and `winner` are arm indices, or `NO_ARM` if there is none that the request may be
    served. `is_control_active` is false if the request excludes the control. The arguments are
    Python values or arrays with one entry for each run, and the result has the same type.
    """
    arm_index = NO_ARM + is_control_active * (control - NO_ARM)
    arm_index = arm_index + (winner != NO_ARM) * (winner - arm_index)
    return arm_index + (override != NO_ARM) * (override - arm_index)


def find_fallback_leader(
    design: Design, statistics: ArmStatistics, active: Array, servable: Array
) -> Array:
    """Return the leader among the `active` arms or, if there is none, among the `servable` ones.

    Both masks hold only eligible arms; `servable` also includes those that were eliminated. The
    leader has the best posterior mean under `design`, given `statistics`.
    """
    candidates = np.where(active.any(axis=-1, keepdims=True), active, servable)
    return design.find_leader(statistics, candidates)
