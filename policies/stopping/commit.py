"""The stopping rule of explore-then-commit. It bounds regret, but not the error probability."""

import numpy as np

from policies.allocation.explore_then_commit import ExploreThenCommit
from policies.allocation.policy import Policy
from policies.core.arrays import Array, get_argmax_mask
from policies.core.evidence import Evidence
from policies.core.stopping_result import StoppingResult, StopReason
from policies.inference.pairs import SkippedDecisions
from policies.rewards.family import RewardFamily
from policies.stopping.rule import Stopping, StoppingRule


class CommitRule(StoppingRule):
    """Commits to the arm with the best sample mean when the exploration phase ends."""

    def __init__(
        self,
        stopping: Stopping,
        family: RewardFamily,
        policy: Policy,
        arm_count: int,
        control_index: int = 0,
    ) -> None:
        super().__init__(stopping, family, policy, arm_count, control_index)
        if not (
            isinstance(policy, ExploreThenCommit) and policy.selects_single_arm(family, arm_count)
        ):
            raise ValueError(
                "stopping.type 'commit' requires policy 'explore_then_commit', with either "
                "policy.pulls, or two arms and a gaussian reward with sigma"
            )
        if stopping.delta or stopping.tolerance:
            raise ValueError(
                "stopping.type 'commit' has no delta or tolerance; omit stopping.delta and "
                "stopping.tolerance"
            )
        self.policy = policy

    def get_guarantee(self, evidence: Evidence) -> str:
        """Return "none": the rule does not bound the probability of a wrong winner."""
        return "none"

    def evaluate_evidence(
        self, evidence: Evidence, active: Array, skipped_decisions: SkippedDecisions
    ) -> StoppingResult:
        """Stop when `evidence` has `policy.pulls` outcomes of each `active` arm.

        Without `policy.pulls`, stop when the two means separate.
        """
        count, score = evidence.reported_counts, self.family.sign * evidence.moments.mean
        is_complete = count.min(axis=-1, where=active, initial=np.inf) >= (self.policy.pulls or 1)
        if self.policy.pulls is None:
            # With n pulls each and horizon T: |m_1 - m_2| > sqrt(4 sigma^2 log(T / 2n) / n).
            count = np.maximum(count, 1)
            variance = (self.family.known_dispersion or 0) * (1 / count).sum(axis=-1)
            log_horizon_ratio = np.log((self.policy.horizon or 0) / count.sum(axis=-1))
            is_complete &= np.ptp(score, axis=-1) ** 2 >= 2 * variance * log_horizon_ratio
        winner_index = get_argmax_mask(score, active).argmax(axis=-1)
        reason = np.where(is_complete, StopReason.COMMITTED.value, StopReason.CONTINUE.value)
        undefined_deficit = np.full(score.shape, np.nan)
        verdict_deficit = np.where(is_complete, 0, np.nan)
        return StoppingResult(
            active, winner_index, reason, undefined_deficit, np.nan, verdict_deficit
        )
