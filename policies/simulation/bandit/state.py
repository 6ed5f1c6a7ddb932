"""The mutable state of a group of runs, which the components of the bandit runner share."""

import numpy as np

from policies.core.arrays import Array
from policies.core.evidence import Evidence
from policies.core.statistics import ArmStatistics, SampleMoments
from policies.experiment.design import Design
from policies.experiment.fallback import NO_ARM
from policies.experiment.holds import requires_stationarity_test
from policies.simulation.bandit.durations import DurationHold
from policies.simulation.bandit.evidence_tracker import EvidenceTracker
from policies.simulation.bandit.period_accumulator import PeriodAccumulator, RewardBatch
from policies.simulation.rollout.timeline import Timeline
from policies.simulation.scenario import Scenario


class GroupState:
    """The counters, statistics and results of `run_count` runs. Arrays are indexed by run first.

    `eligible` holds the masks of the scenario's eligible sets, shaped (sets, arms).
    """

    def __init__(self, design: Design, scenario: Scenario, run_count: int, eligible: Array) -> None:
        shape = (run_count, design.arm_count)
        self.timeline = Timeline(scenario, design.stopping)
        self.duration_hold = DurationHold(design, self.timeline, run_count)
        self.time = 0
        """The time of the current check, which is recorded for the runs that it stops."""
        self.running = np.arange(run_count)
        """The indices of the runs that have not stopped."""
        self.active = np.ones(shape, dtype=bool)
        self.is_blocked = np.zeros(shape, dtype=bool)
        self.needs_control = np.full(run_count, design.has_guardrails)
        """Whether an active arm has an undecided guardrail."""
        self.request_count = np.zeros(run_count, dtype=np.int64)
        """The admitted requests so far; it is not advanced after the stop."""
        self.observed_count = np.zeros(run_count, dtype=np.int64)
        """The outcomes that count towards the expiry of a plan."""
        self.settled_count = np.zeros(run_count, dtype=np.int64)
        """The outcomes that settled before the stop."""
        self.cursor = 0
        """In every run, all decisions up to this one have settled."""
        self.settled_through = 0
        """The time of the decision at `cursor`."""
        self.reason = np.full(run_count, "", dtype=object)
        self.stopped_at = np.full(run_count, np.inf)
        self.winner = np.full(run_count, NO_ARM)
        self.final_arm = np.full(run_count, NO_ARM)
        """The arm that is served after the stop: the winner, or else the fallback arm."""
        self.regret = np.zeros(run_count)
        self.unenrolled_counts = np.zeros(shape)

        # The five array fields of `ArmStatistics`, stacked so that one lookup selects them all.
        self._statistics = np.zeros((5, *shape))
        self.decision_counts, self.expired_counts = self._statistics[0], self._statistics[4]
        self._reward_moments = self._statistics[1:4]

        self.evidence: EvidenceTracker | None = None
        self.holdback_evidence: EvidenceTracker | None = None
        if design.has_sequential_stopping:
            has_missing = bool(scenario.unreported)
            self.evidence = EvidenceTracker(design, run_count, has_missing=has_missing)
            if design.stopping and design.stopping.holdback:
                self.holdback_evidence = EvidenceTracker(design, run_count, has_missing=has_missing)
        self.periods: PeriodAccumulator | None = None
        if design.period_schedule and _needs_periods(design, scenario):
            self.periods = PeriodAccumulator(
                design.period_schedule, design.reward.default, run_count, eligible
            )

    @property
    def is_shipped(self) -> Array:
        """The mask of the runs that serve their winner to every request."""
        return np.asarray((self.winner != NO_ARM) & (self.final_arm == self.winner))

    def get_statistics(self, runs: Array) -> ArmStatistics:
        """Return the statistics that allocation uses, for the run indices `runs`."""
        decisions, rewards, mean, squared_deviations, expired = self._statistics[:, runs]
        periods = self.periods.build_statistics(runs) if self.periods else None
        return ArmStatistics(decisions, rewards, mean, squared_deviations, expired, periods)

    def get_evidence(self, runs: Array) -> Evidence:
        """Return the evidence of the run indices `runs`. The design must have a stopping rule."""
        assert self.evidence is not None
        return self.evidence.get_evidence(runs)

    def stop_runs(self, runs: Array, final_arms: Array | int, reason: list[str] | str) -> None:
        """Stop the run indices `runs` for `reason`. They serve `final_arms` from now on."""
        self.final_arm[runs], self.reason[runs], self.stopped_at[runs] = (
            final_arms,
            reason,
            self.time,
        )
        self.running = self.running[self.final_arm[self.running] == NO_ARM]

    def add_decisions(self, runs: Array, set_index: int, counts: Array) -> None:
        """Add `counts` decisions of each of `runs` and each arm, for eligible set `set_index`."""
        self.decision_counts[runs] += counts
        if self.periods:
            self.periods.add_decisions(runs, set_index, counts)

    def add_rewards(self, batch: RewardBatch, delay: int) -> None:
        """Add the rewards of `batch`, which arrived `delay` decisions after their own."""
        runs = batch.runs
        if self.periods:
            self.periods.add_rewards(batch, delay)
        merged = SampleMoments(*self._reward_moments[:, runs]).merge_with(batch.moments)
        self._reward_moments[:, runs] = merged.count, merged.mean, merged.sum_squared_deviations
        self.observed_count[runs] += batch.moments.count.sum(axis=-1).astype(np.int64)


def _needs_periods(design: Design, scenario: Scenario) -> bool:
    """Return whether period sums, which are slow to maintain, can affect the runs."""
    return bool(
        design.policy.adjusts_baseline
        or design.policy.half_life
        or scenario.lag
        or scenario.report_schedule
        or scenario.segments
        or requires_stationarity_test(design)
    )
