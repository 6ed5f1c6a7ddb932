"""The response bodies that describe an experiment."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from service.schemas.enums import (
    ArmState,
    ExperimentStatus,
    Finding,
    Guarantee,
    GuardrailState,
    ResultReason,
    WaitReason,
)


class Totals(BaseModel):
    """An experiment's counts, over all arms."""

    decisions: int
    rewards: int = Field(description="Reported, and inside their window.")
    pending: int = Field(description="Decisions that have neither a reward nor their default yet.")
    settled: int = Field(description="Outcomes included in the evidence.")
    late: int
    unmatched: int = Field(description="Rewards for units that were not enrolled.")
    voided: int = Field(description="Decisions that a repair removed from all other counts.")
    alias_conflicts: int = Field(
        0, description="Decisions whose unit has an earlier one under another name."
    )


class RelativeLift(BaseModel):
    """A lift as a share of the control's mean: 0.05 is 5%."""

    estimate: float
    low: float
    high: float


class Lift(BaseModel):
    """The arm's mean minus the control's.

    In `lift`, the interval is valid at all times, and under drift. `interim_lift` counts pending
    outcomes at the default, and has no guarantee about the full window.
    """

    estimate: float
    low: float
    high: float
    relative: RelativeLift | None = Field(
        None, description="Null unless the control's mean is shown to be positive."
    )


class MetricStatus(BaseModel):
    """One arm's estimates on one metric."""

    mean: float | None = Field(description="Pending decisions count at the default, if any.")
    lift: Lift | None
    interim_lift: Lift | None
    guardrail: GuardrailState | None = Field(
        description="Null for the control, and for a metric that is not a guardrail."
    )


class ArmStatus(BaseModel):
    """One arm's counts, estimates and allocation."""

    name: str
    state: ArmState
    decisions: int
    rewards: int
    reward_sum: float
    mean: float | None = Field(description="Pending decisions count at the default, if any.")
    adjusted_mean: float | None = Field(
        description="The mean with the moving base rate removed, so that it agrees with `lift`."
    )
    probability_best: float = Field(
        description="The posterior probability. Only `result` has an error guarantee."
    )
    allocation: float = Field(
        description="The probability that a new unit gets this arm now. Until the stop, it is "
        "among the units inside `traffic`."
    )
    lift: Lift | None
    interim_lift: Lift | None = None
    metrics: dict[str, MetricStatus] = Field(default_factory=dict, description="By metric name.")
    evidence_against: float | None = Field(description="From 0 to 1; at 1 the arm is eliminated.")
    coefficients: dict[str, float] | None = Field(
        description="The regression coefficients, under a linear policy."
    )


class SampleRange(BaseModel):
    """Contains the true number of further outcomes in about 80% of experiments."""

    low: int
    high: int


class SecondsRange(BaseModel):
    """The time until the verdict, if traffic continues at its recent rate."""

    low: int
    high: int


class EarnedVerdict(BaseModel):
    """The verdict that the evidence gives now. Later outcomes can still change it."""

    reason: ResultReason
    winner: str | None


class WaitingFor(BaseModel):
    """What delays the verdict, apart from the evidence that the reward still needs."""

    reason: WaitReason
    metric: str | None = Field(description="The metric concerned; null for the reward.")
    until: datetime | None = Field(description="When the wait is expected to end, if known.")
    detail: str
    verdict: EarnedVerdict | None = Field(
        None, description="Set if the evidence gives a verdict, which waits only for time to pass."
    )


class Progress(BaseModel):
    """The experiment's progress towards its result."""

    fraction: float
    estimated_samples_left: int | None = Field(description="The median; null with `samples_left`.")
    samples_left: SampleRange | None = Field(
        description="Null if the data are insufficient for a forecast, or no verdict is possible."
    )
    seconds_left: SecondsRange | None = Field(
        None, description="Null with `samples_left`, and if the rate of decisions is unknown."
    )
    waiting_for: WaitingFor | None = None


class Result(BaseModel):
    """Why the experiment stopped, and what is known about its winner."""

    reason: ResultReason
    winner: str | None
    samples: int = Field(description="The outcomes that the verdict is based on.")
    started_at: datetime = Field(description="The time of the first decision.")
    stopped_at: datetime
    delta: float | None
    guarantee: Guarantee
    statement: str
    supported: bool = Field(
        description="False if repairs, later rewards or the holdback no longer support this result."
    )


class HoldbackStatus(BaseModel):
    """The comparison of the served arm with the control, on units enrolled after the stop."""

    arm: str
    active: bool = Field(description="Whether it still enrols units. If not, `lift` is frozen.")
    decisions: int
    lift: Lift | None = Field(description="It uses no outcome that selected the winner.")


class Notice(BaseModel):
    """A warning, with a stable `code`."""

    code: str
    detail: str
    metric: str | None = Field(
        None,
        exclude_if=lambda name: name is None,
        description="The metric concerned. Omitted for the reward and the experiment as a whole.",
    )


class ArmAnalysis(BaseModel):
    """One arm in a trial's analysis."""

    name: str
    active: bool
    outcomes: int
    mean: float | None
    probability_better: float | None = Field(
        description="The posterior probability of being better than the control."
    )
    difference: dict[str, float] | None = Field(
        description="The difference from the control, with a 95% posterior interval."
    )


class Analysis(BaseModel):
    """An interim or final analysis of a trial."""

    outcomes: int
    finding: Finding | None
    winner: str | None
    arms: list[ArmAnalysis]


class TrialStatus(BaseModel):
    """A trial's hash chain and analyses."""

    commitment: str = Field(description="The hash of the design and the secret seed.")
    records: int
    head: str = Field(description="The last record's hash.")
    missing: int
    next_look: int | None = Field(
        description="The outcome count of the next look, including missing outcomes."
    )
    finished: bool = Field(description="Whether the final analysis has been made.")
    looks: list[Analysis] | None = Field(description="For the unblinded role only.")
    final: Analysis | None = Field(description="For the unblinded role only.")


class Summary(BaseModel):
    """An experiment in a list."""

    key: str
    status: ExperimentStatus
    created_at: datetime
    totals: Totals
    result: Result | None


class StatusDocument(Summary):
    """The current status of an experiment."""

    config: dict[str, Any]
    fallback: str | None = Field(description="The arm for units that are not enrolled.")
    arms: list[ArmStatus]
    progress: Progress
    holdback: HoldbackStatus | None = Field(None, description="The latest holdback, if any.")
    warnings: list[Notice]
    trial: TrialStatus | None


class Created(StatusDocument):
    """The status of a newly created experiment."""

    custodian_key: str | None = Field(
        None,
        exclude_if=lambda key: key is None,
        description="For a new trial: its first `unblinded` key. Shown only this once.",
    )


class Page(BaseModel):
    """Experiments, ordered by key."""

    experiments: list[Summary]
    next: str | None = Field(description="Pass it as `after` for the next page; null on the last.")
