"""What follows a change in a metric's evidence: a verdict, a guardrail's action, or nothing."""

from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.engine.stopping.contradiction import check_holdback
from service.engine.stopping.guardrails import apply_guardrail
from service.engine.stopping.results import apply_stopping_rule, reevaluate_stopping
from service.engine.stopping.withdrawal import resume_if_overturned
from service.engine.unit_of_work import UnitOfWork


class EvidenceHooks:
    """The hooks of `metric` in `work`. These do nothing, as for a metric that is only reported."""

    def __init__(self, work: UnitOfWork, experiment: Experiment, metric: Metric) -> None:
        self._work, self._experiment, self._metric = work, experiment, metric

    @property
    def checks_during_step(self) -> bool:
        """Whether `after_settlement` runs as the evidence grows, and not only after a step."""
        return False

    def after_settlement(self) -> None:
        """Newly settled outcomes were added to the evidence."""

    def after_revision(self) -> None:
        """A repair or an overdue reward changed outcomes that had settled."""

    def after_provisional_period(self) -> None:
        """The outcomes that settled under a shorter grace have now been waited for."""
        self.after_revision()


class _RewardHooks(EvidenceHooks):
    @property
    def checks_during_step(self) -> bool:
        experiment = self._experiment
        return experiment.design.has_sequential_stopping and experiment.state.result is None

    def after_settlement(self) -> None:
        if self.checks_during_step:
            apply_stopping_rule(self._work, self._experiment)
        else:
            self._work.get_protocol(self._experiment).after_evidence_update()

    def after_revision(self) -> None:
        reevaluate_stopping(self._work, self._experiment)
        check_holdback(self._work, self._experiment, is_revised=True)


class _GuardrailHooks(EvidenceHooks):
    def after_settlement(self) -> None:
        if apply_guardrail(self._work, self._experiment, self._metric, is_revised=False):
            resume_if_overturned(self._work, self._experiment)

    def after_revision(self) -> None:
        apply_guardrail(self._work, self._experiment, self._metric, is_revised=True)

    def after_provisional_period(self) -> None:
        self.after_revision()
        resume_if_overturned(self._work, self._experiment)


def create_evidence_hooks(
    work: UnitOfWork, experiment: Experiment, metric: Metric
) -> EvidenceHooks:
    """Return the hooks of `metric` of `experiment`, bound to `work`."""
    if metric.is_reward:
        return _RewardHooks(work, experiment, metric)
    hooks_class = _GuardrailHooks if metric.design.guardrail else EvidenceHooks
    return hooks_class(work, experiment, metric)
