"""What the betting rules of all objectives share. See docs/guarantees.md for the proofs."""

from typing import ClassVar

import numpy as np

from policies.allocation.policy import Policy
from policies.core.arrays import Array
from policies.core.evidence import Evidence
from policies.stopping.rule import StoppingRule

MIN_EFFECTIVE_WEALTH = 0.05
"""A lower wealth does not delay a result further, because the smallest bets lose almost nothing."""


class BettingRule(StoppingRule):
    """An anytime-valid test on pairwise sums, which requires a randomized policy."""

    allows_skipped_decisions: ClassVar[bool] = True

    def validate_policy(self, policy: Policy) -> None:
        """Raise ValueError if `policy` is deterministic."""
        if policy.is_deterministic(self.family, self.arm_count):
            raise ValueError(
                f"stopping.type 'betting' needs random draws, but policy {policy.type!r} is "
                "deterministic; use stopping.type 'chernoff', or set policy.min_share"
            )

    def get_guarantee(self, evidence: Evidence) -> str:
        """Return "exact" for bounded rewards with none missing in `evidence`, else "asymptotic"."""
        is_exact = self.family.is_bounded and not evidence.missing_counts.any()
        return "exact" if is_exact else "asymptotic"


def compute_wealth_deficit(wealth: Array, target_wealth: float) -> Array:
    """Return the nats by which `wealth` is below `target_wealth`; 0 where it has reached it."""
    return np.asarray(np.log(target_wealth / np.clip(wealth, MIN_EFFECTIVE_WEALTH, target_wealth)))
