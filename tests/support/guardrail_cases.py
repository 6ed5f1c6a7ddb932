"""Simulations at the boundary of each guardrail guarantee. Benchmarks use these too."""

from dataclasses import dataclass

import numpy as np

from policies.reporting.lifts import estimate_relative_lifts
from policies.simulation.bandit.metric_series import MetricSeries
from policies.simulation.bandit.runner import BanditRunner
from policies.simulation.metric_scenarios import list_simulated_metrics
from policies.simulation.scenario import Scenario
from tests.support.policy_helpers import build_design, run_simulation

METRICS = {
    "bernoulli": ({"goal": "minimize", "default": 0}, 0.05),
    "exponential": ({"type": "exponential", "goal": "minimize"}, 200.0),
}
"""An error rate and a latency: the configuration, and the control's mean."""
RELATIVE_MARGIN = 0.2
ADDITIVE_DRIFT = "additive"


@dataclass(frozen=True)
class GuardrailCase:
    """An experiment with one metric, whose `margin_field` is 20% of the control's initial mean.

    `drift` is a type, None, or `ADDITIVE_DRIFT`, which adds to the metric's means until the
    control's has doubled.
    """

    policy: str
    arm_count: int
    family: str
    margin_field: str
    drift: str | None
    horizon: int = 10_000
    runs: int = 1_000

    def measure_false_block_rate(self, harm):
        """Return how often an arm is blocked if all are worse than the control by `harm` margins.

        There is no stopping rule, so every arm is tested up to the horizon.
        """
        guardrails = self._simulate(None, 0.11, harm).guardrails
        assert all(guardrails.is_harmless)
        return guardrails.false_block_rate

    def measure_harmful_winner_rate(self):
        """Return how often an arm wins if all beat the control, at 1.001 margins of harm."""
        guardrails = self._simulate({}, 0.15, 1.001).guardrails
        assert all(guardrails.is_harmful[1:])
        return guardrails.harmful_winner_rate

    def measure_miss_rates(self):
        """Return how often an arm's relative interval ever misses, and how often it has one."""
        metric_config, mean = METRICS[self.family]
        design = build_design(
            self.arm_count, policy=self.policy, stopping=None, metrics={"m": metric_config}
        )
        metric = {"means": self._list_means(mean, 1.2 * mean)}
        fields = self._build_drift_fields(metric, is_additive=self.drift == ADDITIVE_DRIFT)
        scenario = Scenario(means=self._list_means(0.1, 0.11), horizon=self.horizon, **fields)
        means = np.tile(scenario.means, (self.runs, 1))
        runner = BanditRunner(design, scenario, means, np.random.default_rng(0))
        (simulated_metric,) = list_simulated_metrics(design, scenario)
        generator = runner.metrics.series[0].outcome_generator
        runner.metrics.series[0] = series = CoverageSeries(simulated_metric, self.runs, generator)
        runner.run_to_horizon()
        return series.has_missed[:, 1:].mean(), series.has_interval[:, 1:].mean()

    def _simulate(self, stopping, treatment_reward, harm):
        metric_config, mean = METRICS[self.family]
        is_absolute = self.margin_field == "margin"
        guardrail = {self.margin_field: RELATIVE_MARGIN * (mean if is_absolute else 1)}
        metrics = {"m": metric_config | {"guardrail": guardrail}}
        options = {"policy": self.policy, "stopping": stopping, "metrics": metrics}
        metric = {"means": self._list_means(mean, mean * (1 + harm * RELATIVE_MARGIN))}
        # Only an additive drift keeps an arm at an absolute margin. The reward keeps `drift`.
        fields = self._build_drift_fields(metric, is_additive=is_absolute and bool(self.drift))
        means = self._list_means(0.1, treatment_reward)
        return run_simulation(options, means, self.horizon, self.runs, **fields)

    def _list_means(self, control_mean, treatment_mean):
        return [control_mean] + [treatment_mean] * (self.arm_count - 1)

    def _build_drift_fields(self, metric, *, is_additive):
        if is_additive:
            ramp = {"type": "ramp", "end": 1, "shift": metric["means"][0], "time": self.horizon}
            metric = metric | {"drift": ramp}
        drift = None if self.drift in (None, ADDITIVE_DRIFT) else {"type": self.drift}
        return {"drift": drift, "metrics": {"m": metric}}


class CoverageSeries(MetricSeries):
    """Compares the relative intervals with the true weighted relative lift, at every tick.

    That lift is sum(w (mean_a - mean_c)) / sum(w mean_c), over the decisions that drew arm a or the
    control, with the w of `policies.inference.pairs`. The control must be arm 0.
    """

    def __init__(self, metric, run_count, outcome_generator):
        super().__init__(metric, run_count, outcome_generator)
        shape = (run_count, self.design.arm_count)
        self._difference_sums, self._control_sums = np.zeros((2, *shape))
        self.has_missed, self.has_interval = np.zeros((2, *shape), dtype=bool)

    def add_outcomes(self, runs, plan, counts, means):
        super().add_outcomes(runs, plan, counts, means)
        p, p_control = plan.probabilities, plan.probabilities[:, :1]
        weights = np.minimum(p, p_control) / (p + p_control + 1e-300) * plan.evidence_terms[:, 1:]
        weights = weights * (counts + counts[:, :1])
        self._difference_sums[runs] += weights * (means - means[:, :1])
        self._control_sums[runs] += weights * means[:, :1]

    def settle_outcomes(self, time, *, is_enrolment_closed):
        runs = super().settle_outcomes(time, is_enrolment_closed=is_enrolment_closed)
        lifts = estimate_relative_lifts(self.design, self.get_evidence(runs))
        true_lifts = self._difference_sums[runs] / (self._control_sums[runs] + 1e-300)
        self.has_missed[runs] |= (true_lifts < lifts[..., 1]) | (true_lifts > lifts[..., 2])
        self.has_interval[runs] |= ~np.isnan(lifts[..., 1])
        return runs
