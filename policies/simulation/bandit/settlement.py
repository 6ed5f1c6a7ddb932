"""Delivers simulated rewards after their delays, and settles decisions in order."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policies.core.arrays import Array
from policies.core.evidence import OutcomeGroups
from policies.core.plan import Plan
from policies.core.plan_expiry import count_observed_expiries
from policies.core.statistics import SampleMoments
from policies.experiment.design import Design
from policies.experiment.fallback import NO_ARM
from policies.simulation.bandit.evidence_tracker import EvidenceTracker, build_constant_outcomes
from policies.simulation.bandit.period_accumulator import RewardBatch
from policies.simulation.bandit.reporting_job import ReportingJob
from policies.simulation.bandit.state import GroupState
from policies.simulation.scenario import Scenario


@dataclass
class DecisionBlock:
    """Consecutive decisions of each of `runs`, drawn from one plan for one eligible set."""

    runs: Array
    set_index: int
    plan: Plan
    decided_at: int
    """The end of the block's tick."""
    decision_counts: Array
    outcomes: OutcomeGroups
    """The outcomes that are reported at some time."""
    is_holdback: bool = False


@dataclass
class _PendingBlock:
    block: DecisionBlock
    unreported_counts: Array
    """The outcomes that are never reported."""
    outstanding_counts: Array
    """The rewards that a reporting job has yet to report."""
    is_settled: bool = False


class _DelayQueue(NamedTuple):
    """The reward batches that have one `delay`, in order of their arrival times."""

    delay: int
    arm_mask: Array
    entries: deque[tuple[int, RewardBatch, _PendingBlock]]


class SettlementQueue:
    """Holds blocks until their rewards arrive and their windows close, and updates `state`."""

    def __init__(
        self, design: Design, scenario: Scenario, state: GroupState, rng: np.random.Generator
    ) -> None:
        self._default, self._lag = design.reward.default, scenario.lag
        self._state, self._rng = state, rng
        self._job = None
        if scenario.report_schedule:
            self._job = ReportingJob(scenario.report_schedule, scenario.lag, len(state.running))
        self.is_delayed = bool(scenario.lag or self._job)
        """Whether decisions settle later than the block in which they were made."""
        self._unsettled: deque[_PendingBlock] = deque()
        self._delivered_through = 0.0

        arm_delays = np.array(scenario.delays or [0] * design.arm_count)
        self._delay_probabilities: Array | None = None
        if conversion_delay := scenario.conversion_delay:
            delays, self._delay_probabilities = conversion_delay.discretize_delays(
                scenario.window or 0
            )
            all_arms = np.ones(design.arm_count, dtype=bool)
            self._queues = [_DelayQueue(delay, all_arms, deque()) for delay in delays]
        else:
            self._queues = [
                _DelayQueue(int(delay), arm_delays == delay, deque())
                for delay in np.unique(arm_delays)
            ]

    def add_block(self, block: DecisionBlock) -> None:
        """Schedule the rewards and the settlement of `block`; apply those that have no delay."""
        outcomes, periods = block.outcomes, self._state.periods
        moments = outcomes.compute_moments()
        is_non_default = outcomes.value != (self._default or 0)
        non_default_counts = outcomes.sum_by_cell(outcomes.count * is_non_default)
        period_index = periods.newest_period if periods else 0
        pending = _PendingBlock(block, block.decision_counts - moments.count, moments.count.copy())
        counts_by_delay = None
        if self._delay_probabilities is not None:
            reward_counts = moments.count.astype(np.int64)
            counts_by_delay = self._rng.multinomial(reward_counts, self._delay_probabilities)

        for queue_index, (delay, arm_mask, entries) in enumerate(self._queues):
            if counts_by_delay is None:
                counts, batch_non_default = moments.count * arm_mask, non_default_counts * arm_mask
            else:
                counts = batch_non_default = counts_by_delay[..., queue_index]
            squared_deviations = moments.sum_squared_deviations * arm_mask
            batch_moments = SampleMoments(counts, moments.mean, squared_deviations)
            batch = RewardBatch(
                block.runs, block.set_index, period_index, batch_moments, batch_non_default
            )
            occurred_at = block.decided_at + delay
            if self._job:
                entries.append((self._job.get_arrival_time(occurred_at), batch, pending))
            elif delay:
                entries.append((occurred_at, batch, pending))
            else:
                self._state.add_rewards(batch, 0)
        if self.is_delayed:
            self._unsettled.append(pending)
        else:
            self._settle_block(pending)

    def advance_time(self, time: float) -> None:
        """Deliver the rewards that arrive by `time`, and settle the blocks that close by then."""
        state, job, count_admitted = self._state, self._job, self._state.timeline.count_admitted
        self._delivered_through = time
        for delay, _, entries in self._queues:
            while entries and entries[0][0] <= time:
                arrives_at, batch, pending = entries.popleft()
                decided_at = pending.block.decided_at
                seq = count_admitted(decided_at)
                state.add_rewards(batch, count_admitted(arrives_at) - seq)
                if job:
                    reporting_lag = arrives_at - decided_at - delay
                    job.record_report(batch.runs, batch.moments.count, seq, reporting_lag)
                    self._apply_conversions(pending, batch.moments.count)
        if job:
            job.update_grace(state.settled_through)
        closed_through = time - self._lag - (job.grace if job else 0)
        while self._unsettled and self._unsettled[0].block.decided_at <= closed_through:
            self._settle_block(self._unsettled.popleft())
        for tracker in filter(None, (state.evidence, state.holdback_evidence)):
            tracker.advance_cursor(state.cursor)

    def exclude_held_runs(self, runs: Array) -> Array:
        """Return the `runs` whose verdict does not have to wait for a reporting job."""
        if self._job is None:
            return runs
        is_held = self._job.find_held_runs(runs, self._delivered_through, self._state.cursor)
        return runs[~is_held]

    def _apply_conversions(self, pending: _PendingBlock, counts: Array) -> None:
        """Mark conversions as reported. In a settled block, they replace defaults."""
        state, block = self._state, pending.block
        pending.outstanding_counts -= counts
        if pending.is_settled:
            state.expired_counts[block.runs] -= counts
            if tracker := self._get_tracker(block):
                tracker.replace_defaults(block.runs, block.plan, counts, 1)

    def _settle_block(self, pending: _PendingBlock) -> None:
        state, block = self._state, pending.block
        runs, outcomes, expired_counts = block.runs, block.outcomes, pending.unreported_counts
        if self._job:
            arrived_counts = outcomes.sum_by_cell(outcomes.count) - pending.outstanding_counts
            outcomes = build_constant_outcomes(arrived_counts, 1)
            expired_counts = expired_counts + pending.outstanding_counts
        pending.is_settled, state.settled_through = True, block.decided_at
        state.cursor = state.timeline.count_admitted(block.decided_at)
        is_running = state.final_arm[runs] == NO_ARM
        state.settled_count[runs] += block.decision_counts.sum(axis=-1) * is_running
        if expired_counts.any():
            state.expired_counts[runs] += expired_counts
            expired_count = expired_counts.sum(axis=-1).astype(np.int64)
            state.observed_count[runs] += count_observed_expiries(self._default, expired_count)
        if tracker := self._get_tracker(block):
            tracker.add_settled(runs, block.plan, outcomes, expired_counts)

    def _get_tracker(self, block: DecisionBlock) -> EvidenceTracker | None:
        return self._state.holdback_evidence if block.is_holdback else self._state.evidence
