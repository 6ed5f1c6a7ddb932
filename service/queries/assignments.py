"""Read a unit's decisions in all experiments, under each of its names."""

from collections.abc import Collection

from sqlalchemy import Connection

from service.engine.repository import load_experiment
from service.queries.view import ViewSelector
from service.schemas.records import Assignments, ExperimentAssignment
from service.store import aliases, experiments, log


def find_earliest_seqs(connection: Connection, unit: str) -> dict[int, int]:
    """Return the earliest decision of `unit` or any alias of it, by experiment ID."""
    names = aliases.load_names(connection, [unit]).get(unit, (unit,))
    seqs: dict[int, int] = {}
    for _, experiment_id, seq, _ in log.find_enrolments(connection, names):
        seqs[experiment_id] = min(seq, seqs.get(experiment_id, seq))
    return seqs


def read_assignments(
    connection: Connection,
    select_view: ViewSelector,
    unit: str,
    allowed_keys: Collection[str] | None,
) -> Assignments:
    """Return the earliest decision of `unit` or any alias of it in each experiment.

    Only experiments that `select_view` shows as feature flags are included, and only those in
    `allowed_keys` unless it is None.
    """
    seqs, assignments = find_earliest_seqs(connection, unit), []
    keys_by_id = experiments.load_keys(connection, seqs)
    for experiment_id in sorted(keys_by_id, key=keys_by_id.__getitem__):
        if allowed_keys is not None and keys_by_id[experiment_id] not in allowed_keys:
            continue
        experiment = load_experiment(connection, experiment_id)
        if (view := select_view(experiment.state)).is_feature_flag:
            decision = experiment.log.get_decision(seqs[experiment_id])
            fields = view.describe_assignment(experiment, decision).model_dump(exclude_unset=True)
            assignments.append(ExperimentAssignment(**fields, experiment=experiment.key))
    return Assignments(assignments=assignments)
