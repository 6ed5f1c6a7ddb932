"""The objective best_arm: eliminate an arm when the wealth of the bets against it reaches 1/delta.

See docs/guarantees.md for the proof.
"""

from functools import cached_property

import numpy as np

from policies.allocation.policy import Policy
from policies.core.arrays import Array, get_argmax_mask, max_over_arms, sum_over_arms
from policies.core.evidence import Evidence, Layout
from policies.core.stopping_result import StoppingResult, StopReason
from policies.inference import pairs
from policies.inference.control_mean import CONTROL_MEAN_DELTA_SHARE
from policies.inference.control_pairs import ControlPairs
from policies.inference.e_values import MIN_ARM_OUTCOMES, compute_wealth, is_approximately_normal
from policies.rewards.family import RewardFamily
from policies.stopping.betting import BettingRule, compute_wealth_deficit
from policies.stopping.relative_tolerance import compute_relative_wealth
from policies.stopping.rule import Stopping

RIVAL_WEIGHT = 0.8
"""The share of the initial wealth against an arm that is bet on its rivals."""
RIVAL_WEIGHT_WITH_TOLERANCE = 0.5
"""Lower, because only the bets on single pairs can show that an arm is within the tolerance."""


class BestArmRule(BettingRule):
    """Compares every pair of arms, to name one that no other arm beats by the tolerance."""

    min_arm_outcomes = MIN_ARM_OUTCOMES

    def __init__(
        self,
        stopping: Stopping,
        family: RewardFamily,
        policy: Policy,
        arm_count: int,
        control_index: int = 0,
    ) -> None:
        super().__init__(stopping, family, policy, arm_count, control_index)
        # Rivals change between plans, so their sums cannot be reweighted for missing outcomes.
        self.rival_weight = 0.0
        if arm_count > 2 and family.is_bounded and family.default is not None:
            self.rival_weight = RIVAL_WEIGHT_WITH_TOLERANCE if self.has_tolerance else RIVAL_WEIGHT

    @cached_property
    def pair_weights(self) -> Array:
        """The initial wealth of the bet on each of the `paired_arms` against each other one."""
        # Dividing by at least 2 keeps two equal arms from having a winner more often than delta.
        divisor = max(self.arm_count - 1, 2)
        return (1 - np.eye(self.paired_arms.count)) * (1 - self.rival_weight) / divisor

    @property
    def needs_control(self) -> bool:
        """Whether two challengers can be compared at a tolerance relative to the control's mean."""
        return bool(self.relative_tolerance) and self.arm_count > 2

    @property
    def _mean_delta(self) -> float:
        """The part of `delta` that is spent on the bound on the control's mean."""
        return CONTROL_MEAN_DELTA_SHARE * self.delta * self.needs_control

    def apply_arm_amendments(self, is_retired: Array) -> None:
        """Drop the bets on the arms that `is_retired` marks, and all the rival bets.

        The sums of the rival bets may include retired arms. With leading axes on `is_retired`, the
        rule then evaluates a batch of that shape, in which each experiment has its own weights.
        """
        has_bets = self.paired_arms.select_values(~is_retired)
        self.pair_weights = self.pair_weights / (1 - self.rival_weight) * has_bets[..., None]
        self.rival_weight = 0.0

    def get_evidence_layout(self) -> Layout:
        """Return the "pairs" part, and the "rivals" part if the rule bets on rivals."""
        sum_count, paired_count = pairs.count_sums_per_pair(self.family), self.paired_arms.count
        rival_layout = {"rivals": (self.arm_count, sum_count)} if self.rival_weight else {}
        return {"pairs": (paired_count, paired_count, sum_count), **rival_layout}

    def evaluate_evidence(
        self, evidence: Evidence, active: Array, skipped_decisions: pairs.SkippedDecisions
    ) -> StoppingResult:
        """Eliminate `active` arms by the wealth against them in `evidence`.

        It stops when one arm remains or one is within the tolerance. For bounded rewards,
        `skipped_decisions` count at their worst case.
        """
        paired_arms = self.paired_arms
        active = paired_arms.select_values(active)
        pair_sums = pairs.compute_all_pair_sums(evidence, skipped_decisions, paired_arms)
        pair_weights = self._get_pair_weights(evidence, pair_sums)
        pair_wealth = pair_weights * compute_wealth(pair_sums)
        if self.has_tolerance:
            tolerant_pair_wealth = pair_weights * self._compute_tolerant_wealth(
                evidence, pair_sums, skipped_decisions
            )
            # The proof needs this order, which a bet on a relative tolerance does not imply.
            pair_wealth = np.minimum(pair_wealth, tolerant_pair_wealth)
        wealth_against = pair_wealth.sum(axis=-2)
        if self.rival_weight:
            rival_sums = pairs.compute_rival_pair_sums(evidence, skipped_decisions)
            wealth_against += self.rival_weight * compute_wealth(rival_sums)

        target_wealth, is_candidate = 1 / (self.delta - self._mean_delta), active
        is_winner = get_argmax_mask(-wealth_against, active)
        active = is_winner | (active & (wealth_against < target_wealth))
        has_best_arm = active.sum(axis=-1) == 1
        reason = np.where(has_best_arm, StopReason.BEST_ARM.value, StopReason.CONTINUE.value)
        if self.has_tolerance:
            # Row a holds the wealth against each arm when the bets on a have the tolerance added.
            tolerance_gain = tolerant_pair_wealth - pair_wealth
            tolerant_wealth = wealth_against[..., None, :] + tolerance_gain
            is_competitor = active[..., None, :] & ~np.eye(paired_arms.count, dtype=bool)
            min_wealth = tolerant_wealth.min(axis=-1, where=is_competitor, initial=np.inf)
            is_winner = get_argmax_mask(min_wealth, active)
            is_within_tolerance = (is_winner & (min_wealth >= target_wealth)).any(axis=-1)
            reason = np.where(
                is_within_tolerance & ~has_best_arm, StopReason.WITHIN_TOLERANCE.value, reason
            )
            wealth_against = (tolerant_wealth * is_winner[..., None]).sum(axis=-2)
        active = paired_arms.expand_values(active)
        if self.needs_control:
            is_running = reason == StopReason.CONTINUE.value
            active[..., self.control_index] |= is_running
        evidence_deficit = compute_wealth_deficit(wealth_against, target_wealth)
        return StoppingResult(
            active=active,
            winner=paired_arms.expand_values(is_winner).argmax(axis=-1),
            reason=reason,
            evidence_deficit=paired_arms.expand_values(evidence_deficit),
            threshold=np.log(target_wealth),
            verdict_deficit=(evidence_deficit * (is_candidate & ~is_winner)).max(axis=-1),
        )

    def find_favoured_arms(self, evidence: Evidence, active: Array) -> Array:
        """Return the `active` arms that no other beats by more than the tolerance in `evidence`.

        If the pairs' point estimates form a cycle, the arm that trails least is returned.
        """
        paired_arms = self.paired_arms
        sums = pairs.compute_all_pair_sums(evidence, (), paired_arms).sums
        gap = sums[..., pairs.S1] / (sums[..., pairs.W] + 1e-100)
        tolerance = self.estimate_pair_tolerances(evidence)
        # The control has no pair with itself, so its pairs take the other arm's tolerance.
        tolerance[..., self.control_index] = np.finfo(float).max
        tolerance, active = map(paired_arms.select_values, (tolerance, active))
        pair_tolerance = np.minimum(tolerance[..., :, None], tolerance[..., None, :])
        slack = (gap + pair_tolerance).min(axis=-1, where=active[..., None, :], initial=np.inf)
        min_slack = np.minimum(max_over_arms(slack, active), 0)
        return paired_arms.expand_values(active & (slack >= min_slack))

    def _compute_tolerant_wealth(
        self,
        evidence: Evidence,
        pair_sums: pairs.PairSums,
        skipped_decisions: pairs.SkippedDecisions,
    ) -> Array:
        """Return (..., a, b): the evidence that a trails b by less than the tolerance."""
        if not self.relative_tolerance:
            return compute_wealth(pair_sums, self.tolerance)
        control_pairs = ControlPairs(self.family, evidence, self.control_index, skipped_decisions)
        return compute_relative_wealth(
            pair_sums,
            self.paired_arms,
            control_pairs,
            self.control_index,
            self.relative_tolerance,
            self._mean_delta,
        )

    def _get_pair_weights(self, evidence: Evidence, pair_sums: pairs.PairSums) -> Array:
        """Return `pair_weights`, with 0 for pairs of unbounded rewards that have too few data."""
        if self.family.is_bounded:
            return self.pair_weights
        outcome_count = sum_over_arms(evidence.reported_counts)[..., None]
        weights = self.pair_weights * is_approximately_normal(pair_sums, outcome_count)
        # V on the diagonal counts the arm's standardised outcomes, which are those in its sums.
        standardised_counts = np.einsum("...aa->...a", evidence.parts["pairs"][..., pairs.V])
        is_sampled = standardised_counts >= self.min_arm_outcomes - 0.5
        return np.asarray(weights * (is_sampled[..., :, None] & is_sampled[..., None, :]))
