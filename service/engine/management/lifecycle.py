"""Pause, resume, stop, archive and delete. Requesting the current status changes nothing."""

import msgspec

from service.common.errors import Problem, build_wrong_state_error
from service.domain.experiment import Experiment
from service.engine.management.edits import edit_experiment, get_servable_arm
from service.engine.protocol import Operation
from service.engine.rollout.holdback import update_serving
from service.engine.rollout.traffic import release_traffic
from service.engine.stopping.results import record_result
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import AuditAction, ExperimentStatus, InstallationAction, ResultReason
from service.schemas.management import Edit
from service.schemas.requests import Author
from service.store import audit, experiments
from service.store.experiments import Stage
from service.store.maintenance import deletion


def pause_experiment(work: UnitOfWork, experiment: Experiment, *, author: Author) -> None:
    """Stop enrolling new units."""
    state = experiment.state
    if state.status is ExperimentStatus.RUNNING:
        state.status = ExperimentStatus.PAUSED
        work.append_audit_entry(experiment, AuditAction.PAUSED, {}, author)
    elif state.status is not ExperimentStatus.PAUSED:
        raise _build_status_error("pause", state.status)


def resume_experiment(work: UnitOfWork, experiment: Experiment, *, author: Author) -> None:
    """Reverse `pause_experiment`."""
    state = experiment.state
    if state.status is ExperimentStatus.PAUSED:
        state.status = ExperimentStatus.RUNNING
        work.append_audit_entry(experiment, AuditAction.RESUMED, {}, author)
    elif state.status is not ExperimentStatus.RUNNING:
        raise _build_status_error("resume", state.status)


def stop_experiment(
    work: UnitOfWork, experiment: Experiment, *, author: Author, winner: str | None
) -> None:
    """Stop manually with the arm named `winner`, or make an automatic stop permanent."""
    stopping, protocol = experiment.state.stopping, work.get_protocol(experiment)
    if winner is not None:
        protocol.check_allowed(Operation.NAME_WINNER)
    if stopping.result is None:
        if winner is not None:
            get_servable_arm(experiment, winner, "winner")
        record_result(work, experiment, ResultReason.MANUAL, winner, author)
        protocol.run_due_analyses()
    elif winner not in (None, stopping.result.winner):
        raise build_wrong_state_error(
            f"Cannot set winner to {winner!r}: the experiment has stopped with another result. "
            'To serve another arm, PATCH the experiment with "serve".'
        )
    else:
        if winner is not None and experiment.serving.is_awaiting_serve:
            edit_experiment(work, experiment, author=author, edit=Edit(serve=winner))
        if stopping.status_before_stop:
            stopping.status_before_stop = None
            work.append_audit_entry(experiment, AuditAction.STOP_CONFIRMED, {}, author)
            update_serving(work, experiment)


def archive_experiment(work: UnitOfWork, experiment: Experiment, *, author: Author) -> None:
    """Stop `experiment` if it has no result, and remove it from the list and the metrics."""
    if experiment.state.status is not ExperimentStatus.ARCHIVED:
        if experiment.state.result is None:
            stop_experiment(work, experiment, author=author, winner=None)
        experiment.state.status = ExperimentStatus.ARCHIVED
        experiments.update_experiment(work.connection, experiment.id, stage=Stage.ARCHIVED)
        work.append_audit_entry(experiment, AuditAction.ARCHIVED, {}, author)
        update_serving(work, experiment)


def delete_experiment(work: UnitOfWork, experiment: Experiment, *, author: Author) -> None:
    """Mark `experiment` as deleted, which frees its key. A timer then purges its rows."""
    work.get_protocol(experiment).check_allowed(Operation.DELETE)
    result = msgspec.to_builtins(experiment.state.result)
    detail = {"experiment": experiment.key, "decisions": experiment.state.seq, "result": result}
    audit.append_installation_entry(
        work.connection,
        work.now,
        author.actor,
        InstallationAction.EXPERIMENT_DELETED,
        author.reason,
        detail,
    )
    deletion.mark_deleted(work.connection, experiment.id)
    work.deleted.add(experiment)
    release_traffic(work, experiment)


def _build_status_error(verb: str, status: ExperimentStatus) -> Problem:
    return build_wrong_state_error(
        f"Cannot {verb}: experiment status is '{status}'; expected 'running' or 'paused'. "
        "Clone the experiment to run it again."
    )
