"""Select the implementations of `ExperimentProtocol` and `ExperimentView` for an experiment."""

from service.domain.experiment import Experiment
from service.domain.state import ExperimentState
from service.engine.protocol import ExperimentProtocol
from service.engine.standard_protocol import StandardProtocol
from service.engine.unit_of_work import UnitOfWork
from service.queries.standard_view import StandardView
from service.queries.view import ExperimentView
from service.trials.protocol import TrialProtocol
from service.trials.view import TrialView


def create_protocol(work: UnitOfWork, experiment: Experiment) -> ExperimentProtocol:
    """Return the rules of `experiment`, bound to `work`."""
    # By the design, because `state.trial` is None until the protocol has initialized it.
    protocol_class = TrialProtocol if experiment.design.trial_procedure else StandardProtocol
    return protocol_class(work, experiment)


def select_view(state: ExperimentState, *, is_unblinded: bool = False) -> ExperimentView:
    """Decide what a caller may see of the experiment with `state`.

    Pass `is_unblinded` only for a read that `operations.blinding` has audited.
    """
    return StandardView() if state.trial is None else TrialView(shows_results=is_unblinded)
