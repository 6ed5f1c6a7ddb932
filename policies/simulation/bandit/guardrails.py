"""Applies guardrails to a group of runs: blocks, reinstatements, and the hold on a winner."""

from copy import copy
from dataclasses import replace

import numpy as np

from policies.core.arrays import Array
from policies.core.evidence import Evidence
from policies.core.stopping_result import StoppingResult, StopReason
from policies.experiment.design import Design
from policies.experiment.fallback import NO_ARM
from policies.simulation.bandit.metric_series import MetricSeries
from policies.simulation.bandit.state import GroupState
from policies.simulation.bandit.stopping import record_stopping_result, select_fallback_arms
from policies.simulation.results import GuardrailResults


class GuardrailMonitor:
    """Tests the guardrails of `design` on their `series`, and updates `state`.

    `results` holds each guardrail's state, as the times at which each arm passed and breached it.
    """

    def __init__(self, design: Design, state: GroupState, series: list[MetricSeries]) -> None:
        self._design, self._state = design, state
        self._guardrails = [(one, one.design.guardrail) for one in series if one.design.guardrail]
        self._blocks = np.array([rule.blocks for _, rule in self._guardrails])
        self._holds_winner = np.array([rule.holds_winner for _, rule in self._guardrails])
        self._is_treatment = np.arange(design.arm_count) != design.control_index
        run_count, arm_count = state.active.shape
        shape = (run_count, len(self._guardrails), arm_count)
        self.results = GuardrailResults(
            breached_at=np.full(shape, np.inf),
            passed_at=np.full(shape, np.inf),
            blocked_at=np.full((run_count, arm_count), np.inf),
            verdict_due_at=np.full(run_count, np.inf),
            stopped_at=np.full(run_count, np.inf),
        )
        self._time = 0

    def apply_guardrails(self, time: int, updated_runs: dict[MetricSeries, Array]) -> Array:
        """Test each guardrail at `time`, in the `updated_runs` of its series, and block arms.

        Returns the runs whose plans are out of date.
        """
        self._time, state, results = time, self._state, self.results
        for index, (series, rule) in enumerate(self._guardrails):
            if len(runs := updated_runs[series]):
                evidence = rule.evaluate_evidence(series.get_evidence(runs))
                self._record_time(results.breached_at[:, index], runs, evidence.breach_ratio >= 1)
                self._record_time(results.passed_at[:, index], runs, evidence.pass_ratio >= 1)
        if len(breaching_runs := np.flatnonzero((results.breached_at == time).any(axis=(1, 2)))):
            self._block_arms(breaching_runs)
            self._reevaluate_stopping(np.intersect1d(breaching_runs, state.running))
        return np.concatenate((breaching_runs, self._update_control(state.running)))

    def apply_stopping_rule(self, runs: Array) -> Array:
        """Apply the stopping rule to `runs`, but keep a needed control and hold an unpassed winner.

        Returns the runs whose plans are out of date.
        """
        state, changed_runs = self._state, []
        for subset in self._split_by_blocking(runs):
            evidence, active = state.get_evidence(subset), state.active[subset]
            result = self._evaluate_stopping(subset, evidence, active)
            result = state.duration_hold.hold_result(subset, evidence, active, result)
            has_verdict = result.reason != StopReason.CONTINUE.value
            self._record_time(self.results.verdict_due_at, subset, has_verdict)
            is_held = self._find_unpassed_arms(subset)[np.arange(len(subset)), result.winner]
            keeps_control = state.needs_control[subset] & (is_held | ~has_verdict)
            result = replace(
                result,
                active=result.active | (keeps_control[:, None] & ~self._is_treatment),
                reason=np.where(is_held, StopReason.CONTINUE.value, result.reason),
            )
            changed_runs.append(record_stopping_result(self._design, state, subset, result))
        # Only an elimination changes this, and it has already made the plan out of date.
        self._update_control(runs)
        return np.concatenate(changed_runs)

    def _block_arms(self, runs: Array) -> None:
        design, state, results = self._design, self._state, self.results
        results.blocked_at[runs] = results.breached_at[runs][:, self._blocks].min(
            axis=1, initial=np.inf
        )
        state.is_blocked[runs] = np.isfinite(results.blocked_at[runs])
        state.active[runs] &= ~state.is_blocked[runs]
        state.active[runs, design.control_index] |= ~state.active[runs].any(axis=-1)
        # A winner that breaches after the stop is no longer served, but remains the first result.
        stopped_runs = runs[state.final_arm[runs] != NO_ARM]
        runs = stopped_runs[state.is_blocked[stopped_runs, state.final_arm[stopped_runs]]]
        state.final_arm[runs] = NO_ARM
        all_arms = np.ones(design.arm_count, dtype=bool)
        state.final_arm[runs] = select_fallback_arms(design, state, runs, all_arms)

    def _reevaluate_stopping(self, runs: Array) -> None:
        """Reinstate the arms that lost only to a blocked arm; stop if only the control remains."""
        design, state, results = self._design, self._state, self.results
        if not design.has_sequential_stopping:
            return
        has_new_block = (results.blocked_at[runs] == self._time).any(axis=-1)
        results.verdict_due_at[runs[has_new_block]] = np.inf
        for subset in self._split_by_blocking(runs):
            state.active[subset] |= self._evaluate_stopping(
                subset, state.get_evidence(subset), ~state.is_blocked[subset]
            ).active
        exhausted_runs = runs[state.is_blocked[runs][:, self._is_treatment].all(axis=-1)]
        results.stopped_at[exhausted_runs] = self._time
        state.stop_runs(exhausted_runs, design.control_index, "guardrail")

    def _split_by_blocking(self, runs: Array) -> list[Array]:
        """Return the `runs` without and those with a blocked arm, omitting an empty subset."""
        has_blocked_arm = self._state.is_blocked[runs].any(axis=-1)
        return [subset for subset in (runs[~has_blocked_arm], runs[has_blocked_arm]) if len(subset)]

    def _evaluate_stopping(self, runs: Array, evidence: Evidence, active: Array) -> StoppingResult:
        """Evaluate the rule for `runs`, of which either all or none have a blocked arm."""
        design, is_blocked = self._design, self._state.is_blocked[runs]
        if is_blocked.any():
            design = copy(design)
            design.stopping_rule = rule = copy(design.stopping_rule)
            assert rule is not None
            rule.apply_arm_amendments(is_blocked)
        return design.evaluate_stopping(evidence, active)

    def _find_unpassed_arms(self, runs: Array) -> Array:
        is_unpassed = np.isinf(self.results.passed_at[runs][:, self._holds_winner]).any(axis=1)
        return np.asarray(is_unpassed & self._is_treatment)

    def _update_control(self, runs: Array) -> Array:
        """Keep the control active in the `runs` in which an active arm has an undecided guardrail.

        Returns the runs for which that need changed.
        """
        state, results = self._state, self.results
        decided_at = np.minimum(results.passed_at[runs], results.breached_at[runs])
        is_undecided = np.isinf(decided_at).any(axis=1) & self._is_treatment
        needs_control = np.asarray((is_undecided & state.active[runs]).any(axis=-1))
        changed_runs = runs[needs_control != state.needs_control[runs]]
        state.needs_control[runs] = needs_control
        state.active[runs[needs_control], self._design.control_index] = True
        return np.asarray(changed_runs)

    def _record_time(self, times: Array, runs: Array, has_occurred: Array) -> None:
        """Set `times` of `runs` to the current time where `has_occurred`, unless already set."""
        times[runs] = np.minimum(times[runs], np.where(has_occurred, self._time, np.inf))
