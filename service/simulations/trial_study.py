"""Calibrate a trial design, and compare it with equal randomisation by simulation."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from policies.simulation.characteristics import (
    Characteristics,
    calibrate_threshold,
    compute_characteristics,
)
from policies.simulation.scenario import Scenario
from service.schemas.definition import Definition

ProgressTracker = Callable[[str], AbstractContextManager[Callable[[float], None]]]
"""Takes a task's title, and yields a callback for the completed fraction of that task."""

MIN_CALIBRATION_RUNS = 40_000
DEFAULT_TREND_FACTOR = 1.5


@dataclass(frozen=True)
class TrialAssumptions:
    """The simulation parameters that all scenarios of a trial share.

    `runs` is the number of simulated trials per scenario. `sigma` is one outcome's standard
    deviation, or None to take it from the definition's reward.
    """

    lag: int
    """The number of participants enrolled between a participant's enrolment and outcome."""
    trend: float | None
    """The factor on every mean at the last participant; None for the default trend."""
    runs: int
    seed: int
    sigma: float | None
    control_mean: float = 0
    """The initial mean of the control, on which the default trend depends."""

    def resolve_sigma(self, definition: Definition) -> float | None:
        """Return an outcome's standard deviation, or None if the mean determines it.

        Raises `ValueError` if it is required, and neither `sigma` nor `definition` sets it.
        """
        reward = definition.reward
        if reward.type not in ("gaussian", "bounded"):
            return None
        sigma: float | None = self.sigma or getattr(reward, "sigma", None)
        if sigma is None:
            raise ValueError(
                f"--sigma is required when reward.type is {reward.type!r}: set the standard "
                "deviation of one outcome, as in --sigma 15"
            )
        return sigma

    def resolve_trend(self, definition: Definition) -> dict[str, float]:
        """Return the time trend as the `end` factor and the `shift` of a ramp drift.

        By default outcomes improve, according to the reward goal of `definition`. That biases the
        result towards the arm that adaptive allocation favours late in the trial.
        """
        if self.trend is not None:
            return {"end": self.trend, "shift": 0.0}
        reward, mean = definition.reward, self.control_mean
        if sigma := self.resolve_sigma(definition):
            return {"end": 1.0, "shift": reward.sign * sigma / 2}
        default_factor = DEFAULT_TREND_FACTOR**reward.sign
        factors = [default_factor]
        if reward.type == "bernoulli" and mean > 0:
            # Also scale the complementary rate, so that the choice of label 1 does not matter.
            factors.append(max(1 - (1 - mean) / default_factor, 0) / mean)
        if reward.type == "poisson" and mean > 0:
            factors.append((1 + 0.5 / mean**0.5) ** reward.sign)
        return {"end": min(factors, key=lambda factor: abs(factor - 1)), "shift": 0.0}

    def build_scenario(
        self, definition: Definition, means: list[float], *, has_trend: bool
    ) -> Scenario:
        """Build the scenario for the trial `definition`, with the arms' true `means`.

        `has_trend` adds the time trend. Raises `ValueError` if the scenario is invalid.
        """
        assert definition.trial is not None
        horizon = definition.trial.max_participants
        drift = None
        if has_trend:
            drift = {"type": "ramp", "time": horizon, **self.resolve_trend(definition)}
        scenario = Scenario.model_validate(
            {
                "means": means,
                "horizon": horizon,
                "delays": [self.lag] * len(means),
                "drift": drift,
                "sigma": self.resolve_sigma(definition) or self.sigma,
                "runs": self.runs,
                "seed": self.seed,
            }
        )
        scenario.validate_for_experiment(definition.reward, len(definition.arms))
        return scenario


@dataclass(frozen=True)
class ScenarioResult:
    """The operating characteristics of one design in one scenario.

    `means` are the arms' true means, before any time trend.
    """

    means: list[float]
    has_trend: bool
    design_name: str
    characteristics: Characteristics

    @property
    def is_null(self) -> bool:
        """Whether all arms have the same true mean."""
        return len(set(self.means)) == 1


def calibrate_definition(
    definition: Definition,
    null_mean: float,
    alpha: float,
    assumptions: TrialAssumptions,
    track_progress: ProgressTracker,
) -> Definition:
    """Return `definition` with a superiority threshold for type I error `alpha` at `null_mean`.

    The threshold is the stricter of those with and without the time trend of `assumptions`;
    `track_progress` tracks both simulations, which use a different seed from the report that
    validates the threshold. Raises `ValueError` if no threshold suffices.
    """
    if definition.stopping is not None:
        raise ValueError(
            "--calibrate does not apply to a trial with the betting rule, which needs no "
            "calibration: set stopping.delta"
        )
    without_superiority = _override_fields(definition, {"superiority": 1, "calibration": None})
    calibration_assumptions = replace(
        assumptions, runs=max(assumptions.runs, MIN_CALIBRATION_RUNS), seed=assumptions.seed + 1
    )
    thresholds = []
    for has_trend in (False, True):
        null_scenario = calibration_assumptions.build_scenario(
            definition, [null_mean] * len(definition.arms), has_trend=has_trend
        )
        with track_progress(f"Calibrating{' with the trend' if has_trend else ''}") as on_progress:
            design = without_superiority.build_design()
            thresholds.append(calibrate_threshold(design, null_scenario, alpha, on_progress))
    if max(thresholds) >= 1:
        raise ValueError(
            f"No threshold limits the type I error to {alpha:g} under this time trend. Increase "
            'burn_in, use the policy "uniform", or set a weaker --trend that you can justify.'
        )
    with_threshold = _override_fields(without_superiority, {"superiority": max(thresholds)})
    trend = assumptions.resolve_trend(definition)
    calibration = {
        "alpha": alpha,
        "null_mean": float(null_mean),
        "trend_factor": float(trend["end"]),
        "trend_shift": float(trend["shift"]),
        "lag": assumptions.lag,
        "runs": calibration_assumptions.runs,
    }
    digest = with_threshold.compute_calibration_digest(calibration)
    return _override_fields(with_threshold, {"calibration": calibration | {"digest": digest}})


def build_equal_randomisation(
    definition: Definition, assumptions: TrialAssumptions, track_progress: ProgressTracker
) -> Definition:
    """Return a design with the looks and rules of `definition`, but permuted blocks throughout.

    If `definition` is calibrated, the result is calibrated to the same type I error under
    `assumptions`, and `track_progress` tracks those simulations.
    """
    assert definition.trial is not None
    trial_fields = {"burn_in": None, "block_sizes": None, "calibration": None}
    uniform_definition = _override_fields(definition, trial_fields, policy="uniform")
    if calibration := definition.trial.calibration:
        return calibrate_definition(
            uniform_definition,
            calibration.null_mean,
            calibration.alpha,
            assumptions,
            track_progress,
        )
    return uniform_definition


def compare_designs(
    definitions: dict[str, Definition],
    scenario_means: list[list[float]],
    assumptions: TrialAssumptions,
    track_progress: ProgressTracker,
) -> list[ScenarioResult]:
    """Simulate each of the named `definitions` at each of `scenario_means`, under `assumptions`.

    `track_progress` is called once per simulation. Results are ordered by means, then without and
    with the trend, then by definition.
    """
    results = []
    for means in scenario_means:
        for has_trend in (False, True):
            for name, definition in definitions.items():
                scenario = assumptions.build_scenario(definition, means, has_trend=has_trend)
                title = f"{name}, {means}{' with the trend' if has_trend else ''}"
                with track_progress(title) as on_progress:
                    design = definition.build_design()
                    characteristics = compute_characteristics(design, scenario, on_progress)
                results.append(ScenarioResult(means, has_trend, name, characteristics))
    return results


def _override_fields(
    definition: Definition, trial_fields: dict[str, Any], **top_level_fields: Any
) -> Definition:
    config = definition.dump_config() | top_level_fields
    return Definition.model_validate(config | {"trial": config["trial"] | trial_fields})
