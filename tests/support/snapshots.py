"""Simulated runs with snapshots of the inputs of a status report. Benchmarks use these too."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from policies.core.evidence import Evidence
from policies.core.statistics import ArmStatistics
from policies.experiment.design import Design
from policies.reporting.report import build_report
from policies.reporting.tie import find_tie
from policies.simulation.bandit.runner import BanditRunner
from policies.simulation.scenario import Scenario
from tests.support.policy_helpers import build_design


@dataclass(frozen=True)
class Snapshot:
    """One run's state after `settled_count` outcomes."""

    design: Design
    run_index: int
    settled_count: int
    statistics: ArmStatistics
    evidence: Evidence
    active: np.ndarray

    def build_report(self):
        return build_report(self.design, self.statistics, self.evidence, self.active)

    def has_tie(self):
        forecast = self.build_report().remaining_samples
        tie = find_tie(self.design, self.statistics, self.evidence, self.active, (), forecast)
        return tie is not None


class RecordedRuns:
    """Simulates `runs` runs of the experiment `options`, and records snapshots.

    `looks` has one of each running run from `first_look` outcomes on, whenever their number has
    grown by the factor `look_ratio`. `stops` has one of each run at its verdict. `samples` and
    `winner` are those of `RunResults`.
    """

    def __init__(self, options, runs, first_look=50, look_ratio=1.5, **scenario_fields):
        scenario = Scenario.model_validate({"horizon": 2_000_000} | scenario_fields)
        self._design = build_design(len(scenario.means), **options)
        self._next_look_count, self._look_ratio = first_look, look_ratio
        self.looks, self.stops = [], []
        means = np.tile(np.array(scenario.means, dtype=float), (runs, 1))
        runner = BanditRunner(self._design, scenario, means, np.random.default_rng(scenario.seed))
        results = runner.run_to_horizon(observer=self._record_check)
        self.samples, self.winner = results.samples, results.winner

    def is_covered(self, look, forecast):
        """Return whether `forecast` contains the number of outcomes that followed `look`.

        For a run with no verdict, that is the number up to the horizon.
        """
        return forecast.low <= self.samples[look.run_index] - look.settled_count <= forecast.high

    def find_first_ties(self):
        """Return the outcome count at the first look with a tie, by run index."""
        first_ties = {}
        for look in self.looks:
            if look.run_index not in first_ties and look.has_tie():
                first_ties[look.run_index] = look.settled_count
        return first_ties

    def _record_check(self, state, checked_runs):
        self.stops += self._take_snapshots(state, np.setdiff1d(checked_runs, state.running))
        if (settled_count := state.settled_count[checked_runs].max()) >= self._next_look_count:
            self._next_look_count = settled_count * self._look_ratio
            self.looks += self._take_snapshots(state, state.running)

    def _take_snapshots(self, state, runs):
        return [
            Snapshot(
                self._design,
                int(run),
                int(state.settled_count[run]),
                *deepcopy((state.get_statistics(run), state.get_evidence(run), state.active[run])),
            )
            for run in runs
        ]
