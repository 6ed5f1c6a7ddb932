"""Each simulated metric's own scenario, and which arms it makes harmless or harmful."""

from dataclasses import dataclass

import numpy as np

from policies.core.arrays import Array
from policies.experiment.design import Design
from policies.experiment.metric_design import MetricDesign
from policies.simulation.outcomes import OutcomeGenerator
from policies.simulation.scenario import Scenario
from policies.simulation.scenario_components import MetricScenario, OutcomeShape, Ramp

TIME_POINT_COUNT = 2_000
"""Drifting means are compared with a margin at this many times."""
MARGIN_TOLERANCE = 1e-9
"""The relative rounding error within which an arm counts as exactly at the margin."""


@dataclass(frozen=True)
class SimulatedMetric:
    """A named metric's `design`, and a `scenario` in which that metric is the reward."""

    name: str
    design: MetricDesign
    scenario: Scenario

    def classify_arms(self) -> tuple[Array, Array]:
        """Return the masks of the harmless and of the harmful arms under this metric's guardrail.

        A harmless arm is within the margin at all times, and a harmful one beyond it at all times.
        An arm that drifts across the margin is neither, so no error rate is guaranteed for it.
        """
        assert self.design.guardrail is not None
        family, scenario, config = self.design.reward, self.scenario, self.design.guardrail.config
        times = np.geomspace(1, scenario.horizon, TIME_POINT_COUNT)[:, None]
        means = scenario.compute_means_at(family, np.array([scenario.means], dtype=float), times)
        generator = OutcomeGenerator(
            scenario, family, np.random.default_rng(0), needs_individual_values=False
        )
        means = generator.compute_effective_means(means)
        control_means = means[:, self.design.control_index, None]
        margin = config.compute_margin(control_means)
        rounding_error = MARGIN_TOLERANCE * np.abs(control_means)
        exceeds_margin = family.sign * (control_means - means) > margin + rounding_error
        return ~exceeds_margin.any(axis=0), exceeds_margin.all(axis=0)


def list_simulated_metrics(design: Design, scenario: Scenario) -> list[SimulatedMetric]:
    """Return the metrics of `design` that `scenario` describes, in the order of `design`."""
    described = scenario.metrics or {}
    return [
        SimulatedMetric(metric.name, metric, _derive_scenario(scenario, described[metric.name]))
        for metric in design.metrics
        if metric.name is not None and metric.name in described
    ]


def validate_metric_scenarios(design: Design, scenario: Scenario) -> None:
    """Raise ValueError if `scenario.metrics` does not match the metrics of `design`."""
    described, names = scenario.metrics or {}, [str(metric.name) for metric in design.metrics]
    for name in described:
        if name not in names:
            advice = f"expected one of {', '.join(names)}" if names else "it has none"
            raise ValueError(f"metrics.{name[:100]} is not a metric of the experiment; {advice}")
    for metric_design in design.metrics:
        if metric_design.guardrail and metric_design.name not in described:
            raise ValueError(
                f"metrics.{metric_design.name}.means is required, because that metric has a "
                "guardrail; expected each arm's true mean"
            )
    for metric in list_simulated_metrics(design, scenario):
        try:
            metric.scenario.validate_for_experiment(metric.design.reward, design.arm_count)
        except ValueError as error:
            raise ValueError(f"metrics.{metric.name}: {error}") from None


def _derive_scenario(scenario: Scenario, metric: MetricScenario) -> Scenario:
    drift = scenario.drift
    if "drift" in metric.model_fields_set:
        drift = metric.drift
    elif isinstance(drift, Ramp):
        drift = drift.model_copy(update={"shift": 0.0})
    segments = [segment.model_copy(update={"means": None}) for segment in scenario.segments or ()]
    return Scenario.model_construct(
        means=metric.means,
        horizon=scenario.horizon,
        drift=drift,
        segments=segments or None,
        delays=[scenario.lag if metric.delay is None else metric.delay] * len(metric.means),
        **{name: getattr(metric, name) for name in OutcomeShape.model_fields},
    )
