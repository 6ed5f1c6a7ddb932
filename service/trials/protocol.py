"""The rules of a clinical trial on the write path.

Every step depends only on the commands and their order, so that a replay gives the same trial.
"""

import json
from typing import Any

from service.common.errors import (
    Problem,
    build_unknown_experiment_error,
    build_unknown_unit_error,
    build_wrong_state_error,
)
from service.domain.crypto import DecisionTokenPayload
from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.domain.state import StoredResult
from service.domain.trial_state import TrialState
from service.engine.protocol import AppliedRepair, ExperimentProtocol, Operation
from service.engine.rewards.matching import record_reward
from service.engine.rewards.rules import RewardRules
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import AuditAction, RewardStatus, WebhookEvent
from service.schemas.replies import Choice, Outcome
from service.schemas.requests import Author, Choose, Reward
from service.trials import analyses, missing_outcomes
from service.trials.chain import ParticipantAction, append_chain_record, compute_commitment
from service.trials.enrolment import enrol_participant
from service.trials.state import get_trial_state

TRIAL_REWARD_RULES = RewardRules(
    adapts_to_reporting=False, tracks_rejections=False, ignores_earlier_rewards=False
)
LOCKED_OPERATION_DETAILS = {
    Operation.ADD_ARM: "Cannot add an arm: a trial's design is locked.",
    Operation.CHANGE_ARM: "Cannot change an arm's state: a trial drops arms only at its looks.",
    Operation.EDIT_DESIGN: "A trial's design is locked: only description can be edited.",
    Operation.NAME_WINNER: "winner: only an analysis can name the winner of a trial.",
    Operation.DELETE: "Cannot delete a trial. Archive it instead.",
    Operation.VOID_TIME_RANGE: (
        "Cannot void a time range in a trial. List the participants who were randomised in error "
        "in units."
    ),
    Operation.UPGRADE_STATISTICS: "A trial keeps the analysis that it was created with.",
}


class TrialProtocol(ExperimentProtocol):
    """A locked design, a hash chain and scheduled analyses. See `ExperimentProtocol`."""

    def __init__(self, work: UnitOfWork, experiment: Experiment) -> None:
        self._work, self._experiment = work, experiment
        self._was_reproduced_before_repair = False

    def initialize_state(self) -> None:
        """Start the chain at the commitment to the design and the draw secret."""
        experiment = self._experiment
        config = json.loads(experiment.config.json)
        commitment = compute_commitment(config, experiment.crypto.draw_secret)
        experiment.state.trial = TrialState(commitment, head=commitment)

    def find_restriction(self, operation: Operation) -> Problem | None:
        """Forbid an `operation` that would change the design or hide a wrong participant ID."""
        if operation is Operation.EVALUATE_FLAG:
            return build_unknown_experiment_error(self._experiment.key)
        if operation is Operation.VOID_UNKNOWN_UNITS:
            return build_unknown_unit_error()
        if operation is not Operation.ERASE_UNITS:
            return Problem(409, "trial_locked", LOCKED_OPERATION_DETAILS[operation])
        if get_trial_state(self._experiment.state).final_analysis is None:
            return build_wrong_state_error(
                "Cannot erase units until the trial is finished: they could be enrolled twice."
            )
        return None

    def choose_arm(self, command: Choose) -> Choice:
        """Randomise the participant of `command`, and return only what a site may know."""
        return enrol_participant(self._work, self._experiment, command)

    def record_reward(self, command: Reward, token: DecisionTokenPayload | None) -> Outcome:
        """Record `command` in the log and the chain, and run any analysis that it makes due.

        `token` is the payload of its decision ID, or None if it names a unit instead.
        """
        work, experiment = self._work, self._experiment
        # In a trial, a unit that is not enrolled is a mistyped ID, which must not be ignored.
        if token is None and (experiment.id, command.unit) not in work.decisions_by_unit:
            raise build_unknown_unit_error()
        event_count = len(work.new_rows.events)
        outcome = record_reward(work, experiment, command, token, TRIAL_REWARD_RULES)
        if len(work.new_rows.events) > event_count:
            event = work.new_rows.events[-1]
            record = {
                "participant": event.seq,
                "value": event.value,
                "occurred_at": event.occurred_at,
                "outcome": outcome["outcome"],
            }
            append_chain_record(work, experiment, ParticipantAction.REPORTED, record)
            if outcome["outcome"] is RewardStatus.RECORDED:
                self.run_due_analyses()
        return outcome

    def get_closed_through(self, metric: Metric) -> int:
        """No outcome of `metric` settles by timeout; `expire_outcomes` records each expiry."""
        return -1

    def expire_outcomes(self) -> None:
        """Mark the outcomes whose deadline has passed as missing."""
        missing_outcomes.expire_outcomes(self._work, self._experiment)

    def run_due_analyses(self) -> None:
        """Run the look or the final analysis that is due."""
        analyses.run_due_analyses(self._work, self._experiment)

    def count_result_samples(self) -> int:
        """An analysis uses every reported outcome, settled or not."""
        return self._experiment.state.statistics.reward_count

    def after_stop(self, result: StoredResult, author: Author) -> None:
        """Put `result` only in the chain. The evidence keeps growing, for the final analysis."""
        work, experiment = self._work, self._experiment
        summary = {"reason": result.reason, "winner": result.winner, "samples": result.sample_count}
        work.append_audit_entry(experiment, AuditAction.STOPPED, {}, author, confidential=summary)
        work.enqueue_webhook_event(experiment, WebhookEvent.EXPERIMENT_STOPPED, {"result": None})

    def after_audit(
        self, action: AuditAction, detail: dict[str, Any], author: Author, confidential: Any
    ) -> None:
        """Copy the audit entry of `action` with `detail` to the chain, adding `confidential`."""
        record = {"actor": author.actor, "reason": author.reason, "detail": detail}
        append_chain_record(self._work, self._experiment, action, record | {"hidden": confidential})

    def before_repair(self) -> None:
        """Note whether the outcomes give the stored result before the repair changes them."""
        work, experiment = self._work, self._experiment
        self._was_reproduced_before_repair = analyses.is_result_reproduced(work, experiment)

    def after_repair(self, repair: AppliedRepair) -> None:
        """Update the missing count. A result is unsupported if `repair` is what changed it."""
        state = self._experiment.state
        get_trial_state(state).missing_count += sum(
            after.is_marked_missing - before.is_marked_missing
            for before, after in zip(repair.before, repair.after, strict=True)
        )
        if repair.after and state.result:
            is_reproduced = analyses.is_result_reproduced(self._work, self._experiment)
            state.stopping.is_unsupported = not is_reproduced and (
                self._was_reproduced_before_repair or state.stopping.is_unsupported
            )
