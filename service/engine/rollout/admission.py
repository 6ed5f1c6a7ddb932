"""Decide whether a unit with no decision is in an experiment's traffic.

In a layer, the slots alone keep experiments apart, except in two cases: a slot has changed hands,
or an alias has changed a unit's slot. Only then are the other members' enrolments read.
"""

from service.common.errors import build_invalid_request_error
from service.domain.experiment import Experiment
from service.engine.commands import DeferralError
from service.engine.layer_session import LayerEnrolments
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import ExperimentStatus
from service.store import layers

# Attribute access on an enum class is slow in Python 3.11.
_RUNNING = ExperimentStatus.RUNNING


def admit_unit(work: UnitOfWork, experiment: Experiment, unit: str | None) -> bool:
    """Whether `unit` is in the traffic, as all are once an arm has shipped.

    Raises `DeferralError` if another replica may be enrolling it elsewhere in the layer.
    """
    state, layer = experiment.state, experiment.config.layer
    if state.stopping.result is not None and experiment.serving.shipped_arm is not None:
        return True
    if unit is None:
        if layer and state.status is _RUNNING:
            raise build_invalid_request_error(
                f"unit: is required, because the experiment is in the layer {layer!r}, which keeps "
                "each unit in one experiment"
            )
        return experiment.admission.is_in_traffic(None)
    names = work.names_by_unit.get(unit)
    if not experiment.admission.is_in_traffic(names[0] if names else unit):
        return False
    if not (names or state.rollout.shares_slots) or not layer or state.status is not _RUNNING:
        return True
    enrolments = _find_layer_enrolments(work, experiment, layer)
    if names and not enrolments.is_locked:
        raise DeferralError
    return enrolments.names.isdisjoint(names or (unit,))


def find_unenrolled_keys(work: UnitOfWork, experiment: Experiment) -> set[tuple[int, str]]:
    """Return requested keys of `experiment` that need no lookup, as its layer has no such unit.

    There are none unless the layer's enrolments must be read anyway.
    """
    state, layer = experiment.state, experiment.config.layer
    if not (layer and state.rollout.shares_slots and state.status is _RUNNING):
        return set()
    known_names = _find_layer_enrolments(work, experiment, layer).names | work.names_by_unit.keys()
    return {
        key
        for key in work.requested_unit_keys
        if key[0] == experiment.id and key[1] not in known_names
    }


def is_outside_traffic(work: UnitOfWork, experiment: Experiment, unit: str) -> bool:
    """Whether the traffic or the layer explains why `unit` had no decision for its reward."""
    state, layer, admission = experiment.state, experiment.config.layer, experiment.admission
    names = work.names_by_unit.get(unit, (unit,))
    if admission.was_recently_outside(names[0], state.clock) or not admission.is_in_traffic(
        names[0]
    ):
        return True
    if not (layer and state.status is _RUNNING and (state.rollout.shares_slots or len(names) > 1)):
        return False
    return not _find_layer_enrolments(work, experiment, layer).names.isdisjoint(names)


def _find_layer_enrolments(work: UnitOfWork, experiment: Experiment, layer: str) -> LayerEnrolments:
    """One query serves all the units that this transaction requests from `experiment`."""
    if (enrolments := work.layers.enrolments_by_id.get(experiment.id)) is None:
        units = {name for key, name in work.requested_unit_keys if key == experiment.id}
        names = {name for unit in units for name in work.names_by_unit.get(unit, ())}
        # A further alias can move a person's slot between the requests of two replicas.
        is_locked = bool(names) and layers.try_lock_enrolment(work.connection, layer)
        names.update(units if experiment.state.rollout.shares_slots else ())
        enrolments = work.layers.enrolments_by_id[experiment.id] = LayerEnrolments(
            layers.find_enrolled_units(work.connection, layer, names), is_locked
        )
    return enrolments
