"""The rules of an ordinary experiment, whose stopping rule is evaluated as outcomes settle."""

from typing import Any

from service.domain.crypto import DecisionTokenPayload
from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.domain.state import StoredResult
from service.engine.assignment import choose_arm
from service.engine.protocol import AppliedRepair, ExperimentProtocol
from service.engine.rewards.matching import record_invalid_reward, record_reward
from service.engine.rewards.rules import STANDARD_REWARD_RULES
from service.engine.rollout.durations import (
    apply_duration_hold,
    record_final_span,
    schedule_timer,
    skip_void_decisions,
)
from service.engine.rollout.holdback import discount_void_decisions, update_serving
from service.engine.stopping.contradiction import check_holdback
from service.engine.stopping.evaluation import compute_verdict, could_rejected_rewards_decide
from service.engine.stopping.hooks import create_evidence_hooks
from service.engine.stopping.results import (
    apply_later_start,
    apply_stopping_rule,
    describe_cursor,
    record_result,
    reevaluate_stopping,
)
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import AuditAction, ExperimentStatus, ResultReason, WebhookEvent
from service.schemas.replies import Choice, Outcome
from service.schemas.requests import Author, Choose, Reward


class StandardProtocol(ExperimentProtocol):
    """Allows every operation. See `ExperimentProtocol` for the methods."""

    def __init__(self, work: UnitOfWork, experiment: Experiment) -> None:
        self._work, self._experiment = work, experiment

    def choose_arm(self, command: Choose) -> Choice:
        """Choose an arm for `command` by the policy."""
        return choose_arm(self._work, self._experiment, command)

    def record_reward(self, command: Reward, token: DecisionTokenPayload | None) -> Outcome:
        """Record `command`. A reward for a unit that is not enrolled is ignored.

        `token` is the payload of its decision ID, or None if it names a unit instead.
        """
        return record_reward(self._work, self._experiment, command, token, STANDARD_REWARD_RULES)

    def record_invalid_reward(self, command: Reward, token: DecisionTokenPayload | None) -> None:
        """Log `command` as rejected, so that it can withhold a verdict that it would overturn.

        `token` is the payload of its decision ID, or None if it names a unit instead.
        """
        record_invalid_reward(self._work, self._experiment, command, token, STANDARD_REWARD_RULES)

    def get_closed_through(self, metric: Metric) -> int:
        """A decision takes the default of `metric` once its window and effective grace end."""
        return metric.deadlines.get_closed_through(self._work.uptime)

    def count_result_samples(self) -> int:
        """A result is based on the settled outcomes."""
        return self._experiment.state.statistics.settled_count

    def after_stop(self, result: StoredResult, author: Author) -> None:
        """Freeze the verdict's evidence, and publish `result` in the audit log and to webhooks."""
        work, experiment = self._work, self._experiment
        experiment.state.settlement.freeze_evidence()
        record_final_span(experiment)
        data: dict[str, Any] = {"result": result}
        detail = data | describe_cursor(experiment.reward)
        work.append_audit_entry(experiment, AuditAction.STOPPED, detail, author)
        work.enqueue_webhook_event(experiment, WebhookEvent.EXPERIMENT_STOPPED, data)
        update_serving(work, experiment)

    def after_repair(self, repair: AppliedRepair) -> None:
        """Evaluate the guardrails and the stopping rule again once `repair` is complete."""
        work, experiment = self._work, self._experiment
        if skip_void_decisions(work, experiment):
            apply_later_start(work, experiment)
        discount_void_decisions(experiment, repair.after)
        check_holdback(work, experiment, is_revised=True)
        for index in sorted(repair.revised_indices, reverse=True):
            create_evidence_hooks(work, experiment, experiment.load_metric(index)).after_revision()
        if repair.revised_indices and experiment.state.stopping.is_unsupported:
            experiment.state.stopping.status_before_stop = None  # Only rewards may resume it.
            update_serving(work, experiment)

    def after_evidence_update(self) -> None:
        """Later evidence can restore the support for a result, or contradict it."""
        check_holdback(self._work, self._experiment, is_revised=False)
        if self._experiment.state.stopping.is_unsupported:
            reevaluate_stopping(self._work, self._experiment)

    def after_all_settled(self) -> None:
        """Stop once closed, unless guardrails, resent rewards or time can still give a winner."""
        experiment, state = self._experiment, self._experiment.state
        if state.rollout.awaits_settlement and state.settlement.is_complete(state.seq):
            state.rollout.awaits_settlement = False
            schedule_timer(experiment, state.clock)
        if (
            state.status is ExperimentStatus.CLOSED
            and state.settlement.is_complete(state.seq)
            and not experiment.guardrails.has_unsettled_outcomes()
            and not could_rejected_rewards_decide(experiment)
            and not self._apply_minimum_duration()
        ):
            max_samples = experiment.design.max_samples
            is_full = max_samples is not None and state.seq >= max_samples
            reason = ResultReason.MAX_SAMPLES if is_full else ResultReason.MAX_DURATION
            record_result(self._work, experiment, reason, None)

    def apply_due_durations(self) -> None:
        """Give the verdict that waited for the minimum, or the stop that follows the maximum."""
        schedule_timer(self._experiment, None)
        self._work.modified.add(self._experiment)
        self._apply_minimum_duration()
        self.after_all_settled()

    def _apply_minimum_duration(self) -> bool:
        """Returns whether the minimum still holds the verdict, or has just released it."""
        experiment, state = self._experiment, self._experiment.state
        is_tested = experiment.design.has_sequential_stopping and state.result is None
        if not (is_tested and experiment.config.min_duration):
            return False
        apply_stopping_rule(self._work, experiment)
        return state.result is not None or apply_duration_hold(
            experiment, compute_verdict(experiment, experiment.get_candidate_mask())
        )
