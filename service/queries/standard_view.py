"""The view of an ordinary experiment, of which every reader may see everything."""

from service.common.timestamps import to_datetime
from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.domain.state import ExperimentState
from service.engine.stopping import holds
from service.queries import progress, shipping, warnings
from service.queries.metric_warnings import describe_metric_warnings
from service.queries.records import describe_metric_outcomes, describe_outcome
from service.queries.view import ExperimentView, StatusInputs, WarningDetails
from service.schemas.enums import ArmState, ExperimentStatus, WarningCode
from service.schemas.records import Assignment, MetricOutcome
from service.schemas.responses import Progress, StatusDocument


class StandardView(ExperimentView):
    """See `ExperimentView` for the methods."""

    shows_results = True
    is_feature_flag = True

    def count_pending(self, state: ExperimentState) -> int:
        """Count the unreported decisions of `state`.

        Expired ones are excluded, as they have the default as their outcome.
        """
        return state.unreported_count - sum(state.statistics.counts.expired)

    def find_hold(self, experiment: Experiment) -> holds.Hold | None:
        """A stopped experiment has no hold."""
        return None if experiment.state.result else holds.find_hold(experiment)

    def get_allocation(self, experiment: Experiment) -> list[float]:
        """Use the current plan if it is valid, and compute one otherwise."""
        state, is_active = experiment.state, experiment.get_arm_mask(ArmState.ACTIVE)
        plan = state.allocation.plan
        if state.result:
            return shipping.compute_stopped_allocation(experiment)
        if state.status is not ExperimentStatus.RUNNING or not is_active.any():
            only_arm = experiment.select_fallback_arm()
        elif experiment.context_model:
            return list(experiment.context_model.compute_mean_probabilities(is_active))
        elif plan is None or not state.is_plan_valid(plan):
            statistics = experiment.get_arm_statistics()
            needs_control = experiment.guardrails.needs_control()
            new_plan = experiment.design.compute_plan(
                statistics, is_active, needs_control, is_even=experiment.requires_even_split
            )
            return list(new_plan.probabilities)
        elif plan.id is not None:
            return experiment.log.get_sampler(plan.id).probabilities
        else:
            only_arm = plan.deterministic_arm
        return [float(arm == only_arm) for arm in range(len(state.arms))]

    def estimate_progress(self, inputs: StatusInputs) -> Progress:
        """Forecast the reward and the guardrails of `inputs`, and name what else is awaited."""
        return progress.estimate_progress(inputs)

    def describe_warnings(self, inputs: StatusInputs) -> WarningDetails:
        """Return every warning for the experiment of `inputs`, except its named metrics'."""
        experiment = inputs.experiment
        pending_count = self.count_pending(experiment.state)
        return {
            WarningCode.ARM_HARMFUL: warnings.describe_harmful_arms(inputs),
            WarningCode.UNMATCHED_REWARDS: warnings.describe_unmatched_rewards(experiment),
            WarningCode.RESULT_UNSUPPORTED: warnings.describe_unsupported_result(experiment),
            WarningCode.RESULT_CONTRADICTED: shipping.describe_contradicted_result(experiment),
            WarningCode.RESULT_WITHDRAWN: warnings.describe_withdrawn_result(experiment),
            WarningCode.VERDICT_HELD: warnings.describe_hold(inputs),
            WarningCode.SAMPLE_RATIO: warnings.describe_sample_ratio(experiment),
            WarningCode.TIE: warnings.describe_tie(inputs),
            WarningCode.PAUSED_ARM: warnings.describe_paused_arm(experiment),
            WarningCode.CURSOR_HELD: warnings.describe_blocked_cursor(inputs, pending_count),
            WarningCode.NO_LIFT: warnings.describe_missing_lift(experiment),
            WarningCode.REPEATED_UNIT: warnings.describe_repeated_unit(experiment, inputs.now),
        } | describe_metric_warnings(inputs, experiment.reward)

    def complete_status(self, experiment: Experiment, status: StatusDocument) -> None:
        """Set the fields of `status` that say what `experiment` serves outside its enrolment."""
        status.fallback = experiment.arm_names[experiment.select_fallback_arm() or 0]
        if experiment.state.result:
            status.holdback = shipping.describe_holdback(experiment)
            status.progress.waiting_for = shipping.find_serve_wait(experiment)

    def describe_assignment(self, experiment: Experiment, decision: Decision) -> Assignment:
        """Describe `decision` with its arm, its probability and its outcomes."""
        source, value = describe_outcome(experiment, decision)
        assignment = Assignment(
            decision_id=experiment.crypto.issue_token(decision.seq, decision.decided_at),
            arm=experiment.arm_names[decision.arm],
            probability=experiment.log.get_probability(decision),
            decided_at=to_datetime(decision.decided_at),
            outcome=source,
            value=value,
        )
        if experiment.design.metrics:
            (outcomes,) = describe_metric_outcomes(
                experiment, range(decision.seq, decision.seq + 1)
            )
            assignment.metrics = {
                name: MetricOutcome(outcome=source, value=value)
                for name, (source, value) in outcomes.items()
            }
        return assignment
