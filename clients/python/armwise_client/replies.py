"""The return types and exceptions of the clients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any


class ArmwiseError(Exception):
    """The base class of the client's exceptions. Raised directly for an invalid URL or key."""


class Unavailable(ArmwiseError):
    """No usable response within the timeout. The request may be stored, and is safe to retry."""

    results: Sequence[Any] = ()
    """From a batch call: each request's result, in order, or None where there is none yet."""


class Refused(ArmwiseError):
    """The request got a 4xx `status`, or is a batch item with `status` 500.

    `code` identifies the error for programs, and `detail` explains it. Nothing was stored, except
    that an event may have reached some of its targets.
    """

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, code, detail)
        self.status, self.code, self.detail = status, code, detail

    def __str__(self) -> str:
        return f"{self.detail} ({self.status} {self.code})"


@dataclass(frozen=True)
class Choice:
    """The arm to serve. `decision_id` identifies the decision in a later reward."""

    arm: str | None
    """None only in a blinded trial, which gives a `kit`."""
    reason: str
    """Such as "assigned" or "not_in_traffic"; "unavailable" if `arm` is the caller's `fallback`."""
    decision_id: str | None = None
    payload: Any = None
    probability: float | None = None
    status: str | None = None
    kit: str | None = None

    @property
    def is_enrolled(self) -> bool:
        """Whether this choice is a decision of the experiment, whose rewards can count."""
        return self.reason in ("assigned", "repeat")


@dataclass(frozen=True)
class EventResult:
    """What an event did to one target: the reward or one metric of `experiment`."""

    experiment: str
    metric: str | None
    """None for the reward."""
    outcome: str
    """As for a reward, such as "recorded"; or "refused", only in `TargetRefused.results`."""
    detail: str | None = None
    """Why the event was refused, not counted, or clipped."""
    error: Refused | None = None


class TargetRefused(Refused):
    """At least one target refused an event. The other targets have accepted it.

    `results` has every target's result. `status`, `code` and `detail` are the first refusal's.
    """

    def __init__(self, results: Sequence[EventResult]) -> None:
        first_error = next(result.error for result in results if result.error)
        super().__init__(first_error.status, first_error.code, first_error.detail)
        self.results = list(results)
        self.args = (self.results,)  # pickle and copy call the constructor with `args`.

    def __str__(self) -> str:
        return "; ".join(
            f"{'The reward' if result.metric is None else f'The metric {result.metric!r}'} of "
            f"{result.experiment!r} refused the event: {result.error}"
            for result in self.results
            if result.error
        )


@dataclass(frozen=True)
class MetricOutcome:
    """A decision's current `value` on one metric, and its source, such as "pending"."""

    outcome: str
    value: float | None


@dataclass(frozen=True)
class Assignment:
    """A unit's decision in `experiment`. `outcome` and `value` describe its reward."""

    experiment: str
    decision_id: str
    arm: str
    probability: float | None
    decided_at: datetime
    outcome: str
    value: float | None
    metrics: Mapping[str, MetricOutcome]
    """By metric name."""
