"""Applies the stopping rule to a group of runs, and selects the arms for unenrolled requests."""

import numpy as np

from policies.core.arrays import Array
from policies.core.stopping_result import StoppingResult, StopReason
from policies.experiment.design import Design
from policies.experiment.fallback import NO_ARM, find_fallback_leader, select_designated_arm
from policies.experiment.holds import have_means_moved, requires_stationarity_test
from policies.simulation.bandit.state import GroupState


def apply_stopping_rule(design: Design, state: GroupState, runs: Array) -> Array:
    """Apply the stopping rule of `design` to `runs`; record eliminations and winners in `state`.

    Returns the runs whose active arms changed.
    """
    evidence, active = state.get_evidence(runs), state.active[runs]
    result = design.evaluate_stopping(evidence, active)
    result = state.duration_hold.hold_result(runs, evidence, active, result)
    return record_stopping_result(design, state, runs, result)


def record_stopping_result(
    design: Design, state: GroupState, runs: Array, result: StoppingResult
) -> Array:
    """Record in `state` the eliminations and winners of `result`, for `runs` of `design`.

    Returns the runs whose active arms changed.
    """
    changed_runs = runs[(result.active != state.active[runs]).any(axis=-1)]
    state.active[runs] = result.active
    has_verdict = result.reason != StopReason.CONTINUE.value
    if has_verdict.any() and state.periods and requires_stationarity_test(design):
        periods = state.periods.build_statistics(runs[has_verdict])
        settled_moments = state.get_evidence(runs[has_verdict]).moments
        has_verdict[has_verdict.copy()] = ~have_means_moved(
            design, periods, state.cursor, settled_moments
        )
    if has_verdict.any():
        stopped_runs, arm_indices = runs[has_verdict], result.winner[has_verdict]
        reasons = [StopReason(value) for value in result.reason[has_verdict].tolist()]
        has_winner = [reason.has_winner for reason in reasons]
        state.winner[stopped_runs] = np.where(has_winner, arm_indices, NO_ARM)
        final_arms = design.control_index if _is_notifying(design) else arm_indices
        state.stop_runs(stopped_runs, final_arms, [reason.wire_name for reason in reasons])
    return np.asarray(changed_runs)


def stop_closed_runs(design: Design, state: GroupState) -> None:
    """Stop every run of `state` that is still running, without a winner.

    Each serves its fallback arm under `design` from now on.
    """
    runs, all_arms = state.running, np.ones(design.arm_count, dtype=bool)
    final_arms = select_fallback_arms(design, state, runs, all_arms)
    state.stop_runs(runs, final_arms, state.timeline.closing_reason)


def select_fallback_arms(design: Design, state: GroupState, runs: Array, eligible: Array) -> Array:
    """Return the fallback arm under `design` of each of the `runs` of `state`.

    It serves the unenrolled requests that allow the arms in the mask `eligible`.
    """
    final_arm, control_index = state.final_arm[runs], design.control_index
    lacks_final_arm = (final_arm == NO_ARM) | ~eligible[final_arm]
    if not lacks_final_arm.any():
        return final_arm
    active = state.active[runs] & eligible
    winner = np.where(lacks_final_arm, NO_ARM, final_arm)
    prefers_control = active[:, control_index] | (_is_notifying(design) & eligible[control_index])
    arm_indices: Array = select_designated_arm(NO_ARM, winner, control_index, prefers_control)
    if (needs_leader := arm_indices == NO_ARM).any():
        servable = eligible & ~state.is_blocked[runs]
        # The service serves no arm if all eligible ones are blocked; that counts as the control.
        servable[:, control_index] |= ~servable.any(axis=-1)
        statistics = state.get_statistics(runs[lacks_final_arm])
        leaders = find_fallback_leader(
            design, statistics, active[lacks_final_arm], servable[lacks_final_arm]
        )
        arm_indices[needs_leader] = leaders[needs_leader[lacks_final_arm]]
    return arm_indices


def _is_notifying(design: Design) -> bool:
    return design.stopping is not None and design.stopping.action == "notify"
