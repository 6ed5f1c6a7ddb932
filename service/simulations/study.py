"""The request body of a simulation: an experiment definition and a scenario."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from pydantic import ConfigDict, field_validator, model_validator

from policies.simulation.characteristics import validate_trial_scenario
from policies.simulation.scenario import Scenario
from policies.simulation.simulate import Simulation, simulate_experiment, validate_scenario
from service.schemas.definition import Definition


class Study(Scenario):
    """Give `experiment`, `horizon`, and either `means` or `draw_means`."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "experiment": {"key": "a", "arms": ["old", "new"], "policy": "track_and_stop"},
                    "means": [0.10, 0.12],
                    "horizon": 100_000,
                    "runs": 200,
                }
            ]
        }
    )

    experiment: Definition

    @field_validator("experiment", mode="before")
    @classmethod
    def _set_default_key(cls, value: Any) -> Any:
        return {"key": "simulation"} | value if isinstance(value, dict) else value

    @model_validator(mode="before")
    @classmethod
    def _set_trial_horizon(cls, fields: Any) -> Any:
        with suppress(TypeError, KeyError):
            return fields | {"horizon": fields["experiment"]["trial"]["max_participants"]}
        return fields

    @model_validator(mode="after")
    def _validate_scenario(self) -> Self:
        design = self.experiment.build_design()
        if self.traffic_by_day is None and self.experiment.traffic < 1:
            self.traffic_by_day = [self.experiment.traffic]
        if self.experiment.trial:
            validate_trial_scenario(design, self)
        else:
            validate_scenario(design, self)
        return self

    def run_simulation(self, on_progress: Callable[[float], None] = lambda _: None) -> Simulation:
        """Simulate the experiment, calling `on_progress` with the completed fraction."""
        return simulate_experiment(self.experiment.build_design(), self, on_progress)
