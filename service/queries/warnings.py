"""Warnings about an experiment's arms, units and verdict. Each function returns a text, or None."""

import numpy as np

from policies.inference.harm import find_harmful_arms
from policies.reporting.diagnostics import find_outlier_arm
from policies.reporting.tie import find_tie
from service.common.timestamps import SECOND, format_timestamp
from service.domain.experiment import Experiment
from service.domain.repeated_units import is_placeholder
from service.engine.stopping.evaluation import NO_EVIDENCE_DELTA, compute_achieved_delta
from service.queries.metric_warnings import join_arm_phrases
from service.queries.view import StatusInputs
from service.queries.waiting import compares_with_control, find_blocking_decision, find_hold_wait
from service.schemas.enums import ArmState, ExperimentStatus, WaitReason

REPEATED_UNIT_WARNING_DURATION = 86_400 * SECOND
VERDICT_HELD_REASONS = (
    WaitReason.REPORTS_OUTSTANDING,
    WaitReason.REPORTS_LOST,
    WaitReason.UNCOUNTED_REWARDS,
    WaitReason.MEANS_MOVED,
)
UNSUPPORTED_RESULT_TEXT = (
    "The data changed after the stop, and no longer gives this result its guarantee."
)
SUPERIORITY_ADVICE = (
    ' To keep the control unless an arm is shown to be better, clone it with "objective": '
    '"superiority" and, as its tolerance, the smallest lift that matters.'
)


def describe_unsupported_result(experiment: Experiment) -> str | None:
    """Warn that the evidence no longer gives the stored result."""
    if not experiment.state.stopping.is_unsupported:
        return None
    winner = experiment.serving.winner_index
    if winner is not None and experiment.state.arms[winner] is ArmState.BLOCKED:
        advice = "The winner has since breached a guardrail, and is no longer served."
    elif (delta := compute_achieved_delta(experiment)) < NO_EVIDENCE_DELTA:
        advice = f"It still gives the same verdict at a delta of {delta * 1.005:.3g}."
    else:
        advice = "The stored result is unchanged. Clone the experiment to test again."
    return f"{UNSUPPORTED_RESULT_TEXT} {advice}"


def describe_withdrawn_result(experiment: Experiment) -> str | None:
    """Warn that overdue rewards or a guardrail have overturned the result of `experiment`."""
    if experiment.state.stopping.withdrawn_result is None:
        return None
    return (
        "Outcomes that arrived or settled after the stop overturned the result, on the reward or "
        "on a guardrail. It is withdrawn, and the experiment has resumed until there is a new one."
    )


def describe_hold(inputs: StatusInputs) -> str | None:
    """Warn of a hold in `inputs` that the caller can act on, and that no other warning covers."""
    wait = find_hold_wait(inputs)
    return wait.detail if wait and wait.reason in VERDICT_HELD_REASONS else None


def describe_harmful_arms(inputs: StatusInputs) -> str | None:
    """Warn of active arms in `inputs` whose outcomes so far are far worse than the control's."""
    experiment, design = inputs.experiment, inputs.experiment.design
    if experiment.state.status is not ExperimentStatus.RUNNING:
        return None
    is_active = experiment.get_arm_mask(ArmState.ACTIVE)
    statistics = experiment.get_arm_statistics()
    is_harmful = is_active & find_harmful_arms(design.reward, statistics, design.control_index)
    if not is_harmful.any():
        return None
    max_reduced_share = max(design.policy.min_share, 0.5 / is_active.sum()) + 1e-9
    phrases = []
    for arm in is_harmful.nonzero()[0]:
        share = inputs.allocation[arm]
        is_reduced = design.applies_safety_limits and share <= max_reduced_share
        action = f"cut to {share:.1%}" if is_reduced else "not cut"
        phrases.append(f"{experiment.arm_names[arm]!r} (its share is {action})")
    comparison = "under half" if design.reward.goal == "maximize" else "over twice"
    return (
        f"On the outcomes so far, the mean is {comparison} the control's for "
        f"{join_arm_phrases(phrases)}. The rewards may only be slower, so this eliminates no arm, "
        "and a share returns if its arm recovers. Pause or retire an arm that is broken."
    )


def describe_sample_ratio(experiment: Experiment) -> str | None:
    """Warn that an arm's decision count is improbable under its logged probabilities."""
    counts = experiment.state.statistics.counts
    total = sum(counts.decisions)
    mean_probabilities = np.array(counts.expected_decisions) / max(total, 1)
    if (arm := find_outlier_arm(np.array(counts.decisions), total, mean_probabilities)) is None:
        return None
    return (
        f"{experiment.arm_names[arm]!r} has {counts.decisions[arm]} of {total} decisions, where "
        f"its logged probabilities give about {counts.expected_decisions[arm]:.0f}. Voids that "
        "depend on the arm cause this, and bias the comparison. If there were none, run "
        "`armwise verify`."
    )


def describe_unmatched_rewards(experiment: Experiment) -> str | None:
    """Warn that most rewards name units that are not enrolled."""
    state = experiment.state
    unmatched_count = state.traffic.unmatched_count
    matched_count = state.traffic.late_count + state.statistics.reward_count
    if state.status is not ExperimentStatus.RUNNING or unmatched_count < max(20, matched_count + 1):
        return None
    return (
        f"{unmatched_count} of {unmatched_count + matched_count} rewards were for units that are "
        "not enrolled. Unless most of your users never reach this experiment, check that /choose "
        "and /reward get the same unit."
    )


def describe_tie(inputs: StatusInputs) -> str | None:
    """Warn that the two leading arms are too close for a verdict to come soon.

    Returns None if they are not, if `inputs` has no report, or during the minimum duration.
    """
    experiment = inputs.experiment
    state, design = experiment.state, experiment.design
    has_limit = design.max_samples or experiment.config.max_duration
    is_open_ended = design.has_sequential_stopping and not has_limit
    if state.status is not ExperimentStatus.RUNNING or not is_open_ended or inputs.report is None:
        return None
    if inputs.duration_hold:
        return None
    tie = find_tie(
        design,
        state.statistics.counts.to_arm_statistics(),
        experiment.statistics.evidence.get_scope(),
        experiment.get_candidate_mask(),
        experiment.reward.list_skipped_decisions(),
        inputs.report.remaining_samples,
    )
    if tie is None:
        return None
    leader, runner_up = (design.arm_names[arm] for arm in (tie.leader_index, tie.runner_up_index))
    return (
        f"After {state.statistics.settled_count} outcomes, the data rule out a lift of "
        f"{tie.useful_lift:.2g} or more between {leader!r} and {runner_up!r}, and a verdict needs "
        f"many more. A tolerance of {tie.tolerance * 1.05:.2g} would end it on this data. If so "
        "small a difference does not matter, stop it manually, or clone it with that tolerance."
        f"{'' if compares_with_control(experiment) else SUPERIORITY_ADVICE}"
    )


def describe_paused_arm(experiment: Experiment) -> str | None:
    """Warn that a paused arm can prevent a verdict."""
    state, has_rule = experiment.state, experiment.design.has_sequential_stopping
    if state.result or ArmState.PAUSED not in state.arms or not has_rule:
        return None
    exception = " or another arm wins" if compares_with_control(experiment) else ""
    return (
        f"{experiment.arm_names[state.arms.index(ArmState.PAUSED)]!r} is paused, and collects no "
        f"evidence. Unless it is already ruled out{exception}, there is no verdict until it is "
        "resumed or retired."
    )


def describe_blocked_cursor(inputs: StatusInputs, pending_count: int) -> str | None:
    """Warn that rewards are waiting behind one of the `pending_count` decisions.

    Returns None if that decision's deadline has passed at `inputs.now`.
    """
    if not pending_count or (blocker := find_blocking_decision(inputs)) is None:
        return None
    reward = inputs.experiment.reward
    deadline = inputs.get_deadline(reward, blocker.decided_at)
    waiting_count = sum(reward.statistics.state.counts.unsettled_rewards)
    return (
        f"The evidence waits for decision {blocker.seq}, made at "
        f"{format_timestamp(blocker.decided_at)}, until it is rewarded or its window and grace end "
        f"at {format_timestamp(deadline)}. {pending_count} decisions are pending, and "
        f"{waiting_count} later rewards are unsettled. Report every outcome, zeros too, to get a "
        "verdict sooner."
    )


def describe_missing_lift(experiment: Experiment) -> str | None:
    """Explain why a deterministic policy has no lift."""
    if not experiment.design.is_deterministic or experiment.design.is_contextual:
        return None
    return (
        "This policy is deterministic, so arms are never compared on the same decisions, and no "
        "lift interval would stay valid. Use a randomized policy, such as thompson, to get one."
    )


def describe_repeated_unit(experiment: Experiment, now: int) -> str | None:
    """Warn that, in the day before `now`, one unit of `experiment` repeated too often."""
    seq, detected_at = experiment.state.traffic.repeated_unit or (0, 0)
    if not seq or now - detected_at > REPEATED_UNIT_WARNING_DURATION:
        return None
    unit = experiment.log.get_decision(seq).unit
    # Warnings go to webhooks and cannot be erased, so they never contain a real identifier.
    subject = f"The unit of decision {seq}"
    if unit is not None and is_placeholder(unit):
        subject = f"The unit {unit!r} looks like a placeholder for a missing ID, and"
    return (
        f"{subject} is sent to /choose far more often than one user would be. All who share a "
        "unit get one arm and count as one decision. Send each user's own ID, or no unit."
    )
