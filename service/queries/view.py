"""The interface to everything in which kinds of experiment differ when they are read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from policies.core.stopping_result import StoppingResult
from policies.reporting.report import ExperimentReport
from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.domain.state import ExperimentState
from service.domain.uptime import Uptime
from service.engine.rollout.durations import DurationHold, find_duration_hold
from service.engine.stopping.evaluation import compute_verdict
from service.engine.stopping.holds import Hold
from service.queries.estimates import MetricEstimates
from service.queries.records import AuditDetail
from service.schemas.enums import AuditAction, WarningCode
from service.schemas.records import Assignment
from service.schemas.responses import Progress, StatusDocument

WarningDetails = dict[WarningCode, str | None]
"""By warning code: its text, or None if it does not apply."""


@dataclass(frozen=True)
class StatusInputs:
    """The values that the parts of one status share, so that each is computed once.

    `now` is in microseconds, and `hold` is what prevents a verdict, or None.
    """

    experiment: Experiment
    now: int
    load_uptime: Callable[[], Uptime]
    load_audit_details: Callable[[Sequence[AuditAction]], list[AuditDetail]]
    hold: Hold | None
    report: ExperimentReport | None
    """None unless the view `shows_results`."""
    allocation: list[float]
    """By arm. Empty unless the view `shows_results`."""
    estimates: list[MetricEstimates]
    """By metric index. Empty unless the view `shows_results`."""

    @cached_property
    def first_unsettled(self) -> Decision | None:
        """The decision that follows the reward's cursor, if there is one."""
        experiment, cursor = self.experiment, self.experiment.reward.settlement.cursor
        return experiment.log.get_decision(cursor + 1) if cursor < experiment.state.seq else None

    @cached_property
    def verdict(self) -> StoppingResult:
        """The stopping rule's current output. The design must have sequential stopping."""
        return compute_verdict(self.experiment, self.experiment.get_candidate_mask())

    @cached_property
    def duration_hold(self) -> DurationHold | None:
        """Why the minimum duration forbids acting on `verdict`, if it does."""
        experiment = self.experiment
        if not (experiment.config.min_duration and experiment.design.has_sequential_stopping):
            return None
        return find_duration_hold(experiment, self.verdict, self.now)

    @property
    def leader_index(self) -> int:
        """The arm that the stopping rule would name, or the control if no rule is evaluated."""
        leader_index = self.report.leader_index if self.report else None
        return self.experiment.design.control_index if leader_index is None else leader_index

    def get_deadline(self, metric: Metric, decided_at: int) -> int:
        """Return when a decision made at `decided_at` takes the default of `metric`."""
        return metric.deadlines.get_deadline(self.load_uptime(), decided_at)

    def list_unpassed_guardrails(self) -> list[MetricEstimates]:
        """Return the guardrails that the stopping rule's leader has yet to pass in order to win."""
        indices = self.experiment.guardrails.list_unpassed(self.leader_index)
        return [self.estimates[index] for index in indices]

    def list_blocking_guardrails(self) -> list[Metric]:
        """Return the metrics whose guardrail can block an arm."""
        rules = self.experiment.guardrails.rules
        return [self.estimates[index].metric for index, rule in rules.items() if rule.blocks]


class ExperimentView(ABC):
    """What one caller may see of an experiment, and how its kind is described."""

    shows_results: bool
    """Whether arms' statistics, the result and the decision log may be shown."""
    is_feature_flag: bool

    @abstractmethod
    def count_pending(self, state: ExperimentState) -> int:
        """Return the number of decisions in `state` whose outcome is not known yet."""

    @abstractmethod
    def find_hold(self, experiment: Experiment) -> Hold | None:
        """Return what currently prevents a verdict, or None."""

    @abstractmethod
    def get_allocation(self, experiment: Experiment) -> list[float]:
        """Return each arm's probability for the next new unit."""

    @abstractmethod
    def estimate_progress(self, inputs: StatusInputs) -> Progress:
        """Return the progress of the experiment of `inputs`, which has no result yet."""

    @abstractmethod
    def describe_warnings(self, inputs: StatusInputs) -> WarningDetails:
        """Return the warnings about the experiment of `inputs` that the caller may see."""

    @abstractmethod
    def complete_status(self, experiment: Experiment, status: StatusDocument) -> None:
        """Set the fields of `status` that only this kind of experiment has."""

    @abstractmethod
    def describe_assignment(self, experiment: Experiment, decision: Decision) -> Assignment:
        """Return what the caller may see of `decision`."""


ViewSelector = Callable[[ExperimentState], ExperimentView]
