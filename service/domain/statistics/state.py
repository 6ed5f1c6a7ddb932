"""The statistics that are stored in an experiment's state row."""

from typing import Self

from msgspec import field

from service.domain.log import EvidenceScope
from service.domain.statistics.counts import ArmCounts
from service.domain.statistics.outliers import RewardOutliers
from service.domain.statistics.periods import PeriodAccumulator
from service.domain.stored_struct import InlinedStruct


class StatisticsState(InlinedStruct):
    """The sums other than the evidence. Only `MetricStatistics` updates them."""

    counts: ArmCounts
    periods: PeriodAccumulator = field(default_factory=PeriodAccumulator, name="diary")
    origins: dict[str, float] = field(default_factory=dict)
    """The first value of each numeric feature, and of the reward."""
    outliers: RewardOutliers = field(default_factory=RewardOutliers)
    voided_count: int = field(default=0, name="voided")
    settled_count: int = field(default=0, name="settled")
    """The number of outcomes in the verdict's evidence."""
    extra_scopes: list[EvidenceScope] = field(default_factory=list)
    """The scopes of evidence that are kept in addition to the verdict's."""

    @classmethod
    def create_empty(cls, arm_count: int) -> Self:
        """Return the statistics of `arm_count` arms with no decisions."""
        return cls(ArmCounts.create_empty(arm_count))

    @property
    def scopes(self) -> list[EvidenceScope]:
        """All scopes of evidence that are kept."""
        return [EvidenceScope.VERDICT, *self.extra_scopes]

    @property
    def latest_scope(self) -> EvidenceScope:
        """The scope that includes every settled decision."""
        has_settled_scope = EvidenceScope.SETTLED in self.extra_scopes
        return EvidenceScope.SETTLED if has_settled_scope else EvidenceScope.VERDICT

    @property
    def reward_count(self) -> int:
        """The number of decisions with a reward, over all arms."""
        return sum(self.counts.rewards)
