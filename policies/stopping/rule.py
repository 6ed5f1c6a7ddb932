"""The stopping configuration, and the base class of stopping rules."""

from abc import ABC, abstractmethod
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from policies.allocation.policy import Policy
from policies.core.arrays import Array, max_over_arms
from policies.core.config_model import ConfigModel, FiniteNumber, PositiveCount, Share, is_none
from policies.core.evidence import Evidence, Layout
from policies.core.paired_arms import PairedArms
from policies.core.statistics import ArmStatistics
from policies.core.stopping_result import StoppingResult
from policies.inference.control_pairs import ControlPairs
from policies.inference.pairs import SkippedDecisions
from policies.rewards.family import RewardFamily, Seconds

DEFAULT_DELTA = 0.05

Duration = Annotated[Seconds, Field(ge=0.001)]


class Stopping(ConfigModel):
    """The rule that decides when to stop and declare a winner."""

    type: Literal["betting", "chernoff", "commit"] | None = Field(
        None, description="Default: betting; chernoff for direct tracking or a min_share of 0."
    )
    delta: Annotated[float, Field(strict=True, ge=1e-12, le=0.5)] | None = Field(
        None,
        description=f"The maximum probability of naming a wrong winner. Default: {DEFAULT_DELTA}.",
    )
    tolerance: Annotated[FiniteNumber, Field(ge=0)] = Field(
        0, description="An arm whose mean is within this distance of the best may win."
    )
    max_samples: PositiveCount | None = Field(
        None, description="The maximum number of decisions to enrol."
    )
    objective: Literal["best_arm", "superiority", "non_inferiority"] = Field(
        "best_arm",
        exclude_if=lambda objective: objective == "best_arm",
        description="superiority asks whether any arm is better than the control, and "
        "non_inferiority whether one trails it by less than the tolerance.",
    )
    relative_tolerance: Annotated[FiniteNumber, Field(ge=0)] | None = Field(
        None,
        exclude_if=is_none,
        description="The tolerance as a share of the control's mean; 0.05 is 5%.",
    )
    min_duration_seconds: Seconds | None = Field(
        None,
        exclude_if=is_none,
        description="No elimination and no verdict until the settled decisions span this long.",
    )
    max_duration_seconds: Duration | None = Field(
        None, exclude_if=is_none, description="Enrolment closes this long after the first decision."
    )
    action: Literal["ship", "notify"] = Field(
        "ship",
        exclude_if=lambda action: action == "ship",
        description="ship serves the winner at once. notify waits until an admin sets `serve`.",
    )
    holdback: Share = Field(
        0,
        exclude_if=lambda share: share == 0,
        description="The share of new units that is still enrolled after the stop, half on the "
        "winner and half on the control.",
    )

    @property
    def refers_to_control(self) -> bool:
        """Whether the objective, the tolerance or a holdback is defined in terms of the control."""
        return self.objective != "best_arm" or bool(self.relative_tolerance or self.holdback)

    def compute_tolerance(self, control_mean: Array | float) -> Array:
        """Return the tolerance in the reward's units, if the control's mean is `control_mean`."""
        return np.asarray(self.tolerance + (self.relative_tolerance or 0) * np.abs(control_mean))

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        self.relative_tolerance = self.relative_tolerance or None
        if self.tolerance and self.relative_tolerance:
            raise ValueError(
                f"tolerance is {self.tolerance:g} and relative_tolerance is "
                f"{self.relative_tolerance:g}; expected only one of them"
            )
        if self.objective == "non_inferiority" and not (self.tolerance or self.relative_tolerance):
            raise ValueError(
                "objective 'non_inferiority' needs a tolerance or a relative_tolerance above 0: "
                "the largest loss that is acceptable"
            )
        minimum = self.min_duration_seconds = self.min_duration_seconds or None
        if minimum and self.max_duration_seconds and minimum > self.max_duration_seconds:
            raise ValueError(
                f"min_duration_seconds is {minimum:.15g}; expected at most max_duration_seconds, "
                f"{self.max_duration_seconds:.15g}"
            )
        return self


class StoppingRule(ABC):
    """Decides from evidence when to eliminate arms and when to stop.

    `stopping` gives the delta and the tolerance, which is converted to scaled units. The
    constructor raises ValueError if the rule does not support the `family` or the `policy`.
    `control_index` is one of `arm_count` indices.
    """

    allows_skipped_decisions: ClassVar[bool] = False
    """Whether the rule stays valid if settlement skips pending decisions."""

    def __init__(
        self,
        stopping: Stopping,
        family: RewardFamily,
        policy: Policy,
        arm_count: int,
        control_index: int = 0,
    ) -> None:
        self.family = family
        self.arm_count = arm_count
        self.paired_arms = PairedArms.create(arm_count)
        """It may be replaced before the rule's first use."""
        self.delta = stopping.delta or DEFAULT_DELTA
        self.control_index = control_index
        self.tolerance = stopping.tolerance / family.scale
        self.relative_tolerance = stopping.relative_tolerance or 0.0
        self.validate_policy(policy)

    def validate_policy(self, policy: Policy) -> None:  # noqa: B027
        """Raise ValueError if the rule does not support `policy`."""

    @property
    def has_tolerance(self) -> bool:
        """Whether the rule has an absolute or a relative tolerance."""
        return bool(self.tolerance or self.relative_tolerance)

    @property
    def needs_control(self) -> bool:
        """Whether the rule needs outcomes of the control until it stops."""
        return False

    def estimate_tolerance(self, statistics: ArmStatistics) -> Array | float:
        """Return the tolerance in scaled units.

        A relative one is at the control's mean in `statistics`, and has the shape (..., 1).
        """
        if not self.relative_tolerance:
            return self.tolerance
        mean = statistics.compute_moments(self.family.default).mean[..., self.control_index, None]
        return np.asarray(self.relative_tolerance * np.abs(mean) / self.family.scale)

    def estimate_pair_tolerances(self, evidence: Evidence) -> Array:
        """Return (..., arms): the scaled tolerance of each pair with the control in `evidence`."""
        if not self.relative_tolerance:
            return np.full(evidence.reported_counts.shape, self.tolerance)
        control_pairs = ControlPairs(self.family, evidence, self.control_index)
        return self.relative_tolerance * control_pairs.bound_control_magnitudes(self.delta)[0]

    def find_favoured_arms(self, evidence: Evidence, active: Array) -> Array:
        """Return the `active` arms that the point estimates from `evidence` allow as the answer."""
        score = self.family.sign * evidence.moments.mean
        return np.asarray(active & (score >= max_over_arms(score, active) - self.tolerance))

    def get_evidence_layout(self) -> Layout:
        """Return the parts of the evidence that the rule reads, other than the counts."""
        return {"moments": (2, self.arm_count)}

    def apply_arm_amendments(self, is_retired: Array) -> None:  # noqa: B027
        """Adjust the rule if arms were added or retired. Called once, before any evaluation.

        `is_retired` is a mask over all arms, including those that were added.
        """

    @abstractmethod
    def evaluate_evidence(
        self, evidence: Evidence, active: Array, skipped_decisions: SkippedDecisions
    ) -> StoppingResult:
        """Return which `active` arms remain and whether to stop. `evidence` is not modified.

        `skipped_decisions` are the pending decisions that settlement has skipped. A rule without
        `allows_skipped_decisions` ignores them.
        """

    @abstractmethod
    def get_guarantee(self, evidence: Evidence) -> str:
        """Return the kind of error guarantee that a result from `evidence` has."""
