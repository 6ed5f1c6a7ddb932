"""The interface to everything in which kinds of experiment differ on the write path."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from service.common.errors import Problem
from service.domain.crypto import DecisionTokenPayload
from service.domain.decision import Decision
from service.domain.metrics.metric import Metric
from service.domain.state import StoredResult
from service.schemas.enums import AuditAction
from service.schemas.replies import Choice, Outcome
from service.schemas.requests import Author, Choose, Reward


class Operation(Enum):
    """The operations that a protocol may forbid."""

    ADD_ARM = auto()
    CHANGE_ARM = auto()
    EDIT_DESIGN = auto()
    NAME_WINNER = auto()
    DELETE = auto()
    ERASE_UNITS = auto()
    VOID_TIME_RANGE = auto()
    VOID_UNKNOWN_UNITS = auto()
    EVALUATE_FLAG = auto()
    UPGRADE_STATISTICS = auto()


@dataclass(frozen=True)
class AppliedRepair:
    """One chunk of a repair: the reward's decisions that it changed, in old and new versions."""

    before: Sequence[Decision]
    after: Sequence[Decision]
    revised_indices: Collection[int]
    """If this chunk completes the repair: the metrics whose evidence it may have changed."""


class ExperimentProtocol(ABC):
    """The rules of one experiment, bound to one transaction.

    `UnitOfWork.get_protocol` returns it. A hook does nothing unless it is overridden.
    """

    @abstractmethod
    def choose_arm(self, command: Choose) -> Choice:
        """Return the reply to `command`, and enrol its unit if it is new."""

    @abstractmethod
    def record_reward(self, command: Reward, token: DecisionTokenPayload | None) -> Outcome:
        """Record `command`. `token` is its parsed `decision_id`, if it has one."""

    @abstractmethod
    def get_closed_through(self, metric: Metric) -> int:
        """Return the latest decision time at which `metric` settles without a report."""

    @abstractmethod
    def count_result_samples(self) -> int:
        """Return the number of outcomes that a result would be based on now."""

    @abstractmethod
    def after_stop(self, result: StoredResult, author: Author) -> None:
        """Audit and announce `result`, which has just been stored."""

    @abstractmethod
    def after_repair(self, repair: AppliedRepair) -> None:
        """Update the eliminations, the result or its `is_unsupported` flag after `repair`."""

    def find_restriction(self, operation: Operation) -> Problem | None:
        """Return the error that forbids `operation`, or None if it is allowed."""
        return None

    def check_allowed(self, operation: Operation) -> None:
        """Raise the error that forbids `operation`, if there is one."""
        if (problem := self.find_restriction(operation)) is not None:
            raise problem

    def initialize_state(self) -> None:
        """Hook: the experiment was just created, and has no audit entry yet."""

    def record_invalid_reward(self, command: Reward, token: DecisionTokenPayload | None) -> None:
        """Hook: a reward failed request validation, and `command` holds its valid fields.

        `token` is the payload of its decision ID, or None if it names a unit instead.
        """

    def after_audit(
        self, action: AuditAction, detail: dict[str, Any], author: Author, confidential: Any
    ) -> None:
        """Hook: an audit entry of `action` with `detail` was appended.

        `confidential` is not part of that entry.
        """

    def before_repair(self) -> None:
        """Hook: a chunk of a repair is about to change at least one decision."""

    def after_evidence_update(self) -> None:
        """Hook: settled outcomes were added to the evidence, and no rule was evaluated on them."""

    def after_all_settled(self) -> None:
        """Hook: every decision has settled for one metric, which has no outstanding deadline."""

    def expire_outcomes(self) -> None:
        """Hook: the timer is about to settle the decisions whose deadline has passed."""

    def apply_due_durations(self) -> None:
        """Hook: the timer has settled what was due, and `RolloutState.due_at` has passed."""

    def run_due_analyses(self) -> None:
        """Hook: a manual stop or a repair was applied. A dry run does not call it."""
