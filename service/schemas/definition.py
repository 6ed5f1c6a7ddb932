"""The body that creates an experiment."""

from collections import Counter
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from policies.core.arrays import Array
from policies.core.config_model import Share, is_none
from policies.experiment.arm_limits import MAX_LIVE_ARMS, ArmStorage, validate_live_arm_count
from policies.experiment.design import Design
from policies.experiment.options import Options
from policies.trial.digest import compute_digest
from service.schemas.fields import Key, Name, Payload, StrictModel, Text

STORED_CONFIG_CONTEXT = {"stored": True}
"""The validation context of a configuration that was accepted earlier."""
APPLIED_FILE_CONTEXT = {"applied": True}
"""The validation context of a file for `apply`, which may list retired arms."""


class Arm(StrictModel):
    """A variant of an experiment."""

    name: Name
    payload: Payload = Field(None, description="Any JSON. /choose returns it with the arm.")


def _expand_arm_name(value: Any) -> Any:
    if isinstance(value, dict | Arm):
        return value
    return {"name": value}


ArmEntry = Annotated[Arm, BeforeValidator(_expand_arm_name, json_schema_input_type=Name | Arm)]


class Definition(Options):
    """An experiment. Only `key` and `arms` are required."""

    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={
            "examples": [
                {
                    "key": "checkout",
                    "arms": ["control", {"name": "green", "payload": {"color": "#0a0"}}],
                    "policy": "track_and_stop",
                }
            ]
        },
    )

    key: Key
    description: Text = ""
    arms: list[ArmEntry] = Field(min_length=2, max_length=MAX_LIVE_ARMS)
    control: Name | None = Field(None, description="The arm to compare with. Default: the first.")
    traffic: Share = Field(
        1,
        exclude_if=lambda share: share == 1,
        description="The share of units that may enrol. The others get the control.",
    )
    layer: Key | None = Field(
        None, exclude_if=is_none, description="Experiments in one layer never share a unit."
    )
    seed: int | None = Field(
        None,
        strict=True,
        exclude=True,
        description="Makes draws reproducible, for tests. It is never returned.",
    )

    @model_validator(mode="after")
    def _validate_definition(self, info: ValidationInfo) -> Self:
        name, count = Counter(self.arm_names).most_common(1)[0]
        if count > 1:
            raise ValueError(f"two arms are named {name!r}; expected unique names")
        if self.control is not None and self.control not in self.arm_names:
            raise ValueError(f"the control {self.control!r} is not one of the arms")
        self.resolve_defaults(self.arm_names)
        if info.context not in (STORED_CONFIG_CONTEXT, APPLIED_FILE_CONTEXT):
            validate_live_arm_count(self, len(self.arms))
        if self.trial and self.seed is not None:
            raise ValueError("seed is not supported in a trial: it makes allocations predictable")
        if self.trial and (self.layer or self.traffic < 1):
            raise ValueError(
                f"{'layer' if self.layer else 'traffic'} is not supported in a trial, which enrols "
                "every participant; omit it"
            )
        calibration = self.trial and self.trial.calibration
        if (
            calibration
            and info.context != STORED_CONFIG_CONTEXT
            and calibration.digest != self.compute_calibration_digest(calibration.model_dump())
        ):
            raise ValueError(
                "the design has changed since it was calibrated; run `armwise simulate "
                "--calibrate` again, or remove trial.calibration"
            )
        return self

    @property
    def arm_names(self) -> list[str]:
        """The names of `arms`, in order."""
        return [arm.name for arm in self.arms]

    @property
    def follows_aliases(self) -> bool:
        """Whether aliases apply to the units. A trial's participants have IDs of their own."""
        return self.trial is None

    def compute_calibration_digest(self, calibration: dict[str, Any]) -> str:
        """Return the hash that ties `calibration` to this design."""
        control_index = self.arm_names.index(self.control or self.arm_names[0])
        return compute_digest(self.model_dump_json(), calibration, len(self.arms), control_index)

    def build_design(
        self, is_retired: Array | None = None, storage: ArmStorage | None = None
    ) -> Design:
        """Return the design. `is_retired` and `storage` are as in `Design`."""
        names = self.arm_names
        return Design(self, names, names.index(self.control or names[0]), is_retired, storage)

    def dump_config(self) -> dict[str, Any]:
        """Return the form that is stored and shown: every default resolved, and no seed."""
        config = self.dump_fingerprinted_config()
        if self.trial is None:
            config["traffic"] = self.traffic
            for name in ("objective", "action", "holdback") if self.stopping else ():
                config["stopping"][name] = getattr(self.stopping, name)
        return config

    def dump_fingerprinted_config(self) -> dict[str, Any]:
        """As `dump_config`, without defaults that the fingerprints of earlier releases lack."""
        dump = self.model_dump(mode="json")
        dump["control"] = self.control or self.arms[0].name
        return {name: dump.pop(name) for name in ("key", "description", "arms", "control")} | dump


class StoredDefinition(Definition):
    """A definition that was accepted earlier. Its `arms` include the retired ones."""

    arms: list[ArmEntry]

    @classmethod
    def parse_config(cls, config: dict[str, Any]) -> Self:
        """Validate `config`, except for its calibration and the number of its arms."""
        return cls.model_validate(config, context=STORED_CONFIG_CONTEXT)
