"""The evidence of a group of runs."""

from dataclasses import replace

import numpy as np

from policies.core.arrays import Array
from policies.core.evidence import Evidence, OutcomeGroups
from policies.core.plan import Plan
from policies.experiment.design import Design
from policies.inference.missing_outcomes import BLOCK_SIZE, get_block_layout, match_exposures


class EvidenceTracker:
    """Sums the settled outcomes of each of `run_count` runs.

    With `has_missing`, exposures are matched by block if `design` matches them.
    """

    def __init__(self, design: Design, run_count: int, *, has_missing: bool) -> None:
        self._design, self._run_count = design, run_count
        self._total = Evidence.create_empty(design.evidence_layout, (run_count,))
        self._open_block: Evidence | None = None
        self._block_start = 0
        if has_missing and design.matches_exposures:
            self._start_block(0)

    def get_evidence(self, runs: Array) -> Evidence:
        """Return the evidence of the run indices `runs`, including the open block."""
        evidence = select_runs(self._total, runs)
        if self._open_block is not None:
            evidence = evidence.copy()
            evidence.merge(match_exposures(select_runs(self._open_block, runs)))
        return evidence

    def advance_cursor(self, cursor: int) -> None:
        """Close the open block if it is full. Every decision up to `cursor` must be added."""
        if self._open_block is not None and cursor - self._block_start >= BLOCK_SIZE:
            self._total.merge(match_exposures(self._open_block))
            self._start_block(cursor)

    def add_settled(
        self, runs: Array, plan: Plan, outcomes: OutcomeGroups, unreported_counts: Array
    ) -> None:
        """Add the reported `outcomes` of `plan` to the evidence of the run indices `runs`.

        `unreported_counts` are added as defaults, or as missing if there is no default.
        """
        target, default = self._open_block or self._total, self._design.reward.default
        evidence = select_runs(target, runs)
        if default is None:
            evidence.missing_counts[...] += unreported_counts
        elif unreported_counts.any():
            defaults = build_constant_outcomes(unreported_counts, default)
            outcomes = _concatenate_outcomes(outcomes, defaults)
        self._design.add_outcomes(evidence, plan, outcomes)
        store_runs(target, runs, evidence)

    def replace_defaults(self, runs: Array, plan: Plan, counts: Array, value: float) -> None:
        """Change `counts` outcomes of each of `runs` and each arm from the default to `value`.

        `plan` is the one from which their decisions were drawn.
        """
        removed = self._sum_constant_outcomes(plan, counts, self._design.reward.default or 0)
        added = self._sum_constant_outcomes(plan, counts, value)
        evidence = select_runs(self._total, runs)
        evidence.replace_contribution(removed, added)
        store_runs(self._total, runs, evidence)

    def _sum_constant_outcomes(self, plan: Plan, counts: Array, value: float) -> Evidence:
        evidence = Evidence.create_empty(self._design.evidence_layout, (len(counts),))
        self._design.add_outcomes(evidence, plan, build_constant_outcomes(counts, value))
        return evidence

    def _start_block(self, cursor: int) -> None:
        layout = get_block_layout(self._design.evidence_layout)
        self._open_block = Evidence.create_empty(layout, (self._run_count,))
        self._block_start = cursor


def build_constant_outcomes(counts: Array, value: float) -> OutcomeGroups:
    """Return `counts` outcomes equal to `value` for each run and arm."""
    values = np.full(counts.size, value)
    return OutcomeGroups(counts.shape, np.arange(counts.size), values, counts.ravel())


def _concatenate_outcomes(first: OutcomeGroups, second: OutcomeGroups) -> OutcomeGroups:
    return replace(
        first,
        cell_index=np.concatenate((first.cell_index, second.cell_index)),
        value=np.concatenate((first.value, second.value)),
        count=np.concatenate((first.count, second.count)),
    )


def select_runs(evidence: Evidence, runs: Array) -> Evidence:
    """Return the rows of `evidence` at the run indices `runs`."""
    return Evidence({name: part[runs] for name, part in evidence.parts.items()})


def store_runs(target: Evidence, runs: Array, source: Evidence) -> None:
    """Replace the rows of `target` at the run indices `runs` with those of `source`."""
    for name, part in source.parts.items():
        target.parts[name][runs] = part
