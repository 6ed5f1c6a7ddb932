"""The problem instances and policies that the statistical benchmarks share."""

from typing import Any

from policies.simulation.simulate import Simulation
from service.simulations.study import Study

Fields = dict[str, Any]

TWO_ARM_MEANS = [0.06, 0.05]
FOUR_ARM_MEANS = [0.5, 0.45, 0.43, 0.4]
FIVE_ARM_MEANS = [0.3, 0.21, 0.2, 0.19, 0.18]
TEN_ARM_MEANS = [0.1] + [0.05] * 3 + [0.02] * 3 + [0.01] * 3
CLOSE_MEANS = [0.11, 0.10, 0.10, 0.09]

TEXTBOOK_THOMPSON = {"type": "thompson", "baseline": "fixed"}
DIRECT_TRACKING = {"type": "track_and_stop", "tracking": "direct"}


def build_study(experiment: Fields, arm_count: int = 0, **scenario: Any) -> Study:
    """Return a study with numbered arms. `arm_count` defaults to the length of `means`."""
    arm_names = [str(index) for index in range(arm_count or len(scenario["means"]))]
    return Study.model_validate({"experiment": experiment | {"arms": arm_names}} | scenario)


def run_study(experiment: Fields, arm_count: int = 0, **scenario: Any) -> Simulation:
    """Simulate the study that `build_study` returns for these arguments."""
    return build_study(experiment, arm_count, **scenario).run_simulation()
