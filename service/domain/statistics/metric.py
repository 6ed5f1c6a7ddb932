"""The only code that updates the statistics of a reward or a metric."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from policies.context.model import has_gram_precision_loss
from policies.core.arrays import Array, has_precision_loss
from policies.core.evidence import Evidence
from policies.core.period_sums import compute_period_increments
from policies.core.statistics import ArmStatistics
from policies.experiment.metric_design import MetricDesign
from policies.inference.missing_outcomes import get_block_index
from service.domain.decision import Decision
from service.domain.log import EvidenceScope, ExperimentLog
from service.domain.settlement_state import SettlementState
from service.domain.statistics.contexts import OutcomeUpdate, update_gram
from service.domain.statistics.draws import DrawGroup
from service.domain.statistics.evidence import ScopedEvidence
from service.domain.statistics.state import StatisticsState


class MetricStatistics:
    """Keeps `state` and the evidence consistent with the decisions in `log`.

    Choices, rewards, repairs and rebuilds all call `apply_change`, and settlement calls
    `mark_settled`. Both update the counts at once. They queue the work that is cheaper in bulk,
    for `flush_updates`, `flush_settled` and `flush_revisions`.
    """

    def __init__(
        self,
        design: MetricDesign,
        state: StatisticsState,
        settlement: SettlementState,
        log: ExperimentLog,
    ) -> None:
        self.state = state
        self.evidence = ScopedEvidence(design, state, settlement, log)
        self.needs_rebuild = False
        """Set when only a rebuild from the log can make the statistics accurate."""
        self.queued_settled: list[Decision] = []
        self.queued_revisions: dict[int, tuple[Decision, Decision]] = {}
        """By sequence number: a settled decision as the evidence has it, and as it is now."""
        self.revised_blocks: set[int] = set()
        """The blocks that `flush_revisions` may have to sum again."""
        self._design, self._settlement, self._log = design, settlement, log
        self._outcome_updates: list[OutcomeUpdate] = []
        self._added_draws: list[Decision] = []
        self._voided_draws: list[Decision] = []

    def apply_change(self, before: Decision | None, after: Decision) -> None:
        """Replace `before`, a copy of a decision from before an event, with `after`.

        If `before` is None, add `after`, which must follow all decisions added so far.
        """
        is_unsettled = self._settlement.is_unsettled(after.seq)
        if before is None:
            self._extend_periods(after)
            if not after.is_void:
                self._added_draws.append(after)
            if not is_unsettled:
                self.queued_settled.append(after)
        else:
            if after.is_void:
                self._voided_draws.append(after)
            elif self._design.limits_outliers and after.value != before.value:
                self.detect_outliers(after)
            if not is_unsettled:
                self.queued_revisions.setdefault(after.seq, (before, after))
                if self._design.matches_exposures:
                    self.revised_blocks.add(get_block_index(after.seq))
            self.state.counts.add_decision(before, -1, is_unsettled)
            self._outcome_updates.append((before, before.value, -1))
        if after.is_void:
            self.state.voided_count += 1
        else:
            self.state.counts.add_decision(after, 1, is_unsettled)
            self._outcome_updates.append((after, after.value, 1))

    def add_draws(self, groups: Sequence[DrawGroup]) -> None:
        """As `apply_change` for new decisions of a named metric, given as `groups`, and flush."""
        for decision, count in groups:
            self._extend_periods(decision)
            self.state.counts.add_decision(decision, count, is_unsettled=True)
            self._outcome_updates.append((decision, None, count))
        self.flush_updates()

    def mark_settled(self, decision: Decision) -> None:
        """Count `decision`, which is not void, as settled."""
        if decision.value is None:
            self.state.counts.expired[decision.arm] += 1
        else:
            self.state.counts.unsettled_rewards[decision.arm] -= 1
        if self._settlement.cursor_at_stop is None or self.state.extra_scopes:
            self.queued_settled.append(decision)

    def record_delay(self, decision: Decision, received_at: int) -> None:
        """Count the delay of a reward for `decision` that differs from the default.

        `received_at` is the reward's arrival time, in microseconds.
        """
        self.state.periods.record_delay(decision.arm, received_at - decision.decided_at)

    def detect_outliers(self, decision: Decision) -> None:
        """Test the reward of `decision` before it is counted. It can expose earlier outliers."""
        outliers, seq, value = self.state.outliers, decision.seq, decision.value
        if value is None:
            return
        if replacements := outliers.observe_reward(seq, value, self._design.reward.default):
            self.flush_updates()
            outliers.replacements += replacements
            outliers.limited_sums = outliers.limited_sums or self.state.counts.copy_reward_sums()
            self.needs_rebuild |= any(outlier[:2] != (seq, value) for outlier in replacements)

    def flush_updates(self) -> None:
        """Apply the queued changes to the expected counts, period sums and Gram matrices."""
        if not self._outcome_updates:
            return
        updates, self._outcome_updates = self._limit_outliers(self._outcome_updates), []
        for draws, sign in ((self._added_draws, 1), (self._voided_draws, -1)):
            # The draws are the same for every metric, so only the reward has expected counts.
            if draws and self._design.name is None:
                self._add_expected_counts(draws, sign)
            draws.clear()
        self._update_periods(updates)
        design = self._design
        if design.is_contextual and design.feature_encoder:
            gram, default = self.evidence.get_scope().parts["gram"], design.reward.default
            update_gram(gram, design.feature_encoder, self.state.origins, default, updates)
            self.evidence.is_modified = True

    def flush_settled(self) -> None:
        """Add `queued_settled` to the evidence."""
        decisions, self.queued_settled = self.queued_settled, []
        self.evidence.replace_decisions((), decisions)

    def flush_revisions(self) -> None:
        """Apply `queued_revisions` to the evidence. Call it before the cursor moves."""
        if self.queued_revisions:
            before, after = zip(*self.queued_revisions.values(), strict=True)
            self.queued_revisions, self.revised_blocks = {}, set()
            is_precise = self.evidence.replace_decisions(before, after)
            # Subtracting a bounded reward cannot cause catastrophic cancellation.
            self.needs_rebuild |= not (is_precise or self._design.reward.is_bounded)

    @contextmanager
    def flush_with_precision_check(self) -> Iterator[None]:
        """Flush the changes made in the block. If any sum lost precision, set `needs_rebuild`."""
        design, encoder = self._design, self._design.feature_encoder
        gram = self.evidence.get_scope().parts.get("gram")
        previous_gram, previous_magnitudes = np.array(gram), self._get_sum_magnitudes()
        yield
        self.flush_updates()
        self.flush_revisions()
        if gram is not None and encoder is not None:
            columns = encoder.numeric_column_indices
            self.needs_rebuild |= has_gram_precision_loss(previous_gram, gram, columns)
        if not design.reward.is_bounded:
            self.needs_rebuild |= has_precision_loss(
                previous_magnitudes, self._get_sum_magnitudes()
            )

    def replace_sums(
        self, rebuilt: StatisticsState, evidence_by_scope: dict[EvidenceScope, Evidence]
    ) -> None:
        """Replace the sums with `rebuilt`, and the evidence with `evidence_by_scope`.

        Delays and the outlier sample, which a rebuild lacks, are kept.
        """
        state = self.state
        rebuilt.periods.delay_histogram = state.periods.delay_histogram
        rebuilt.periods.arm_delay_histograms = state.periods.arm_delay_histograms
        state.counts, state.periods, state.origins = (
            rebuilt.counts,
            rebuilt.periods,
            rebuilt.origins,
        )
        state.settled_count, state.voided_count = rebuilt.settled_count, rebuilt.voided_count
        state.outliers.limited_sums = rebuilt.outliers.limited_sums
        for scope, evidence in evidence_by_scope.items():
            self.evidence.set_scope(scope, evidence)
        self.needs_rebuild = False

    def add_arm(self) -> None:
        """Extend the sums by one arm. `Experiment.replace_config` then resizes the evidence."""
        self.state.counts.add_arm()
        self.state.periods.add_arm()
        if self.state.outliers.limited_sums is not None:
            self.state.outliers.limited_sums.add_arm()

    def get_arm_statistics(self, now: int) -> ArmStatistics:
        """Return the statistics with outliers limited, and with period ages as of `now`."""
        state = self.state
        statistics = state.counts.to_arm_statistics(state.outliers.limited_sums)
        periods = state.periods.to_statistics(self._design.period_schedule, now)
        return statistics if periods is None else replace(statistics, periods=periods)

    def _get_sum_magnitudes(self) -> Array:
        counts = self.state.counts
        return np.asarray(np.abs((counts.reward_sums, counts.squared_deviations)))

    def _extend_periods(self, decision: Decision) -> None:
        design, periods = self._design, self.state.periods
        if schedule := design.period_schedule:
            periods.extend_to(schedule, decision.seq, decision.decided_at, design.arm_count)
            if (eligible_arms := self._log.get_eligible_arms(decision)) is not None:
                periods.track_set(eligible_arms)

    def _add_expected_counts(self, decisions: Sequence[Decision], sign: int) -> None:
        counts = self.state.counts
        # If `plan_id` is None, the key is `~arm`. It is negative, so it cannot equal a plan ID.
        count_by_key = Counter([decision.plan_id or ~decision.arm for decision in decisions])
        self._log.prefetch_plans(key for key in count_by_key if key > 0)
        for key, count in count_by_key.items():
            if key < 0:
                counts.expected_decisions[~key] += sign * count
            else:
                probabilities = self._log.get_sampler(key).probabilities
                pairs = zip(counts.expected_decisions, probabilities, strict=True)
                counts.expected_decisions = [
                    expected + sign * count * probability for expected, probability in pairs
                ]

    def _limit_outliers(self, updates: list[OutcomeUpdate]) -> list[OutcomeUpdate]:
        """Return `updates` with outliers replaced, and apply those to the limited sums."""
        outliers = self.state.outliers
        if (sums := outliers.limited_sums) is None:
            return updates
        limited_updates = [
            (decision, outliers.get_allocation_value(decision.seq, value), sign)
            for decision, value, sign in updates
        ]
        for decision, value, sign in limited_updates:
            if value is not None:
                (sums.add_reward if sign > 0 else sums.remove_reward)(decision.arm, value)
        return limited_updates

    def _update_periods(self, updates: Sequence[OutcomeUpdate]) -> None:
        schedule, default = self._design.period_schedule, self._design.reward.default
        periods, set_sums = self.state.periods, None
        if schedule is None:
            return
        if periods.eligible_sets:
            self._log.prefetch_plans(decision.plan_id for decision, _, _ in updates)
        for decision, value, sign in updates:
            reward_count = 0 if value is None else sign
            count, excess = compute_period_increments(default, sign, reward_count, value or 0)
            if count:
                if periods.eligible_sets:
                    set_sums = periods.find_set(self._log.get_eligible_arms(decision))
                period = schedule.get_period_index(decision.seq)
                periods.add_outcome(period, decision.arm, count, excess, set_sums)
