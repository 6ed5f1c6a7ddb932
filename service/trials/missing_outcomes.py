"""In a trial, an outcome becomes missing only by a recorded step: a withdrawal or an expiry."""

from service.common.errors import build_wrong_state_error
from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.domain.lookup import get_decision_by_unit
from service.engine.repairs.chunks import commit_repair_chunk
from service.engine.repairs.repair import build_outcome_removal
from service.engine.unit_of_work import SERVICE_AUTHOR, UnitOfWork
from service.schemas.enums import AuditAction
from service.schemas.requests import Author

EXPIRY_CHUNK_SIZE = 50
EXPIRY_AUTHOR = Author(SERVICE_AUTHOR.actor, "The window closed.")


def withdraw_participant(
    work: UnitOfWork, experiment: Experiment, *, author: Author, unit: str
) -> None:
    """Withdraw `unit`, who stays randomised. An outcome that is not reported becomes missing."""
    if (trial := experiment.state.trial) is None:
        raise build_wrong_state_error(
            "Cannot withdraw a unit: the experiment is not a trial. Void the unit instead."
        )
    decision = get_decision_by_unit(experiment, unit)
    if decision.seq in trial.withdrawn_seqs:
        return
    trial.withdrawn_seqs.append(decision.seq)
    work.append_audit_entry(experiment, AuditAction.WITHDRAWN, {"decision": decision.seq}, author)
    if decision.value is None:
        _mark_missing(work, experiment, decision, author)


def expire_outcomes(work: UnitOfWork, experiment: Experiment) -> None:
    """Mark outcomes past their deadline as missing, in the next `EXPIRY_CHUNK_SIZE` decisions."""
    reward, cursor = experiment.reward, experiment.state.settlement.cursor
    closed_through = work.uptime.get_closed_through(reward.window, reward.grace)
    for decision in experiment.log.scan_decisions(cursor, EXPIRY_CHUNK_SIZE):
        if decision.value is None and decision.decided_at <= closed_through:
            _mark_missing(work, experiment, decision, EXPIRY_AUTHOR)


def _mark_missing(
    work: UnitOfWork, experiment: Experiment, decision: Decision, author: Author
) -> None:
    commit_repair_chunk(work, experiment, repair=build_outcome_removal(decision), author=author)
