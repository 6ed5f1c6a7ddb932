"""The response bodies for what an experiment has recorded: history, audit log and decisions."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from service.schemas.enums import OutcomeSource
from service.schemas.responses import Lift, MetricStatus


class ArmPoint(BaseModel):
    """One arm at a point in the history."""

    name: str
    decisions: int
    allocation: float
    mean: float | None
    probability_best: float
    lift: Lift | None
    interim_lift: Lift | None = None
    metrics: dict[str, MetricStatus] = Field(default_factory=dict)
    evidence_against: float | None


class Point(BaseModel):
    """The experiment at the time `at`."""

    at: datetime
    decisions: int
    settled: int
    arms: list[ArmPoint]


class History(BaseModel):
    """An experiment's statistics over time."""

    points: list[Point] = Field(description="Oldest first. The last is the current state.")


class AuditEntry(BaseModel):
    """One change: its time, actor, action and reason."""

    position: int
    at: datetime
    actor: str
    action: str
    reason: str | None
    detail: dict[str, Any]


class Audit(BaseModel):
    """Audit entries, oldest first."""

    entries: list[AuditEntry]
    next: int | None = Field(description="Pass it as `after` for the next page; null on the last.")


class MetricOutcome(BaseModel):
    """A decision's current outcome on one metric."""

    outcome: OutcomeSource
    value: float | None


class Assignment(BaseModel):
    """A unit's decision and its outcome."""

    decision_id: str
    kit: str | None = None
    arm: str | None = None
    probability: float | None = None
    decided_at: datetime
    outcome: OutcomeSource
    value: float | None = Field(None, description="The current outcome. Omitted in trials.")
    metrics: dict[str, MetricOutcome] = Field(
        default_factory=dict, description="By metric name. Omitted if the experiment has none."
    )


class ExperimentAssignment(Assignment):
    """An assignment, with the key of its experiment."""

    experiment: str


class Assignments(BaseModel):
    """A unit's assignments, ordered by experiment key."""

    assignments: list[ExperimentAssignment]


class Verification(BaseModel):
    """The result of comparing the stored statistics with the log."""

    decisions: int
    differences: list[str] = Field(description="Empty if the statistics equal the log's.")
