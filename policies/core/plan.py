"""The output of an allocation policy."""

from dataclasses import dataclass, replace

import numpy as np

from policies.core.arrays import Array, normalize_weights


@dataclass(frozen=True)
class Plan:
    """Each arm's probability of being drawn, and the limits at which the plan expires."""

    probabilities: Array
    evidence_terms: Array
    """The inputs to the evidence that must be fixed before the draw; see `EvidenceTerms`."""
    max_decision_count: Array | int = 1
    """The plan expires after this many decisions."""
    max_outcome_count: Array | int = 1
    """The plan also expires after this many observed outcomes."""

    def replace_non_finite(self, active: Array) -> "Plan":
        """Return this plan, with equal shares of the `active` arms where it is not finite."""
        is_finite = np.isfinite(self.probabilities.sum(axis=-1) + self.evidence_terms.sum(axis=-1))
        if is_finite.all():
            return self
        # A numerical error must not fail every later decision. Terms of 0 add no evidence.
        is_finite, equal_shares = is_finite[..., None], normalize_weights(active * 1.0)
        return replace(
            self,
            probabilities=np.where(is_finite, self.probabilities, equal_shares),
            evidence_terms=np.where(is_finite, self.evidence_terms, 0),
        )
