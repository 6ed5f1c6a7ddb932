"""`Design`: the statistical operations of one experiment, for the service and the simulator."""

from dataclasses import replace

import numpy as np

from policies.allocation.contextual_policy import ContextualPolicy
from policies.allocation.explore_then_commit import ExploreThenCommit
from policies.allocation.objective_shares import allocate_for_objective
from policies.allocation.policy import Policy, compute_extended_plan_limits, truncate_to_count
from policies.allocation.uniform import Uniform
from policies.context.features import FeatureEncoder
from policies.core.arrays import Array, get_argmax_mask, normalize_weights
from policies.core.evidence import Evidence
from policies.core.plan import Plan
from policies.core.statistics import ArmStatistics
from policies.core.stopping_result import StoppingResult, StopReason
from policies.experiment.arm_limits import ArmStorage, validate_live_arm_count
from policies.experiment.metric_design import MetricDesign
from policies.experiment.options import Options
from policies.experiment.safety_limits import apply_control_floor, cap_harmful_arms
from policies.inference import pairs
from policies.inference.evidence_terms import compute_evidence_terms
from policies.inference.missing_outcomes import match_lifetime_rates
from policies.inference.policy_inputs import PolicyInputs
from policies.stopping import RULES_BY_TYPE_AND_OBJECTIVE
from policies.stopping.best_arm import BestArmRule
from policies.stopping.objective import ObjectiveRule
from policies.stopping.rule import StoppingRule
from policies.trial.config import Trial
from policies.trial.procedure import InterimAnalysis, TrialProcedure


class Design(MetricDesign):
    """The policy, reward family, stopping rule and trial procedure that `options` specify.

    `control_index` is the control's index in `arm_names`. `is_retired` is a mask of the retired
    and the blocked arms, or None if no arm was ever added, retired or blocked. The constructor
    resolves the defaults of `options` and raises ValueError if they are inconsistent.
    `storage` is that of a stored experiment. Without it, the arms must be within the limits.

    The inherited attributes describe the reward. `metrics` has the named metrics, in order.
    """

    def __init__(
        self,
        options: Options,
        arm_names: list[str],
        control_index: int = 0,
        is_retired: Array | None = None,
        storage: ArmStorage | None = None,
    ) -> None:
        options.resolve_defaults(arm_names)
        policy, arm_count = options.policy, len(arm_names)
        if storage is None:
            validate_live_arm_count(options, arm_count)
            storage = ArmStorage()
        super().__init__(options, None, arm_count, control_index, storage)
        self.policy, self.stopping, self.arm_names = policy, options.stopping, arm_names
        self.has_amended_arms = is_retired is not None
        self.is_retired = np.zeros(arm_count, dtype=bool) if is_retired is None else is_retired
        self.metrics = [
            MetricDesign(options, name, arm_count, control_index, storage)
            for name in options.metrics or ()
        ]
        self.has_guardrails = bool(options.guardrail_names)

        self.priors = policy.build_scaled_priors(self.reward, arm_names)
        self.contextual_policy = policy if isinstance(policy, ContextualPolicy) else None
        self.stopping_rule = rule = self._create_stopping_rule()
        self.requires_control = self.has_guardrails or bool(
            self.stopping and self.stopping.refers_to_control
        )
        """Whether the control must not be paused or retired."""
        if options.features:
            self.feature_encoder = FeatureEncoder(options.features)
        self.trial_procedure: TrialProcedure | None = None

        self.max_samples = self.stopping.max_samples if self.stopping else None
        self.corrects_dispersion = True
        self.applies_safety_limits = self.tracks_pairwise_sums and not isinstance(policy, Uniform)
        """Whether plans have the cap on harmful arms and the control's floor."""
        # An arm that remains only because the others were retired has not been shown to be best.
        remaining_arm_count = arm_count - int(self.is_retired.sum())
        self.is_tested = self.has_sequential_stopping = rule is not None and remaining_arm_count > 1
        self.tracks_evidence_after_stop = self.tracks_pairwise_sums or self.has_sequential_stopping
        self.allows_skipped_decisions &= rule is None or rule.allows_skipped_decisions
        self._extend_evidence_layout()
        if options.trial:
            self._configure_trial(options.trial)

    def _configure_trial(self, trial: Trial) -> None:
        """Override every attribute in which a trial differs from a standard experiment."""
        self.trial_procedure = TrialProcedure(
            trial, self.policy, self.arm_count, self.control_index
        )
        self.max_samples = trial.max_participants
        # A trial is analysed only at its looks.
        self.is_tested = self.has_sequential_stopping = False
        self.tracks_evidence_after_stop = False
        self.allows_skipped_decisions = False
        # Its analyses use the outcomes as recorded, with no correction outside the protocol.
        self.period_schedule = None
        self.limits_outliers = False
        self.corrects_dispersion = False
        self.matches_exposures = False
        self.applies_safety_limits = False
        self.evidence_layout.pop("centres", None)
        if isinstance(self.stopping_rule, BestArmRule):
            # Published bundles must replay to the same result, and they assume no minimum.
            self.stopping_rule.min_arm_outcomes = 0

    def _create_stopping_rule(self) -> StoppingRule | None:
        if not (self.stopping and self.stopping.type):
            return None
        assert isinstance(self.policy, Policy)  # `Options` rejects a contextual policy here.
        rule_class = RULES_BY_TYPE_AND_OBJECTIVE[self.stopping.type, self.stopping.objective]
        rule = rule_class(
            self.stopping, self.reward, self.policy, self.arm_count, self.control_index
        )
        rule.paired_arms = self.paired_arms
        if self.has_amended_arms:
            rule.apply_arm_amendments(self.is_retired)
        return rule

    def _extend_evidence_layout(self) -> None:
        """Add the parts that the stopping rule and a contextual policy read."""
        layout = self.evidence_layout
        if self.stopping_rule:
            layout.update(self.stopping_rule.get_evidence_layout())
        if self.feature_encoder and self.is_contextual:
            gram_size = len(self.feature_encoder.column_names) + 1
            layout["gram"] = (self.arm_count, gram_size, gram_size)
        if "pairs" in layout and self.paired_arms.is_complete:
            del layout["control"]

    def build_policy_inputs(
        self, statistics: ArmStatistics, active: Array, *, adjusts_baseline: bool = False
    ) -> PolicyInputs:
        """Return the policy's inputs from `statistics`, for a choice among the `active` arms.

        `adjusts_baseline` removes a time-varying base rate even if the policy itself does not.
        """
        return PolicyInputs(
            self.reward,
            statistics,
            active,
            self.priors,
            self.stopping_rule.estimate_tolerance(statistics) if self.stopping_rule else 0,
            adjusts_baseline=adjusts_baseline or self.policy.adjusts_baseline,
            corrects_dispersion=self.corrects_dispersion,
        )

    def compute_plan(
        self,
        statistics: ArmStatistics,
        active: Array,
        needs_control: Array | bool = False,
        *,
        is_even: bool = False,
    ) -> Plan:
        """Return a non-contextual policy's plan for the `active` arms, from `statistics`.

        `needs_control` and `is_even` are as in `compute_plan_from_inputs`.
        """
        inputs = self.build_policy_inputs(statistics, active)
        return self.compute_plan_from_inputs(inputs, needs_control, is_even=is_even)

    def compute_plan_from_inputs(
        self, inputs: PolicyInputs, needs_control: Array | bool = False, *, is_even: bool = False
    ) -> Plan:
        """Return the policy's plan for `inputs`. The policy must not be contextual.

        `needs_control`, one flag or one for each experiment, gives the control a minimum share.
        It always has one if the stopping rule needs its outcomes. `is_even` replaces the shares
        of a randomized policy that follows the objective with equal ones, before the safety limits.
        """
        policy, rule, control_index = self.policy, self.stopping_rule, self.control_index
        assert isinstance(policy, Policy)
        target_shares = None
        if isinstance(rule, ObjectiveRule) and policy.follows_objective:
            bound = (rule.win_bound + rule.elimination_bound) / 2 * inputs.tolerance
            target_shares = allocate_for_objective(inputs, control_index, bound)
        probabilities, *limits = policy.allocate_with_limits(inputs, target_shares)
        if rule and rule.needs_control:
            needs_control = True
        if self.applies_safety_limits:
            if is_even and policy.follows_objective:
                probabilities = normalize_weights(inputs.active * 1.0)
            probabilities = cap_harmful_arms(probabilities, inputs, policy, control_index)
            if needs_control is not False:
                probabilities = apply_control_floor(
                    probabilities, inputs.active, policy.min_share, control_index, needs_control
                )
        return self.build_plan(inputs, probabilities, *limits).replace_non_finite(inputs.active)

    def build_holdback_plan(self, statistics: ArmStatistics, arm_index: Array | int) -> Plan:
        """Return a plan with half on the control and half on `arm_index`, for each experiment.

        Its evidence terms and limits are from `statistics`.
        """
        indices = np.broadcast_to(np.arange(self.arm_count), statistics.decision_counts.shape)
        active = (indices == np.asarray(arm_index)[..., None]) | (indices == self.control_index)
        inputs = self.build_policy_inputs(statistics, active)
        limits = map(truncate_to_count, compute_extended_plan_limits(inputs))
        plan = self.build_plan(inputs, normalize_weights(active * 1.0), *limits)
        return plan.replace_non_finite(active)

    def build_plan(
        self,
        inputs: PolicyInputs,
        probabilities: Array,
        max_decision_count: Array | int = 1,
        max_outcome_count: Array | int = 1,
    ) -> Plan:
        """Return a plan with the given `probabilities`, and evidence terms from `inputs`.

        It expires after `max_decision_count` decisions or `max_outcome_count` observed outcomes.
        """
        if self.tracks_pairwise_sums:
            evidence_terms = compute_evidence_terms(
                inputs, probabilities, includes_rivals="rivals" in self.evidence_layout
            )
        else:
            evidence_terms = probabilities[..., :0]
        return Plan(probabilities, evidence_terms, max_decision_count, max_outcome_count)

    def find_leader(self, statistics: ArmStatistics, active: Array) -> Array:
        """Return the index of the `active` arm with the best posterior mean given `statistics`."""
        score = self.build_policy_inputs(statistics, active).posterior_score
        return np.asarray(get_argmax_mask(score, active).argmax(axis=-1))

    def evaluate_stopping(
        self, evidence: Evidence, active: Array, skipped_decisions: pairs.SkippedDecisions = ()
    ) -> StoppingResult:
        """Apply the stopping rule to `evidence`, for the `active` arms.

        `skipped_decisions` are the pending decisions that settlement has skipped. Under
        explore_then_commit, every stop is a commitment.
        """
        assert self.stopping_rule is not None
        result = self.stopping_rule.evaluate_evidence(evidence, active, skipped_decisions)
        if not isinstance(self.policy, ExploreThenCommit):
            return result
        has_stopped = result.reason != StopReason.CONTINUE.value
        reason = np.where(has_stopped, StopReason.COMMITTED.value, StopReason.CONTINUE.value)
        return replace(result, reason=reason)

    def find_favoured_arms(self, evidence: Evidence, active: Array) -> Array:
        """Return a mask of the `active` arms that could be the answer on the point estimates.

        The estimates are from `evidence`. The control stands for a verdict without a winner.
        """
        assert self.stopping_rule is not None
        has_outcomes = evidence.reported_counts > 0
        return self.stopping_rule.find_favoured_arms(evidence, active & has_outcomes)

    def run_interim_analysis(
        self, statistics: ArmStatistics, evidence: Evidence, active: Array
    ) -> InterimAnalysis:
        """Analyse a trial's `active` arms at a look, from their `statistics`.

        If the trial has a stopping rule, that rule decides, from `evidence`.
        """
        assert self.trial_procedure is not None
        inputs = self.build_policy_inputs(statistics, active)
        analysis = self.trial_procedure.run_interim_analysis(inputs)
        if self.stopping_rule is None:
            return analysis
        result = self.evaluate_stopping(match_lifetime_rates(evidence), active)
        return self.trial_procedure.apply_stopping_result(analysis, result, active)

    def get_guarantee(self, evidence: Evidence) -> str:
        """Return the kind of error guarantee that a result based on `evidence` has."""
        if self.stopping_rule:
            return self.stopping_rule.get_guarantee(evidence)
        is_calibrated = self.trial_procedure and self.trial_procedure.config.calibration
        return "simulated" if is_calibrated else "none"
