"""Look up the one decision that a request names."""

from service.common.errors import build_unknown_decision_error, build_unknown_unit_error
from service.domain.crypto import parse_decision_token
from service.domain.decision import Decision
from service.domain.experiment import Experiment


def get_decision_by_unit(experiment: Experiment, unit: str) -> Decision:
    """Return the earliest decision of `unit` or an alias of it, or raise `unknown_unit`."""
    for decision in experiment.log.find_by_unit([unit]):
        return decision
    raise build_unknown_unit_error()


def get_own_decision(experiment: Experiment, unit: str) -> Decision:
    """As `get_decision_by_unit`, but prefer the decision that was made under the name `unit`."""
    if not (decisions := experiment.log.find_by_unit([unit])):
        raise build_unknown_unit_error()
    return next((decision for decision in decisions if decision.unit == unit), decisions[0])


def get_decision_by_token(experiment: Experiment, decision_id: str) -> Decision:
    """Return the decision with `decision_id`, or raise `unknown_decision`."""
    payload = parse_decision_token(decision_id)
    if payload and experiment.crypto.is_authentic(decision_id, payload):
        for decision in experiment.log.find_by_seq([payload.seq]):
            if decision.decided_at == payload.nonce:
                return decision
    raise build_unknown_decision_error()
