"""Select the plan that a new unit is drawn from, and store new plans."""

from typing import Any

import numpy as np

from policies.core.arrays import Array
from policies.core.plan import Plan
from policies.core.plan_expiry import compute_plan_expiry
from policies.inference.policy_inputs import PolicyInputs
from service.domain.experiment import Experiment
from service.domain.log import PlanRow
from service.domain.sampling import Sampler
from service.domain.state import CurrentPlan
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import ArmState

MAX_RESTRICTED_PLAN_ARMS = 1_000
"""The plans for sets of eligible arms are cached until they hold this many live arms in all."""
RETIRED_ARMS_PER_LIVE_ARM = 50
"""Towards `MAX_RESTRICTED_PLAN_ARMS`, this many retired arms count as one live arm."""
MAX_RESTRICTED_LIFETIME_FACTOR = 3


def select_plan(
    work: UnitOfWork, experiment: Experiment, eligible_arms: frozenset[int] | None
) -> CurrentPlan | None:
    """Return the current plan for `eligible_arms`, or None if none of them is active."""
    state, restricted_plans = experiment.state, experiment.plans_by_eligible_arms
    plan = state.allocation.plan if eligible_arms is None else restricted_plans.get(eligible_arms)
    if plan is not None and state.is_plan_valid(plan):
        return plan
    is_active = experiment.get_arm_mask(ArmState.ACTIVE, eligible_arms=eligible_arms)
    if not is_active.any():
        return None
    if eligible_arms is None:
        plan = state.allocation.plan = _store_new_plan(work, experiment, is_active, None)[0]
        return plan
    live_count = state.live_arm_count
    plan_size = live_count + (len(is_active) - live_count) // RETIRED_ARMS_PER_LIVE_ARM
    if len(restricted_plans) * plan_size >= MAX_RESTRICTED_PLAN_ARMS:
        restricted_plans.clear()
    plan = _store_restricted_plan(work, experiment, is_active, eligible_arms)
    restricted_plans[eligible_arms] = plan
    return plan


def store_contextual_plan(
    work: UnitOfWork,
    experiment: Experiment,
    eligible_arms: frozenset[int] | None,
    context: dict[str, Any],
) -> CurrentPlan | None:
    """Return a plan for one request with `context`, or None if no eligible arm is active.

    `eligible_arms` holds arm indices, and None allows every arm.
    """
    is_active = experiment.get_arm_mask(ArmState.ACTIVE, eligible_arms=eligible_arms)
    if not is_active.any():
        return None
    assert experiment.context_model is not None
    probabilities = experiment.context_model.compute_probabilities(context, is_active)
    return store_plan(work, experiment, Plan(probabilities, probabilities[:0]))


def store_plan(
    work: UnitOfWork,
    experiment: Experiment,
    plan: Plan,
    eligible_arms: frozenset[int] | None = None,
) -> CurrentPlan:
    """Log `plan` under the next sequence number, unless it gives one arm probability 1.

    `eligible_arms` holds the arm indices that its requests allow; None means all.
    """
    state = experiment.state
    expiry = map(int, compute_plan_expiry(plan, state.seq, state.allocation.observed_outcome_count))
    (possible_arms,) = plan.probabilities.nonzero()
    is_eligible = np.full(len(state.arms), eligible_arms is None)
    if eligible_arms is not None:
        is_eligible[list(eligible_arms)] = True
    # Under a deterministic policy, only the stored plan shows that a request was restricted.
    if len(possible_arms) == 1 and (not experiment.design.is_deterministic or is_eligible.all()):
        return CurrentPlan(None, int(possible_arms[0]), *expiry)
    plan_id = state.seq + 1
    sampler = experiment.log.samplers[plan_id] = Sampler(
        plan, is_eligible, experiment.metrics.list_evidence_terms()
    )
    work.new_rows.plans.append(PlanRow(experiment.id, plan_id, len(state.arms), sampler.encode()))
    return CurrentPlan(plan_id, 0, *expiry)


def _store_new_plan(
    work: UnitOfWork, experiment: Experiment, is_active: Array, eligible_arms: frozenset[int] | None
) -> tuple[CurrentPlan, PolicyInputs]:
    experiment.statistics.flush_updates()
    inputs = experiment.design.build_policy_inputs(experiment.get_arm_statistics(), is_active)
    plan = experiment.design.compute_plan_from_inputs(
        inputs, experiment.guardrails.needs_control(), is_even=experiment.requires_even_split
    )
    return store_plan(work, experiment, plan, eligible_arms), inputs


def _store_restricted_plan(
    work: UnitOfWork, experiment: Experiment, is_active: Array, eligible_arms: frozenset[int]
) -> CurrentPlan:
    """A randomized policy's restricted plans share their expensive inputs, and expire together."""
    state, design = experiment.state, experiment.design
    if experiment.shared_policy_inputs and state.is_plan_valid(experiment.shared_policy_inputs[0]):
        first_plan, inputs = experiment.shared_policy_inputs
        computed_plan = design.compute_plan_from_inputs(
            inputs.restrict_to_arms(is_active),
            experiment.guardrails.needs_control(),
            is_even=experiment.requires_even_split,
        )
        plan = store_plan(work, experiment, computed_plan, eligible_arms)
        plan.expires_at_seq = first_plan.expires_at_seq
        plan.expires_at_outcome_count = first_plan.expires_at_outcome_count
        return plan
    plan, inputs = _store_new_plan(work, experiment, is_active, eligible_arms)
    if not design.policy.selects_single_arm(design.reward, design.arm_count):
        # Each set receives only part of the traffic, so with several sets the plans last longer.
        set_count = max(len(experiment.plans_by_eligible_arms), 1)
        extension = min(set_count, MAX_RESTRICTED_LIFETIME_FACTOR) - 1
        outcomes_left = plan.expires_at_outcome_count - state.allocation.observed_outcome_count
        plan.expires_at_seq += extension * (plan.expires_at_seq - state.seq)
        plan.expires_at_outcome_count += extension * outcomes_left
        experiment.shared_policy_inputs = plan, inputs
    return plan
