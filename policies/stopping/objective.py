"""The objectives superiority and non_inferiority, which compare each challenger with the control.

See docs/guarantees.md for the proof.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from policies.core.arrays import Array, get_argmax_mask, max_over_arms
from policies.core.evidence import Evidence, Layout
from policies.core.stopping_result import StoppingResult, StopReason
from policies.inference.control_pairs import ControlPairs
from policies.inference.pairs import SkippedDecisions
from policies.stopping.betting import BettingRule, compute_wealth_deficit


@dataclass(frozen=True)
class ChallengerEvidence:
    """Arrays of shape (..., arms), whose entry for the control is meaningless."""

    win_deficit: Array
    """The nats still needed for the arm to win."""
    elimination_deficit: Array
    """The nats still needed to eliminate the arm."""
    gap: Array
    """The point estimate of the arm's score minus the control's, in scaled units."""


class ObjectiveRule(BettingRule):
    """Names a challenger whose gap to the control is shown to exceed a bound, or rules all out."""

    win_bound: ClassVar[int]
    """A challenger wins once its gap is shown to be above this multiple of the tolerance."""
    elimination_bound: ClassVar[int]
    """A challenger is eliminated once its gap is shown to be below this multiple of it."""
    winner_reason: ClassVar[StopReason]
    no_winner_reason: ClassVar[StopReason]

    @property
    def needs_control(self) -> bool:
        """True: every test compares an arm with the control."""
        return True

    @property
    def win_wealth(self) -> float:
        """The wealth at which a challenger wins. Any challenger can be a wrong winner."""
        return (self.arm_count - 1) / self.delta

    @property
    def elimination_wealth(self) -> float:
        """The wealth that eliminates a challenger. A verdict without a winner needs it for all."""
        return 1 / self.delta

    def get_evidence_layout(self) -> Layout:
        """Return no part: the rule reads "control" and "centres", which lifts need in any case."""
        return {}

    def evaluate_challengers(
        self, evidence: Evidence, skipped_decisions: SkippedDecisions
    ) -> ChallengerEvidence:
        """Test every challenger on `evidence`, with `skipped_decisions` at their worst case."""
        control_pairs = ControlPairs(self.family, evidence, self.control_index, skipped_decisions)
        is_testable = control_pairs.find_testable_arms()

        def compute_deficit(direction: int, multiple: int, target_wealth: float) -> Array:
            bounds = multiple * self.tolerance, multiple * self.relative_tolerance
            wealth = control_pairs.compute_wealth(direction, *bounds)
            return compute_wealth_deficit(np.where(is_testable, wealth, 1), target_wealth)

        return ChallengerEvidence(
            win_deficit=compute_deficit(1, self.win_bound, self.win_wealth),
            elimination_deficit=compute_deficit(
                -1, self.elimination_bound, self.elimination_wealth
            ),
            gap=control_pairs.estimate_gaps(),
        )

    def evaluate_evidence(
        self, evidence: Evidence, active: Array, skipped_decisions: SkippedDecisions
    ) -> StoppingResult:
        """Test the `active` challengers on `evidence`, with `skipped_decisions` at their worst.

        The control always remains. Its `evidence_deficit` is that of the challenger nearest a win.
        """
        tests = self.evaluate_challengers(evidence, skipped_decisions)
        is_control = np.arange(self.arm_count) == self.control_index
        has_won = tests.win_deficit == 0
        is_remaining = active & ~is_control & (has_won | (tests.elimination_deficit > 0))
        win_deficit = -max_over_arms(-tests.win_deficit, is_remaining)
        threshold = np.log(np.where(is_control, self.win_wealth, self.elimination_wealth))
        elimination_deficit = np.where(has_won, threshold, tests.elimination_deficit)
        no_winner_deficit = np.maximum(max_over_arms(elimination_deficit, is_remaining), 0)

        is_nearest = is_remaining & (tests.win_deficit == win_deficit)
        challenger_index = get_argmax_mask(tests.gap, is_nearest).argmax(axis=-1)
        is_win_nearer = (win_deficit < no_winner_deficit)[..., 0]
        verdict_deficit = np.minimum(win_deficit, no_winner_deficit)[..., 0]
        reason = np.where(is_win_nearer, self.winner_reason.value, self.no_winner_reason.value)
        control_deficit = np.where(np.isinf(win_deficit), threshold, win_deficit)
        return StoppingResult(
            active=is_remaining | is_control,
            winner=np.where(is_win_nearer, challenger_index, self.control_index),
            reason=np.where(verdict_deficit > 0, StopReason.CONTINUE.value, reason),
            evidence_deficit=np.where(is_control, control_deficit, elimination_deficit),
            threshold=threshold,
            verdict_deficit=verdict_deficit,
        )

    def find_favoured_arms(self, evidence: Evidence, active: Array) -> Array:
        """Return the `active` challengers whose gap in `evidence` is above the bound for a win.

        The control is included if no challenger's gap is above the bound for an elimination.
        """
        control_pairs = ControlPairs(self.family, evidence, self.control_index)
        gap, tolerance = control_pairs.estimate_gaps(), self.estimate_pair_tolerances(evidence)
        is_control = np.arange(self.arm_count) == self.control_index
        is_challenger = active & ~is_control
        is_contender = is_challenger & (gap > self.elimination_bound * tolerance)
        keeps_control = is_control & ~is_contender.any(axis=-1, keepdims=True)
        return np.asarray(keeps_control | (is_challenger & (gap > self.win_bound * tolerance)))


class SuperiorityRule(ObjectiveRule):
    """Asks whether any arm is better than the control."""

    win_bound = 0
    elimination_bound = 1
    winner_reason = StopReason.SUPERIORITY
    no_winner_reason = StopReason.NO_DIFFERENCE


class NonInferiorityRule(ObjectiveRule):
    """Asks whether any arm trails the control by less than the tolerance."""

    win_bound = -1
    elimination_bound = -1
    winner_reason = StopReason.NON_INFERIOR
    no_winner_reason = StopReason.INFERIOR
