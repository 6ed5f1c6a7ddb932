"""Thompson sampling: each arm with its posterior probability of being best (Thompson 1933)."""

from typing import Literal

from pydantic import Field

from policies.allocation.bayesian_policy import BayesianPolicy
from policies.allocation.forced_exploration.first_window import add_first_window_floor
from policies.allocation.forced_exploration.probe import add_probe
from policies.core.arrays import Array
from policies.core.periods import MAX_ARMS_WITH_PERIODS
from policies.inference.policy_inputs import PolicyInputs
from policies.rewards.family import RewardFamily


class Thompson(BayesianPolicy):
    """Serves each arm with its posterior probability of being best, to maximize the reward."""

    type: Literal["thompson"] = "thompson"
    baseline: Literal["moving", "fixed"] | None = Field(
        None,
        description="moving corrects for a time-varying base rate; fixed does not. "
        f"Default: moving, up to {MAX_ARMS_WITH_PERIODS} arms.",
    )

    @property
    def adjusts_baseline(self) -> bool:
        """Whether `baseline` is "moving"."""
        return self.baseline == "moving"

    def validate_config(self, family: RewardFamily, arm_count: int) -> None:
        """Validate for `family` and `arm_count`, and also set the default `baseline`."""
        super().validate_config(family, arm_count)
        supports_periods = arm_count <= MAX_ARMS_WITH_PERIODS
        self.baseline = self.baseline or ("moving" if supports_periods else "fixed")

    def allocate(self, inputs: PolicyInputs) -> Array:
        """Return each arm's probability of being best under the posterior in `inputs`.

        A moving `baseline` adds forced exploration.
        """
        probabilities = inputs.compute_probability_best()
        if not self.adjusts_baseline:
            return probabilities
        return add_first_window_floor(add_probe(probabilities, inputs), inputs)
