"""Stop when the generalised likelihood ratio against every other arm exceeds a proven threshold.

The guarantee holds under any policy, but only if the means are constant.
"""

import numpy as np

from policies.allocation.policy import Policy
from policies.core.arrays import EPSILON, Array, get_argmax_mask, sum_over_arms
from policies.core.evidence import Evidence
from policies.core.stopping_result import StoppingResult, StopReason
from policies.inference.pairs import SkippedDecisions
from policies.inference.score_family import ScoreFamily
from policies.rewards.bernoulli import Bernoulli
from policies.rewards.family import RewardFamily
from policies.rewards.ratio import solve_log_ratio
from policies.stopping.rule import Stopping, StoppingRule

BISECTION_STEP_COUNT = 24


class ChernoffRule(StoppingRule):
    """A likelihood ratio test on each arm's mean, which requires a known dispersion."""

    def __init__(
        self,
        stopping: Stopping,
        family: RewardFamily,
        policy: Policy,
        arm_count: int,
        control_index: int = 0,
    ) -> None:
        super().__init__(stopping, family, policy, arm_count, control_index)
        if family.known_dispersion is None:
            raise ValueError(
                "stopping.type 'chernoff' needs a known variance; set reward.sigma, or use "
                "stopping.type 'betting' with a randomized policy"
            )
        self.dispersion = family.known_dispersion
        self.score_family = ScoreFamily(family)
        self._calibration = _compute_calibration(np.log((arm_count - 1) / self.delta) / 2)

    def get_guarantee(self, evidence: Evidence) -> str:
        """Return "stationary": the guarantee assumes constant means."""
        return "stationary"

    def compute_threshold(self, outcome_count: Array) -> Array:
        """Return the log likelihood ratio required to stop after `outcome_count` outcomes."""
        if isinstance(self.family, Bernoulli):
            # Garivier and Kaufmann 2016, theorem 10.
            return np.asarray(np.log(2 * self.arm_count * outcome_count / self.delta))
        # Kaufmann and Koolen 2021, for any one-parameter exponential family.
        iterated_log = np.log(np.log(np.maximum(outcome_count / 2, 1)) + 1)
        return np.asarray(6 * iterated_log + 2 * self._calibration)

    def evaluate_evidence(
        self, evidence: Evidence, active: Array, skipped_decisions: SkippedDecisions
    ) -> StoppingResult:
        """Test the leader in `evidence` against every other `active` arm.

        No arm is eliminated before the end.
        """
        count, score = evidence.reported_counts, self.family.sign * evidence.moments.mean
        is_leader = get_argmax_mask(np.where(count > 0, score, -1e300), active)
        is_challenger = active & ~is_leader
        leader_score = sum_over_arms(score * is_leader)
        leader_count = sum_over_arms(count * is_leader)
        threshold = self.compute_threshold(np.maximum(sum_over_arms(count), 1))

        def compute_deficit(null_score: Array, margin: float) -> Array:
            """Test the null: the leader's mean is `null_score`, and the arm's `margin` higher."""
            clip = self.score_family.clip_to_interior
            compute_divergence = self.score_family.compute_divergence
            log_ratio = leader_count * compute_divergence(leader_score, clip(null_score))
            log_ratio = log_ratio + count * compute_divergence(score, clip(null_score + margin))
            deficit = np.maximum(threshold - log_ratio / self.dispersion, 0)
            return np.asarray(deficit * is_challenger)

        pooled_offset = (score - leader_score) * count / (count + leader_count + EPSILON)
        deficit = compute_deficit(leader_score + pooled_offset, 0)
        is_undecided = deficit.any(axis=-1)
        reason = np.where(is_undecided, StopReason.CONTINUE.value, StopReason.BEST_ARM.value)
        if self.tolerance:
            null_score = self._fit_null_score(leader_score, leader_count, score, count)
            deficit = compute_deficit(null_score, self.tolerance)
            deficit = np.where((count > 0) | ~is_challenger, deficit, threshold)
            is_within_tolerance = is_undecided & ~deficit.any(axis=-1)
            reason = np.where(is_within_tolerance, StopReason.WITHIN_TOLERANCE.value, reason)
        verdict_deficit = deficit.max(axis=-1) * (reason == StopReason.CONTINUE.value)
        winner_index = is_leader.argmax(axis=-1)
        return StoppingResult(active, winner_index, reason, deficit, threshold, verdict_deficit)

    def _fit_null_score(
        self, leader_score: Array, leader_count: Array, score: Array, count: Array
    ) -> Array:
        """Return the leader's maximum likelihood mean if each arm's is `tolerance` higher."""
        clip, margin = self.score_family.clip_to_interior, self.tolerance
        compute_variance = self.score_family.compute_variance
        low = clip(score - margin)
        high = np.maximum(np.minimum(leader_score, clip(leader_score + margin) - margin), low)
        for _ in range(BISECTION_STEP_COUNT):
            midpoint = (low + high) / 2
            arm_mean = midpoint + margin
            slope = leader_count * (midpoint - leader_score) / compute_variance(midpoint)
            slope = slope + count * (arm_mean - score) / compute_variance(clip(arm_mean))
            low, high = np.where(slope < 0, midpoint, low), np.where(slope < 0, high, midpoint)
        return np.asarray((low + high) / 2)


def _compute_calibration(level: float) -> float:
    """Return Kaufmann and Koolen's C_exp(`level`), where h(u) = u - log u."""

    def invert_h(value: float) -> float:
        return float(np.exp(solve_log_ratio(np.array(value - 1), 1)))

    x = (invert_h(1 + level) + np.log(np.pi**2 / 3)) / 2
    branch_point = 1 / np.log(1.5)
    if x >= branch_point - np.log(branch_point):
        return float(2 * np.exp(1 / invert_h(x)) * invert_h(x))
    return float(3 * (x - np.log(np.log(1.5))))
