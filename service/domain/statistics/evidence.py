"""Keep each scope of the evidence equal to the sum over the decisions that it includes."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np

from policies.core.evidence import Evidence
from policies.experiment.metric_design import MetricDesign
from policies.inference.missing_outcomes import (
    BLOCK_SIZE,
    get_block_index,
    get_block_layout,
    match_exposures,
)
from service.domain.decision import Decision
from service.domain.log import EvidenceScope, ExperimentLog
from service.domain.settlement_state import SettlementState
from service.domain.statistics.state import StatisticsState


class ScopedEvidence:
    """The evidence of each scope, loaded from `log` on first use. Part of `MetricStatistics`."""

    def __init__(
        self,
        design: MetricDesign,
        state: StatisticsState,
        settlement: SettlementState,
        log: ExperimentLog,
    ) -> None:
        self.is_modified = False
        """Whether the evidence must be saved. The caller that saves it resets this."""
        self._design, self._state, self._settlement, self._log = design, state, settlement, log
        self._loaded: dict[EvidenceScope, Evidence] = {}

    def get_scope(self, scope: EvidenceScope = EvidenceScope.VERDICT) -> Evidence:
        """Return the evidence of `scope`."""
        if scope not in self._loaded:
            data, design = self._log.load_sums(scope), self._design
            self._loaded[scope] = design.load_evidence(data) if data else design.create_evidence()
        return self._loaded[scope]

    def load_all_scopes(self) -> dict[EvidenceScope, Evidence]:
        """Return the evidence of every scope that is kept."""
        return {scope: self.get_scope(scope) for scope in self._state.scopes}

    def set_scope(self, scope: EvidenceScope, evidence: Evidence) -> None:
        """Replace the evidence of `scope`."""
        self._loaded[scope], self.is_modified = evidence, True

    def copy_loaded_scopes(self, other: "ScopedEvidence") -> None:
        """Take the scopes that `other` has loaded, converted to this design's layout."""
        for scope, evidence in other._loaded.items():
            self.set_scope(scope, self._design.convert_evidence(evidence, other._design))

    def open_scope(self, scope: EvidenceScope) -> None:
        """Start `scope` from the evidence of all settled decisions, unless it is already kept."""
        if scope not in self._state.extra_scopes:
            self.set_scope(scope, self.get_scope(self._state.latest_scope).copy())
            self._state.extra_scopes.append(scope)

    def start_holdback_scope(self, after_seq: int) -> None:
        """Start the holdback's scope with no data, for the decisions that follow `after_seq`."""
        self._settlement.holdback_after_seq, self._settlement.holdback_through_seq = after_seq, None
        self.set_scope(EvidenceScope.HOLDBACK, self._design.create_evidence())
        if EvidenceScope.HOLDBACK not in self._state.extra_scopes:
            self._state.extra_scopes.append(EvidenceScope.HOLDBACK)

    def unfreeze_verdict_scope(self) -> None:
        """Extend the verdict's scope to the decisions that settled after the stop."""
        evidence = self.get_scope(EvidenceScope.SETTLED)
        self.set_scope(EvidenceScope.VERDICT, evidence)
        self._state.extra_scopes.remove(EvidenceScope.SETTLED)
        if EvidenceScope.HOLDBACK in self._state.extra_scopes:
            self._state.extra_scopes.remove(EvidenceScope.HOLDBACK)
        self._state.settled_count = round(evidence.parts["counts"].sum())
        self._settlement.unfreeze_evidence()

    def replace_decisions(self, before: Sequence[Decision], after: Sequence[Decision]) -> bool:
        """Remove `before` from every scope, and add `after`. False if that lost precision.

        `after` holds either new versions of `before` or, if that is empty, newly settled decisions.
        """
        is_precise = self.is_modified = True
        for scope, evidence in self.load_all_scopes().items():
            removed, added = (self._select_included(scope, rows) for rows in (before, after))
            if scope is EvidenceScope.VERDICT:
                self._state.settled_count += len(added) - len(removed)
            peers = []
            if self._needs_block_sums(evidence, added):
                peers = self._load_block_peers(scope, removed or added, {row.seq for row in after})
            if removed or peers:
                old, new = (self._sum_decisions(scope, peers + rows) for rows in (removed, added))
                is_precise &= evidence.replace_contribution(old, new)
            else:
                self._add_decisions(scope, evidence, added)
        return is_precise

    def _select_included(self, scope: EvidenceScope, rows: Iterable[Decision]) -> list[Decision]:
        settlement = self._settlement
        if scope is EvidenceScope.VERDICT:
            return [row for row in rows if not row.is_void and settlement.is_in_evidence(row.seq)]
        if scope is EvidenceScope.HOLDBACK:
            rows = (row for row in rows if settlement.is_in_holdback(row.seq))
        return [row for row in rows if not row.is_void and not settlement.is_unsettled(row.seq)]

    def _needs_block_sums(self, evidence: Evidence, rows: Sequence[Decision]) -> bool:
        return self._design.matches_exposures and (
            bool(evidence.missing_counts.any()) or any(row.value is None for row in rows)
        )

    def _load_block_peers(
        self, scope: EvidenceScope, rows: Sequence[Decision], loaded_seqs: set[int]
    ) -> list[Decision]:
        """The decisions that `scope` includes from the blocks of `rows`, except `loaded_seqs`."""
        peers = []
        for block_index in sorted({get_block_index(row.seq) for row in rows}):
            start = block_index * BLOCK_SIZE
            end = min(start + BLOCK_SIZE, self._settlement.cursor)
            if not loaded_seqs.issuperset(range(start + 1, end + 1)):
                block = self._log.scan_decisions(start, end - start)
                peers += [row for row in block if row.seq not in loaded_seqs]
        return self._select_included(scope, peers)

    def _sum_decisions(self, scope: EvidenceScope, rows: Sequence[Decision]) -> Evidence:
        evidence = self._design.create_evidence()
        self._add_decisions(scope, evidence, rows)
        return evidence

    def _add_decisions(
        self, scope: EvidenceScope, evidence: Evidence, rows: Sequence[Decision]
    ) -> None:
        """If an outcome is missing, `rows` must be all that `scope` includes of their blocks."""
        self._log.prefetch_plans(row.plan_id for row in rows)
        if not (self._design.matches_exposures and any(row.value is None for row in rows)):
            self._add_outcomes(scope, evidence, rows)
            return
        layout = get_block_layout(self._design.evidence_layout)
        sorted_rows = sorted(rows, key=attrgetter("seq"))
        for _, block_rows in groupby(sorted_rows, lambda row: get_block_index(row.seq)):
            block = Evidence.create_empty(layout)
            self._add_outcomes(scope, block, list(block_rows))
            evidence.merge(match_exposures(block))

    def _add_outcomes(
        self, scope: EvidenceScope, evidence: Evidence, rows: Sequence[Decision]
    ) -> None:
        design, includes_uncounted = self._design, scope is EvidenceScope.WITH_UNCOUNTED
        family = design.reward

        def get_outcome(row: Decision) -> float | None:
            if includes_uncounted and row.uncounted:
                amounts = [amount for _, amount in row.uncounted]
                total = row.unclipped_sum + sum(amounts) if design.sums_rewards else amounts[-1]
                return family.find_nearest_reward(total)
            return family.default if row.value is None else row.value

        if rows:
            index_by_id: dict[int | None, int] = {}
            plan_indices = [index_by_id.setdefault(row.plan_id, len(index_by_id)) for row in rows]
            plans = [self._log.get_plan(plan_id) for plan_id in index_by_id]
            # None becomes NaN, which marks a missing outcome.
            outcomes = np.array([get_outcome(row) for row in rows], dtype=float)
            arms = np.array([row.arm for row in rows])
            design.add_outcomes_from_plans(evidence, plans, np.array(plan_indices), arms, outcomes)
