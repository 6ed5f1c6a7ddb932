"""The outcomes and the evidence of the named metrics of a group of runs."""

from collections import deque
from typing import NamedTuple

import numpy as np

from policies.core.arrays import Array
from policies.core.evidence import Evidence
from policies.core.plan import Plan
from policies.core.statistics import ArmStatistics, SampleMoments
from policies.reporting.lifts import estimate_lifts
from policies.simulation.bandit.evidence_tracker import select_runs, store_runs
from policies.simulation.bandit.segments import SegmentTable
from policies.simulation.metric_scenarios import SimulatedMetric
from policies.simulation.outcomes import OutcomeGenerator


class _Totals(NamedTuple):
    """Sums over each run's outcomes, up to one decision."""

    evidence: Evidence
    moments: Array
    """(3, runs, arms): the fields of `SampleMoments`."""

    def copy(self) -> "_Totals":
        return _Totals(self.evidence.copy(), self.moments.copy())


class MetricSeries:
    """Draws the outcomes of `metric` with `outcome_generator`, for `run_count` runs.

    Every outcome has the same delay, so the settled sums are a copy of the totals from that many
    decisions earlier, and no individual outcome is stored.
    """

    def __init__(
        self, metric: SimulatedMetric, run_count: int, outcome_generator: OutcomeGenerator
    ) -> None:
        design, scenario = metric.design, metric.scenario
        self.design, self.outcome_generator, self._delay = design, outcome_generator, scenario.lag
        self._means = np.array([scenario.means], dtype=float)
        self._segment_table = SegmentTable.from_scenario(scenario, design.reward, design.arm_count)
        evidence = Evidence.create_empty(design.evidence_layout, (run_count,))
        self._drawn = _Totals(evidence, np.zeros((3, run_count, design.arm_count)))
        self._settled = self._drawn.copy() if self._delay else self._drawn
        self._pending: deque[tuple[float, _Totals]] = deque()
        self._has_new_decisions = False
        self._settled_counts = np.zeros(run_count)

    @property
    def has_pending_outcomes(self) -> bool:
        """Whether the outcomes of an earlier tick have yet to settle."""
        return bool(self._pending)

    def get_evidence(self, runs: Array) -> Evidence:
        """Return the evidence from the settled outcomes of the run indices `runs`."""
        return select_runs(self._settled.evidence, runs)

    def estimate_final_lifts(self) -> Array:
        """Return (runs, arms, 3): each lift and its interval, once every outcome has settled."""
        return estimate_lifts(self.design, self._drawn.evidence)

    def add_decisions(
        self, runs: Array, probabilities: Array, counts: Array, segment_index: int, time: Array
    ) -> None:
        """Draw the outcomes of `counts` decisions, which `runs` drew from `probabilities`.

        The true means are those of the segment at `segment_index`, at each run's `time`.
        """
        table = self._segment_table
        means = np.broadcast_to(self._means, counts.shape)
        means = table.compute_means(table.segments[segment_index], means, time)
        count, mean, squared_deviations = self._settled.moments[:, runs]
        statistics = ArmStatistics(count, count, mean, squared_deviations, 0 * count)
        plan = Plan(probabilities, self.design.compute_standardisation(statistics))
        self.add_outcomes(runs, plan, counts, means)

    def add_outcomes(self, runs: Array, plan: Plan, counts: Array, means: Array) -> None:
        """Draw `counts` outcomes of `plan` with the true `means`, and add them to `runs`."""
        outcomes, drawn = self.outcome_generator.draw_groups(counts, means), self._drawn
        evidence = select_runs(drawn.evidence, runs)
        self.design.add_outcomes(evidence, plan, outcomes)
        store_runs(drawn.evidence, runs, evidence)
        merged = SampleMoments(*drawn.moments[:, runs]).merge_with(outcomes.compute_moments())
        drawn.moments[:, runs] = merged.count, merged.mean, merged.sum_squared_deviations
        self._has_new_decisions = True

    def settle_outcomes(self, time: int, *, is_enrolment_closed: bool) -> Array:
        """Settle the outcomes that are due at the tick that ends at `time`.

        With `is_enrolment_closed`, all are. Returns the indices of the runs whose evidence changed.
        """
        if self._delay and self._has_new_decisions:
            self._pending.append((time + self._delay, self._drawn.copy()))
        self._has_new_decisions = False
        while self._pending and (is_enrolment_closed or self._pending[0][0] <= time):
            _, self._settled = self._pending.popleft()
        previous_counts = self._settled_counts
        self._settled_counts = self._settled.moments[0].sum(axis=-1)
        return np.flatnonzero(self._settled_counts > previous_counts)
