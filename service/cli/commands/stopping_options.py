"""The flags with which `armwise simulate` and `armwise plan` override an experiment's stopping."""

from typing import Annotated, Any

import typer

from service.cli.parsing import parse_number

SECONDS_PER_DAY = 86_400


def build_number_option(flag: str, help_text: str, metavar: str = "SHARE") -> Any:
    """Return the option `flag`, which takes a number or a percentage, shown as `metavar`."""
    return typer.Option(flag, help=help_text, parser=parse_number, metavar=metavar)


ObjectiveOption = Annotated[
    str | None,
    typer.Option("--objective", help="best_arm, superiority or non_inferiority.", metavar="NAME"),
]
RelativeToleranceOption = Annotated[
    float | None,
    build_number_option("--relative-tolerance", "The tolerance, relative to the control's mean."),
]
MinDaysOption = Annotated[
    float | None, build_number_option("--min-days", "The minimum duration; 0 for none.", "DAYS")
]
MaxDaysOption = Annotated[
    float | None, build_number_option("--max-days", "The maximum duration; 0 for none.", "DAYS")
]


def build_stopping_overrides(
    delta: float | None,
    objective: str | None,
    relative_tolerance: float | None,
    min_days: float | None,
    max_days: float | None,
) -> dict[str, Any]:
    """Return the fields of `stopping` that the flags of these names set; None is not set."""
    values = {"delta": delta, "objective": objective, "relative_tolerance": relative_tolerance}
    overrides: dict[str, Any] = {name: value for name, value in values.items() if value is not None}
    if relative_tolerance is not None:
        overrides["tolerance"] = 0
    for name, days in (("min_duration_seconds", min_days), ("max_duration_seconds", max_days)):
        if days is not None:
            overrides[name] = days * SECONDS_PER_DAY or None
    return overrides


def override_stopping(experiment: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the configuration `experiment`, with `overrides` applied to its stopping rule."""
    stopping = experiment.get("stopping") or {}
    stopping = stopping if isinstance(stopping, dict) else {"type": stopping}
    return experiment | {"stopping": stopping | overrides}
