"""Change the slots that an experiment admits, and keep its layer up to date."""

from service.common.errors import Problem
from service.domain.experiment import Experiment
from service.domain.rollout.slots import convert_share_to_count, intersect_slots
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import ExperimentStatus


def claim_traffic(work: UnitOfWork, experiment: Experiment, traffic: float) -> None:
    """Reserve the share `traffic` in the layer of `experiment`, if any. Can raise `layer_full`."""
    if experiment.config.layer:
        layer, rollout = work.layers.lock_layer(experiment.config.layer), experiment.state.rollout
        slot_count = convert_share_to_count(traffic)
        rollout.layer_slots = layer.claim_slots(
            experiment.id, rollout.layer_slots or [], slot_count
        )
        rollout.shares_slots = layer.has_shared_slots(experiment.id)


def change_traffic(work: UnitOfWork, experiment: Experiment, traffic: float) -> None:
    """Prepare `experiment` for a configuration with `traffic`. If this raises, nothing changed."""
    state, rollout, previous_slots = (
        experiment.state,
        experiment.state.rollout,
        experiment.admission.slots,
    )
    if state.result is None:
        claim_traffic(work, experiment, traffic)
    if traffic > experiment.config.traffic:
        if rollout.earlier_slots is not None and state.clock <= rollout.earlier_slots_expire_at:
            previous_slots = intersect_slots(previous_slots, rollout.earlier_slots)
        reward, metrics = experiment.reward, experiment.config.metrics
        max_delay = max(
            metric.window + max(metric.grace, reward.deadlines.grace) for metric in metrics
        )
        rollout.earlier_slots = previous_slots
        rollout.earlier_slots_expire_at = state.clock + max_delay


def release_traffic(work: UnitOfWork, experiment: Experiment) -> None:
    """Free the share of the stopped or deleted `experiment` in its layer, if it has one.

    A holdback enrols units from the whole layer, so it rules out resuming there.
    """
    if not experiment.config.layer:
        return
    state, exists = experiment.state, experiment not in work.deleted
    can_resume = (
        state.status is ExperimentStatus.STOPPED
        and state.stopping.status_before_stop is not None
        and state.stopping.served_arm is None
        and state.rollout.holdback is None
    )
    work.layers.lock_layer(experiment.config.layer).release_slots(
        experiment.id,
        can_resume=exists and can_resume,
        keeps_units=exists and experiment.serving.keeps_enrolled_units,
    )


def reclaim_traffic(work: UnitOfWork, experiment: Experiment) -> bool:
    """Take back the share of the stopped `experiment`. False if its layer does not allow that."""
    if not experiment.config.layer:
        return True
    member = work.layers.lock_layer(experiment.config.layer).members.get(experiment.id)
    if member is None or not member.can_resume:
        return False
    try:
        claim_traffic(work, experiment, experiment.config.traffic)
    except Problem:  # The traffic was raised after the stop.
        return False
    return True
