"""`MetricDesign`: the statistical operations on one outcome series, the reward or a metric."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from policies.allocation.contextual_policy import ContextualPolicy
from policies.context.features import FeatureEncoder
from policies.core.arrays import Array
from policies.core.evidence import Evidence, OutcomeGroups
from policies.core.paired_arms import PairedArms, drop_unpaired_arms
from policies.core.periods import MAX_ARMS_WITH_PERIODS, PeriodSchedule
from policies.core.plan import Plan
from policies.core.statistics import ArmStatistics
from policies.experiment.arm_limits import ArmStorage
from policies.experiment.options import Options
from policies.inference import pairs
from policies.inference.evidence_terms import compute_standardisation
from policies.rewards.family import RewardFamily
from policies.stopping.guardrail import GuardrailRule
from policies.stopping.rule import DEFAULT_DELTA

CHECK_INTERVAL_DIVISOR = 100
"""The evidence is tested whenever the settled count grows by 1 part in this many."""


class MetricDesign:
    """How the outcomes of the metric `name` in `options` are summed; of the reward if it is None.

    The defaults of `options` must be resolved. `control_index` is one of `arm_count` indices.
    `storage` selects the sums that are kept. The attribute `reward` is the family of this series.
    """

    def __init__(
        self,
        options: Options,
        name: str | None,
        arm_count: int,
        control_index: int,
        storage: ArmStorage,
    ) -> None:
        policy, stopping = options.policy, options.stopping
        metric = options.metrics[name] if options.metrics and name else None
        reward: RewardFamily = metric or options.reward
        self.name, self.reward = name, reward
        self.arm_count, self.control_index = arm_count, control_index
        self.paired_arms = PairedArms.create(arm_count, storage.unpaired_arms)
        self.delta = (stopping.delta if stopping else None) or DEFAULT_DELTA
        self.guardrail: GuardrailRule | None = None
        if metric and metric.guardrail:
            guardrail_count = len(options.guardrail_names)
            self.guardrail = GuardrailRule(
                metric.guardrail, reward, arm_count, control_index, self.delta, guardrail_count
            )
        self.is_tested = self.guardrail is not None
        """Whether a sequential stopping rule or a guardrail reads the evidence."""

        has_contextual_policy = isinstance(policy, ContextualPolicy)
        self.is_contextual = has_contextual_policy and metric is None
        self.feature_encoder: FeatureEncoder | None = None
        self.period_schedule: PeriodSchedule | None = None
        supports_periods = arm_count <= MAX_ARMS_WITH_PERIODS or storage.keeps_period_sums
        if supports_periods and not has_contextual_policy:
            self.period_schedule = PeriodSchedule(policy.half_life)

        self.is_deterministic = policy.is_deterministic(options.reward, arm_count)
        self.sums_rewards = reward.aggregate == "sum"
        self.limits_outliers = not reward.is_bounded
        # A contextual policy randomizes only the contexts in which its best arm is uncertain.
        self.tracks_pairwise_sums = not (self.is_deterministic or has_contextual_policy)
        self.matches_exposures = self.tracks_pairwise_sums and reward.default is None
        # A skipped decision is counted at its worst case, which an unbounded reward does not have.
        self.allows_skipped_decisions = reward.is_bounded and not self.sums_rewards
        self.evidence_layout: dict[str, tuple[int, ...]] = {"counts": (2, arm_count)}
        """The shape of each part of the evidence, by name."""
        if self.tracks_pairwise_sums:
            self.evidence_layout["control"] = (2, arm_count, pairs.count_sums_per_pair(reward))
            self.evidence_layout["centres"] = (arm_count,)

    def compute_standardisation(self, statistics: ArmStatistics) -> Array:
        """Return (..., 2): the centre and the inverse spread of all arms in `statistics`, pooled.

        They are the `evidence_terms` for this series of the decisions that are drawn next.
        """
        moments = self.reward.scale_moments(statistics.compute_moments(self.reward.default))
        return compute_standardisation(self.reward, moments, moments.count)

    def create_evidence(self) -> Evidence:
        """Return empty evidence with this design's layout."""
        return Evidence.create_empty(self.evidence_layout)

    def load_evidence(self, data: bytes) -> Evidence:
        """Decode `data`, which must have been stored with this design's layout."""
        return Evidence.from_bytes(self.evidence_layout, data)

    def convert_evidence(self, evidence: Evidence, previous: "MetricDesign") -> Evidence:
        """Return a copy of `evidence`, which has the layout of `previous`, in this layout."""
        reduced = drop_unpaired_arms(
            evidence, previous.paired_arms, self.paired_arms, self.control_index
        )
        return reduced.resize_to_layout(self.evidence_layout)

    def add_outcomes_from_plans(
        self,
        evidence: Evidence,
        plans: Sequence[Plan | None],
        plan_indices: Array,
        arm_indices: Array,
        values: Array,
    ) -> None:
        """Add one experiment's outcomes to `evidence`. A NaN in `values` is a missing outcome.

        Outcome i is of the arm `arm_indices[i]`, which was drawn from `plans[plan_indices[i]]`.
        """
        if (is_missing := np.isnan(values)).any():
            missing_counts = np.bincount(arm_indices[is_missing], minlength=self.arm_count)
            evidence.missing_counts[...] += missing_counts
            plan_indices, arm_indices = plan_indices[~is_missing], arm_indices[~is_missing]
            values = values[~is_missing]
        outcomes = OutcomeGroups((self.arm_count,), arm_indices, values, np.ones(len(values)))
        scaled_outcomes = self._scale_outcomes(outcomes)
        evidence.add_counts(scaled_outcomes)
        if self.tracks_pairwise_sums:
            pairs.add_outcomes_from_plans(
                evidence,
                self.reward,
                self.control_index,
                plans,
                plan_indices,
                scaled_outcomes,
                self.paired_arms,
            )

    def add_outcomes(self, evidence: Evidence, plan: Plan, outcomes: OutcomeGroups) -> None:
        """Add `outcomes` to the `evidence` of a batch of experiments, each with one plan."""
        scaled_outcomes = self._scale_outcomes(outcomes)
        evidence.add_counts(scaled_outcomes)
        if self.tracks_pairwise_sums:
            pairs.add_outcomes(
                evidence, self.reward, self.control_index, plan, scaled_outcomes, self.paired_arms
            )

    def _scale_outcomes(self, outcomes: OutcomeGroups) -> OutcomeGroups:
        return replace(outcomes, value=(outcomes.value - self.reward.origin) / self.reward.scale)

    def get_next_check_count(self, settled_count: int) -> int:
        """Return the settled count at which to test the evidence after `settled_count`."""
        return settled_count + max(1, settled_count // CHECK_INTERVAL_DIVISOR)
