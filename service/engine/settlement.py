"""Advance the cursor: add outcomes to the evidence in the order of their decisions.

In the order of arrival, an arm whose users convert sooner would beat one whose users convert more.
"""

from collections.abc import Sequence
from operator import itemgetter

from policies.core.plan_expiry import count_observed_expiries
from policies.inference.missing_outcomes import BLOCK_SIZE
from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.domain.log import REWARD_INDEX
from service.domain.metrics.metric import Metric
from service.domain.settlement_state import SkippedDecision
from service.engine.stopping.hooks import create_evidence_hooks
from service.engine.unit_of_work import UnitOfWork

MAX_SKIPPED_DECISIONS = 16
MIN_REWARDED_SUCCESSORS = 100
"""The cursor skips a pending decision once this many of the next `LOOKAHEAD` are final."""
LOOKAHEAD = MIN_REWARDED_SUCCESSORS + MAX_SKIPPED_DECISIONS

# One step reads at most this many decisions of a metric, and evaluates at most this
# many pairs of arms. The timer continues from there.
MAX_DECISIONS_PER_STEP = 4_000
MAX_PAIRS_PER_STEP = 60_000
INITIAL_SCAN_SIZE = 256


def settle_finalized_decisions(work: UnitOfWork) -> None:
    """Settle each metric for which a decision near the cursor became final during `work`."""
    work.flush_log()
    # The named metrics go first, so that a guardrail acts before a verdict on the same decisions.
    for experiment, index in sorted(work.finalized_seqs, key=itemgetter(1), reverse=True):
        metric, seqs = experiment.load_metric(index), work.finalized_seqs[experiment, index]
        lookahead = LOOKAHEAD if metric.design.allows_skipped_decisions else 0
        if seqs and min(seqs) <= metric.settlement.cursor + 1 + lookahead:
            settle_decisions(work, experiment, index)


def settle_due_decisions(work: UnitOfWork, experiment: Experiment) -> bool:
    """The timer's step for `experiment`. Returns whether any cursor or due time changed.

    The guardrails go first, so that they act before a verdict on the same decisions.
    """
    guardrail_indices, remaining_count = experiment.guardrails.rules.keys(), MAX_DECISIONS_PER_STEP
    other_indices = [
        index for index in experiment.metrics.indices if index not in guardrail_indices
    ]
    settlements = {
        index: experiment.state.get_settlement(index)
        for index in (*guardrail_indices, REWARD_INDEX, *other_indices)
    }
    previous_positions = [(part.cursor, part.due_at) for part in settlements.values()]
    work.get_protocol(experiment).expire_outcomes()
    for index, settlement in settlements.items():
        cursor, due_at = settlement.cursor, settlement.due_at
        if due_at is not None and due_at <= work.uptime.heartbeat_at and remaining_count > 0:
            settle_decisions(work, experiment, index)
            remaining_count -= settlement.cursor - cursor
    rollout_due_at = experiment.state.rollout.due_at
    if rollout_due_at is not None and rollout_due_at <= work.uptime.heartbeat_at:
        work.get_protocol(experiment).apply_due_durations()
        return True
    return previous_positions != [(part.cursor, part.due_at) for part in settlements.values()]


def settle_decisions(
    work: UnitOfWork, experiment: Experiment, metric_index: int = REWARD_INDEX
) -> None:
    """Advance the cursor of the metric at `metric_index` by one step, and schedule the next."""
    work.flush_log()
    work.modified.add(experiment)
    _CursorAdvancer(work, experiment, experiment.load_metric(metric_index)).run_step()


class _CursorAdvancer:
    def __init__(self, work: UnitOfWork, experiment: Experiment, metric: Metric) -> None:
        design = metric.design
        self._work, self._experiment, self._metric, self._design = work, experiment, metric, design
        self._state, self._settlement = experiment.state, metric.settlement
        self._statistics = metric.statistics
        self._hooks = create_evidence_hooks(work, experiment, metric)
        self._closed_through = work.get_protocol(experiment).get_closed_through(metric)
        self._replaceable_value = (
            design.reward.default if metric.reporting.replaces_defaults else None
        )
        self._next_check_count = design.get_next_check_count(metric.statistics.state.settled_count)
        pair_count = design.paired_arms.count * design.arm_count
        self._remaining_checks = max(4, MAX_PAIRS_PER_STEP // pair_count)

    def run_step(self) -> None:
        metric, settlement, uptime = self._metric, self._settlement, self._work.uptime
        self._end_provisional_period()
        self._settle_skipped_decisions()
        blocker = self._advance_cursor()
        self._update_evidence()
        oldest_pending = settlement.skipped[0] if settlement.skipped else blocker
        awaited_times = [oldest_pending.decided_at] if oldest_pending else []
        if metric.reporting.provisional_through is not None:
            awaited_times.append(metric.reporting.provisional_through)
        if blocker is None and settlement.cursor < self._state.seq:
            settlement.due_at = uptime.heartbeat_at
        elif awaited_times:
            settlement.due_at = metric.deadlines.get_deadline(uptime, min(awaited_times))
        else:
            settlement.due_at = None
            self._work.get_protocol(self._experiment).after_all_settled()

    def _end_provisional_period(self) -> None:
        reporting = self._metric.reporting
        provisional_through = reporting.provisional_through
        if provisional_through is not None and provisional_through <= self._closed_through:
            reporting.provisional_through = None
            self._hooks.after_provisional_period()

    def _settle_skipped_decisions(self) -> None:
        settlement = self._settlement
        finalized_seqs = self._work.finalized_seqs.get((self._experiment, self._metric.index), ())
        candidate_seqs = [
            skipped.seq
            for skipped in settlement.skipped
            if skipped.seq in finalized_seqs or skipped.decided_at <= self._closed_through
        ]
        for decision in self._metric.log.find_by_seq(candidate_seqs):
            if self._can_settle(decision):
                settlement.skipped = [
                    skipped for skipped in settlement.skipped if skipped.seq != decision.seq
                ]
                self._settle_decision(decision)

    def _advance_cursor(self) -> Decision | None:
        """Advance as far as one step allows. Returns the decision that blocks it, if any."""
        settlement, last_seq, log = self._settlement, self._state.seq, self._metric.log
        end_seq = min(last_seq, settlement.cursor + MAX_DECISIONS_PER_STEP)
        scan_size = INITIAL_SCAN_SIZE
        while settlement.cursor < end_seq:
            rows = log.scan_decisions(settlement.cursor, scan_size)
            if self._can_settle(rows[0]):
                log.prefetch_plans({row.plan_id for row in rows if self._can_settle(row)})
            # Whether to skip a decision depends on its successors, so they must be in `rows` too.
            usable_count = len(rows) if rows[-1].seq == last_seq else len(rows) - LOOKAHEAD
            for index, decision in enumerate(rows[:usable_count]):
                if self._can_settle(decision):
                    settlement.cursor = decision.seq
                    self._settle_decision(decision)
                    if self._remaining_checks <= 0:
                        return None
                elif self._can_skip(rows[index + 1 : index + 1 + LOOKAHEAD]):
                    settlement.cursor = decision.seq
                    settlement.skipped.append(
                        SkippedDecision(
                            decision.seq, decision.arm, decision.plan_id, decision.decided_at
                        )
                    )
                else:
                    return decision
            scan_size = min(4 * scan_size, end_seq - settlement.cursor + LOOKAHEAD)
        return None

    def _can_settle(self, decision: Decision) -> bool:
        return decision.decided_at <= self._closed_through or self._is_final(decision)

    def _is_final(self, decision: Decision) -> bool:
        """Whether no further reward can change the outcome of `decision`."""
        is_reported = decision.value is not None and decision.value != self._replaceable_value
        return decision.is_void or (
            (is_reported or decision.is_corrected) and not self._design.sums_rewards
        )

    def _can_skip(self, successors: Sequence[Decision]) -> bool:
        return (
            self._design.allows_skipped_decisions
            and len(self._settlement.skipped) < MAX_SKIPPED_DECISIONS
            and sum(map(self._is_final, successors)) >= MIN_REWARDED_SUCCESSORS
        )

    def _settle_decision(self, decision: Decision) -> None:
        if decision.is_void:
            return
        statistics = self._statistics
        statistics.mark_settled(decision)
        if not self._metric.is_reward:
            return
        if decision.value is None:
            observed_count = count_observed_expiries(self._design.reward.default, 1)
            self._state.allocation.observed_outcome_count += observed_count
        settled_count = statistics.state.settled_count + len(statistics.queued_settled)
        if (
            settled_count >= self._next_check_count
            and self._hooks.checks_during_step
            and self._is_cheap_to_add(decision)
        ):
            self._update_evidence()

    def _is_cheap_to_add(self, decision: Decision) -> bool:
        """A block with missing outcomes is summed again whenever a part is added to it."""
        has_blocks = self._design.matches_exposures and any(self._statistics.state.counts.expired)
        return not has_blocks or decision.seq % BLOCK_SIZE == 0

    def _update_evidence(self) -> None:
        """Add the newly settled decisions to the evidence, and act on it."""
        if self._statistics.queued_settled:
            self._statistics.flush_settled()
            self._remaining_checks -= self._hooks.checks_during_step
            self._hooks.after_settlement()
            settled_count = self._statistics.state.settled_count
            self._next_check_count = self._design.get_next_check_count(settled_count)
