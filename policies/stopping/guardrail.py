"""Test whether each arm is worse than the control on a metric by more than a margin.

See docs/guarantees.md for the proof.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from policies.core.arrays import Array
from policies.core.config_model import ConfigModel, FiniteNumber, is_none
from policies.core.evidence import Evidence
from policies.inference import pairs
from policies.inference.control_mean import CONTROL_MEAN_DELTA_SHARE
from policies.inference.control_pairs import ControlPairs
from policies.inference.e_values import compute_wealth
from policies.rewards.family import RewardFamily

Margin = Annotated[FiniteNumber, Field(ge=0)]


class Guardrail(ConfigModel):
    """How much worse than the control an arm may be on a metric."""

    margin: Margin | None = Field(
        None, exclude_if=is_none, description="In the metric's units. Default: 0."
    )
    relative_margin: Margin | None = Field(
        None, exclude_if=is_none, description="As a share of the control's mean; 0.05 is 5%."
    )
    action: Literal["block", "warn"] = Field(
        "block", description="block stops serving an arm that breaches; warn only reports it."
    )

    @model_validator(mode="after")
    def _resolve_margin(self) -> Self:
        if self.relative_margin is None:
            self.margin = self.margin or 0.0
        elif self.margin is not None:
            raise ValueError(
                f"margin is {self.margin:g} and relative_margin is {self.relative_margin:g}; "
                "expected only one of them"
            )
        return self

    def compute_margin(self, control_mean: Array | float) -> Array:
        """Return the margin in the metric's units, if the control's mean is `control_mean`."""
        return np.asarray((self.margin or 0) + (self.relative_margin or 0) * np.abs(control_mean))

    def validate_margin(self, family: RewardFamily) -> None:
        """Raise ValueError if no mean of `family` could breach the margin."""
        if family.is_bounded and self.margin and self.margin >= family.scale:
            raise ValueError(
                f"guardrail.margin is {self.margin:g}, which no arm could breach; expected less "
                f"than the width of the metric's range, {family.scale:g}"
            )
        cannot_fall_below_zero = family.goal == "maximize" and family.value_range[0] >= 0
        if cannot_fall_below_zero and self.relative_margin and self.relative_margin >= 1:
            raise ValueError(
                f"guardrail.relative_margin is {self.relative_margin:g}, which no arm could "
                "breach; expected less than 1, such as 0.05 for 5%"
            )


@dataclass(frozen=True)
class GuardrailEvidence:
    """Arrays of shape (..., arms). A ratio is a wealth over its threshold, so 1 or more is proof.

    The ratios are 0 for the control, and for an arm with too few outcomes.
    """

    breach_ratio: Array
    """The evidence that the arm is worse than the control by more than the margin."""
    pass_ratio: Array
    """The evidence that the arm is within the margin."""
    exceeds_margin: Array
    """Whether the point estimate is worse than the margin."""


@dataclass(frozen=True)
class GuardrailRule:
    """The anytime-valid tests of the guardrail `config`, on a metric of `family`.

    `arm_count` includes retired arms, and `guardrail_count` is that of the whole experiment.
    """

    config: Guardrail
    family: RewardFamily
    arm_count: int
    control_index: int
    delta: float
    guardrail_count: int

    @property
    def blocks(self) -> bool:
        """Whether a breach blocks the arm."""
        return self.config.action == "block"

    @property
    def holds_winner(self) -> bool:
        """Whether an arm other than the control must pass before it can win."""
        return self.blocks and bool(self.config.margin or self.config.relative_margin)

    def evaluate_evidence(
        self, evidence: Evidence, skipped_decisions: pairs.SkippedDecisions = ()
    ) -> GuardrailEvidence:
        """Test every arm on the metric's `evidence`, with `skipped_decisions` at their worst."""
        control_pairs = ControlPairs(self.family, evidence, self.control_index, skipped_decisions)
        pair_sums = control_pairs.pair_sums
        # A winner must pass every guardrail, so passing needs no split of delta between them.
        pass_delta = self.delta / (self.arm_count - 1)
        breach_delta = pass_delta / self.guardrail_count
        margin, min_margin, max_margin = self._bound_margin(control_pairs, pass_delta)
        if self.config.relative_margin and self.guardrail_count > 1:
            max_margin = self._bound_margin(control_pairs, breach_delta)[2]
        has_data = control_pairs.find_testable_arms()
        stake = has_data * (1 - CONTROL_MEAN_DELTA_SHARE * bool(self.config.relative_margin))
        score_sum, weight = pair_sums.sums[..., pairs.S1], pair_sums.sums[..., pairs.W]
        return GuardrailEvidence(
            breach_ratio=stake * breach_delta * compute_wealth(pair_sums.swap_arms(), -max_margin),
            pass_ratio=stake * pass_delta * compute_wealth(pair_sums, min_margin),
            exceeds_margin=has_data & (score_sum < -margin * weight),
        )

    def _bound_margin(
        self, control_pairs: ControlPairs, delta: float
    ) -> tuple[Array | float, Array | float, Array | float]:
        """Return the margin in scaled units: its estimate, lower bound and upper bound."""
        if not (factor := self.config.relative_margin):
            margin = (self.config.margin or 0) / self.family.scale
            return margin, margin, margin
        estimate, low, high = control_pairs.bound_control_magnitudes(
            CONTROL_MEAN_DELTA_SHARE * delta
        )
        return factor * estimate, factor * low, factor * high
