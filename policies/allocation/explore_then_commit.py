"""Explore, then serve the leader permanently (Garivier, Kaufmann, Lattimore 2016)."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from policies.allocation.policy import (
    Policy,
    allocate_to_least_pulled,
    compute_extended_plan_limits,
    limit_to_deficit,
)
from policies.allocation.track_and_stop import allocate_by_randomized_tracking
from policies.core.arrays import Array, compute_weighted_mean
from policies.core.config_model import PositiveCount
from policies.inference.policy_inputs import PolicyInputs
from policies.rewards.family import RewardFamily
from policies.rewards.gaussian import Gaussian


class ExploreThenCommit(Policy):
    """Explores, and then serves the leader permanently.

    Under the `commit` rule it explores round-robin. Otherwise it identifies the best arm, by
    default with an error rate of 1/`horizon`.
    """

    type: Literal["explore_then_commit"] = "explore_then_commit"
    horizon: Annotated[PositiveCount, Field(ge=2)] | None = Field(
        None, description="The total number of decisions, including those after the commitment."
    )
    pulls: PositiveCount | None = Field(
        None, description="Commit after this many outcomes of each arm."
    )

    stops_by_default: ClassVar[bool] = True

    def validate_config(self, family: RewardFamily, arm_count: int) -> None:
        """Validate for `family` and `arm_count`, and also require `horizon` or `pulls`."""
        super().validate_config(family, arm_count)
        if self.horizon is None and self.pulls is None:
            raise ValueError("policy 'explore_then_commit' requires policy.horizon or policy.pulls")

    def selects_single_arm(self, family: RewardFamily, arm_count: int) -> bool:
        """Return whether `pulls` is set, or `arm_count` is 2 and `family` has a known sigma."""
        has_known_sigma = isinstance(family, Gaussian) and family.sigma is not None
        return (arm_count == 2 and has_known_sigma) or self.pulls is not None

    def allocate(self, inputs: PolicyInputs) -> Array:
        """Explore the active arms in `inputs`: round-robin if `selects_single_arm`.

        Otherwise it uses randomized tracking.
        """
        if self.selects_single_arm(inputs.family, inputs.active.shape[-1]):
            return allocate_to_least_pulled(inputs)
        return allocate_by_randomized_tracking(inputs)

    def compute_plan_limits(
        self, inputs: PolicyInputs, probabilities: Array
    ) -> tuple[Array, Array]:
        """Return limits that expire a plan no later than when its arm reaches `pulls`.

        That arm is the one that `probabilities` selects, and `inputs` has its pull count.
        """
        if not self.selects_single_arm(inputs.family, inputs.active.shape[-1]):
            return compute_extended_plan_limits(inputs)
        max_decision_count, max_outcome_count = super().compute_plan_limits(inputs, probabilities)
        if self.pulls is not None:
            pull_deficit = self.pulls - compute_weighted_mean(inputs.pull_counts, probabilities)
            max_decision_count = limit_to_deficit(max_decision_count, pull_deficit)
        return max_decision_count, max_outcome_count
