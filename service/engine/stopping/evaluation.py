"""Evaluate the stopping rule on an experiment's evidence, without modifying the experiment."""

from dataclasses import replace
from math import exp

import numpy as np

from policies.core.arrays import Array
from policies.core.stopping_result import StoppingResult, StopReason
from service.domain.experiment import Experiment
from service.domain.log import EvidenceScope
from service.engine.rollout.durations import is_span_too_short
from service.schemas.enums import ArmState, ResultReason

NO_EVIDENCE_DELTA = 0.5
"""Evidence that gives a winner only at this `delta` or above does not support it."""


def compute_verdict(
    experiment: Experiment, is_candidate: Array, scope: EvidenceScope = EvidenceScope.VERDICT
) -> StoppingResult:
    """Evaluate `scope` on the arms in `is_candidate`, keeping what uncounted rewards confirm."""
    verdict = _evaluate_scope(experiment, is_candidate, scope)
    if not _has_uncounted_scope(experiment):
        return verdict
    with_uncounted = _evaluate_scope(experiment, is_candidate, EvidenceScope.WITH_UNCOUNTED)
    has_same_leader = with_uncounted.winner == verdict.winner
    # That scope keeps changing after the stop, so it only has to agree on the direction.
    if experiment.state.result and (
        has_same_leader or _allows_winner(experiment, with_uncounted, int(verdict.winner))
    ):
        return verdict
    is_confirmed = has_same_leader and with_uncounted.reason != StopReason.CONTINUE.value
    uncounted_deficit = with_uncounted.verdict_deficit if has_same_leader else np.inf
    return replace(
        verdict,
        active=verdict.active | with_uncounted.active,
        reason=np.where(is_confirmed, verdict.reason, StopReason.CONTINUE.value),
        evidence_deficit=np.maximum(verdict.evidence_deficit, with_uncounted.evidence_deficit),
        verdict_deficit=np.maximum(verdict.verdict_deficit, uncounted_deficit),
    )


def depends_on_uncounted(experiment: Experiment) -> bool:
    """Whether counting the uncounted rewards would change the winner of a verdict that is due."""
    if not _has_uncounted_scope(experiment):
        return False
    counted, with_uncounted = (
        _evaluate_scope(experiment, experiment.get_candidate_mask(), scope)
        for scope in (EvidenceScope.VERDICT, EvidenceScope.WITH_UNCOUNTED)
    )
    is_due = counted.reason or with_uncounted.reason
    return bool(is_due and counted.winner != with_uncounted.winner)


def could_rejected_rewards_decide(experiment: Experiment) -> bool:
    """Whether the rejected rewards would give a winner if they were resent in a valid form."""
    if not (any(experiment.state.statistics.counts.rejected) and _has_uncounted_scope(experiment)):
        return False
    is_candidate = experiment.get_candidate_mask()
    return bool(_evaluate_scope(experiment, is_candidate, EvidenceScope.WITH_UNCOUNTED).reason)


def get_verdict_arm(experiment: Experiment) -> int | None:
    """Return the result's winner, or the control if the result proves that it should be kept."""
    result = experiment.state.result
    if result and result.reason in (ResultReason.NO_DIFFERENCE, ResultReason.INFERIOR):
        return experiment.design.control_index
    return experiment.serving.winner_index


def is_result_supported(experiment: Experiment) -> bool:
    """Whether the evidence gives the stored verdict. A manual stop needs no evidence."""
    state, winner = experiment.state, get_verdict_arm(experiment)
    if state.result is None:
        return True
    if state.result.reason is ResultReason.GUARDRAIL:
        return has_only_control(experiment)
    if winner is None or state.result.reason is ResultReason.MANUAL:
        return winner is None or not experiment.guardrails.must_block(winner)
    if _is_invalidated(experiment, winner):
        return False
    scopes = {EvidenceScope.VERDICT}
    if state.traffic.revision_count:
        # Overdue rewards are routine, and the rule is valid at any time, so later evidence counts.
        scopes.add(state.statistics.latest_scope)
    is_candidate = _get_claimed_arm_mask(experiment, winner)
    verdicts = (compute_verdict(experiment, is_candidate, scope) for scope in scopes)
    return any(verdict.reason and int(verdict.winner) == winner for verdict in verdicts)


def has_only_control(experiment: Experiment) -> bool:
    """Whether guardrails have blocked every arm other than the control that is not retired."""
    arms = experiment.state.arms
    blocked_count = arms.count(ArmState.BLOCKED)
    return blocked_count > 0 and blocked_count + arms.count(ArmState.RETIRED) == len(arms) - 1


def compute_achieved_delta(experiment: Experiment) -> float:
    """Return the smallest `delta` at which the evidence gives the stored verdict; 1 if unknown."""
    design, winner = experiment.design, get_verdict_arm(experiment)
    if design.stopping is None or design.stopping.type != "betting":
        return 1
    if winner is None or _is_invalidated(experiment, winner):
        return 1
    verdict = compute_verdict(experiment, _get_claimed_arm_mask(experiment, winner))
    if int(verdict.winner) != winner:
        return 1
    return design.delta * exp(verdict.verdict_deficit)


def _get_claimed_arm_mask(experiment: Experiment, winner: int) -> Array:
    """The arms that a verdict for `winner` is about: a win under an objective has only two."""
    design = experiment.design
    is_claimed = ~design.is_retired
    if (
        design.stopping
        and design.stopping.objective != "best_arm"
        and winner != design.control_index
    ):
        is_claimed &= np.isin(np.arange(design.arm_count), (winner, design.control_index))
    return is_claimed


def _allows_winner(experiment: Experiment, with_uncounted: StoppingResult, winner: int) -> bool:
    """Whether the uncounted rewards leave `winner` valid, although it leads no longer."""
    design = experiment.design
    stopping, rule = design.stopping, design.stopping_rule
    assert stopping is not None
    assert rule is not None
    if stopping.objective == "best_arm":
        return bool(rule.has_tolerance and with_uncounted.active[winner])
    evidence = experiment.statistics.evidence.get_scope(EvidenceScope.WITH_UNCOUNTED)
    return bool(design.find_favoured_arms(evidence, ~design.is_retired)[winner])


def _is_invalidated(experiment: Experiment, winner: int) -> bool:
    """Whether a guardrail or the minimum duration rules `winner` out, whatever the evidence.

    A winner was not compared with the arms that were blocked, so it needs them to remain so.
    """
    if is_span_too_short(experiment):
        return True
    state = experiment.state
    has_unblocked_arm = any(
        state.arms[arm] not in (ArmState.BLOCKED, ArmState.RETIRED)
        for arm in state.stopping.excluded_arms
    )
    return has_unblocked_arm or experiment.guardrails.rejects_winner(winner)


def _has_uncounted_scope(experiment: Experiment) -> bool:
    return EvidenceScope.WITH_UNCOUNTED in experiment.state.statistics.extra_scopes


def _evaluate_scope(
    experiment: Experiment, is_candidate: Array, scope: EvidenceScope
) -> StoppingResult:
    evidence = experiment.statistics.evidence.get_scope(scope)
    skipped_decisions = experiment.reward.list_skipped_decisions(scope)
    return experiment.design.evaluate_stopping(evidence, is_candidate, skipped_decisions)
