"""Access the parts of an experiment that exist only if it is a trial."""

from policies.trial.procedure import TrialProcedure
from service.domain.experiment import Experiment
from service.domain.state import ExperimentState
from service.domain.trial_state import TrialState


def get_trial_state(state: ExperimentState) -> TrialState:
    """Return the trial's part of `state`."""
    assert state.trial is not None
    return state.trial


def get_procedure(experiment: Experiment) -> TrialProcedure:
    """Return the allocation and analysis rules of the trial `experiment`."""
    assert experiment.design.trial_procedure is not None
    return experiment.design.trial_procedure


def count_pending_outcomes(state: ExperimentState) -> int:
    """Count the participants in `state` whose outcome is neither reported nor marked missing."""
    return state.unreported_count - get_trial_state(state).missing_count
