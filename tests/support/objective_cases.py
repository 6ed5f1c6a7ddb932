"""Simulations at the edge of each objective's tolerance. Benchmarks use these too."""

from dataclasses import dataclass

import numpy as np

from policies.experiment.fallback import NO_ARM
from policies.simulation.scenario import Scenario
from policies.simulation.simulate import run_simulations
from tests.support.policy_helpers import build_design

REWARDS = {
    "bernoulli": ({"type": "bernoulli"}, 0.2, 0.2),
    "exponential": ({"type": "exponential", "goal": "minimize"}, 200.0, 0.1),
}
"""A conversion and a latency: the configuration, the control's mean and the relative tolerance."""
ERRORS = {
    "superiority": ("superiority", 0, 0),
    "no_difference": ("superiority", -1, 1),
    "non_inferior": ("non_inferiority", -1, -1),
    "inferior": ("non_inferiority", -2, -1),
    "within_tolerance": ("best_arm", 2, 3),
}
"""For each reason, the objective and the gaps at which that verdict is only just wrong. They are
multiples of the tolerance: the gap to the control of the other challengers, and of the last one."""


@dataclass(frozen=True)
class ObjectiveCase:
    """An experiment whose `tolerance_field` equals the relative tolerance at the initial mean.

    `drift` is a type or None. With an absolute tolerance, any type adds to all means until the
    control's has doubled, because only an additive drift keeps an arm at that tolerance.
    """

    policy: str
    arm_count: int
    family: str
    tolerance_field: str
    drift: str | None
    horizon: int = 20_000
    runs: int = 1_000

    def measure_error_rate(self, reason):
        """Return the share of runs that wrongly end with `reason`, at the gaps in `ERRORS`."""
        objective, other_gap, last_gap = ERRORS[reason]
        gaps = [0, *[other_gap] * (self.arm_count - 2), last_gap]
        if objective == "best_arm" and self.arm_count == 2:
            gaps = [0, 1]
        results = self._simulate_gaps(objective, gaps)
        if objective == "best_arm":
            return np.mean((results.winner != NO_ARM) & (results.winner != self.arm_count - 1))
        return np.mean(results.reason == reason)

    def _simulate_gaps(self, objective, gaps):
        """Return the `RunResults` of arms that beat the control by `gaps` times the tolerance."""
        reward, mean, relative_tolerance = REWARDS[self.family]
        is_absolute = self.tolerance_field == "tolerance"
        tolerance = relative_tolerance * (mean if is_absolute else 1)
        stopping = {"objective": objective, self.tolerance_field: tolerance}
        design = build_design(self.arm_count, policy=self.policy, reward=reward, stopping=stopping)
        means = [mean * (1 + design.reward.sign * relative_tolerance * gap) for gap in gaps]
        drift = self.drift and {"type": self.drift}
        if drift and is_absolute:
            drift = {"type": "ramp", "end": 1, "shift": mean, "time": self.horizon // 4}
        fields = {"means": means, "drift": drift, "horizon": self.horizon, "runs": self.runs}
        return run_simulations(design, Scenario.model_validate(fields))
