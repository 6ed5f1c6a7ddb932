"""The current plans of a group of runs: one for each run and eligible set."""

import numpy as np

from policies.core.arrays import Array
from policies.core.plan import Plan
from policies.core.plan_expiry import compute_plan_expiry, is_plan_expired
from policies.experiment.design import Design
from policies.simulation.bandit.segments import SegmentTable
from policies.simulation.bandit.state import GroupState


class PlanCache:
    """Computes and stores a plan for each run of `state` and eligible set of `segment_table`.

    All plans of a run expire when the first of them does.
    """

    def __init__(self, design: Design, state: GroupState, segment_table: SegmentTable) -> None:
        self._design, self._state, self._eligible = design, state, segment_table.eligible
        # This plan only provides the array shapes: it has expired before the first decision.
        template = design.compute_plan(state.get_statistics(state.running), state.active)
        self._plans = {
            set_index: Plan(template.probabilities.copy(), template.evidence_terms.copy())
            for set_index in segment_table.set_indices
        }
        self._expiry_request_count, self._expiry_observed_count = np.zeros(
            (2, len(state.running)), dtype=np.int64
        )

    def get_plan(self, runs: Array, set_index: int) -> Plan:
        """Return a copy of the current plans of `runs` for eligible set `set_index`."""
        stored = self._plans[set_index]
        return Plan(stored.probabilities[runs], stored.evidence_terms[runs])

    def invalidate_plans(self, runs: Array) -> None:
        """Make the plans of the run indices `runs` expire."""
        self._expiry_request_count[runs] = 0

    def refresh_plans(self, runs: Array, tick_end: int) -> Array:
        """Replace the expired plans of `runs`, and return how many requests each may serve next.

        That number ends at `tick_end`, or when the plan is expected to expire.
        """
        request_count = self._state.request_count[runs]
        observed_count = self._state.observed_count[runs]
        is_expired = is_plan_expired(
            request_count,
            observed_count,
            self._expiry_request_count[runs],
            self._expiry_observed_count[runs],
        )
        if is_expired.any():
            self._replace_plans(runs[is_expired])
        request_limit = np.minimum(self._expiry_request_count[runs], tick_end) - request_count
        # Outcomes may be delayed or unreported, so their limit is converted at the rate so far.
        requests_per_outcome = (request_count + 1) / (observed_count + 1)
        outcome_limit = (self._expiry_observed_count[runs] - observed_count) * requests_per_outcome
        return np.asarray(np.minimum(request_limit, outcome_limit).astype(np.int64))

    def _replace_plans(self, runs: Array) -> None:
        state, expiries = self._state, []
        statistics = state.get_statistics(runs)
        request_count, observed_count = state.request_count[runs], state.observed_count[runs]
        needs_control = self._design.has_guardrails and state.needs_control[runs]
        is_even = state.timeline.requires_even_split(state.time)
        for set_index, stored in self._plans.items():
            eligible = self._eligible[set_index]
            active = state.active[runs] & eligible
            # A run with no active eligible arm does not use its plan, but the policy needs an arm.
            active |= eligible & ~active.any(axis=-1, keepdims=True)
            plan = self._design.compute_plan(statistics, active, needs_control, is_even=is_even)
            stored.probabilities[runs] = plan.probabilities
            stored.evidence_terms[runs] = plan.evidence_terms
            expiries.append(compute_plan_expiry(plan, request_count, observed_count))
        first_expiry = np.array(expiries).min(axis=0)
        self._expiry_request_count[runs], self._expiry_observed_count[runs] = first_expiry
