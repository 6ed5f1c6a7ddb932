"""Build the text that states what a result does and does not claim.

The texts are stored in results, and replaying a trial's bundle compares them: do not reword them.
"""

from collections.abc import Sequence

from policies.core.evidence import Evidence
from policies.core.stopping_result import StopReason
from policies.experiment.design import Design
from policies.inference.pairs import SkippedDecisions
from policies.reporting.guardrail_statement import describe_guardrails
from policies.reporting.lifts import estimate_lifts
from policies.reporting.objective_statement import describe_objective_verdict, format_tolerance
from policies.rewards.bounded import Bounded
from policies.rewards.family import RewardFamily
from policies.stopping.rule import Stopping
from policies.trial.config import Trial

VERDICTS_WITHOUT_WINNER = (StopReason.NO_DIFFERENCE.wire_name, StopReason.INFERIOR.wire_name)
DURATION_UNIT_SECONDS = {"day": 86_400, "hour": 3_600, "minute": 60}


def build_statement(
    design: Design,
    evidence: Evidence,
    reason: str,
    winner: str | None,
    skipped_decisions: SkippedDecisions = (),
    *,
    span: tuple[str, str] | None = None,
    blocked_arms: Sequence[str] = (),
) -> str:
    """Return the statement for a stop with this `reason`. `winner` is an arm's name, or None.

    `design` and `evidence` determine the guarantee and its assumptions. `skipped_decisions` affect
    only the note that the winner's lift interval includes 0. `span` is the formatted times of the
    first and the last decision in `evidence`. `blocked_arms` names those that guardrails blocked.
    """
    sentences = [
        _describe_verdict(design, evidence, reason, winner, skipped_decisions, blocked_arms)
    ]
    if design.trial_procedure:
        return sentences[0]
    is_manual = reason == "manual"
    sentences += describe_guardrails(design, None if is_manual else winner, blocked_arms)
    if span and not is_manual:
        sentences.append(
            f"The evidence is from the decisions made from {span[0]} to {span[1]}, and nothing is "
            "claimed about other times."
        )
    return " ".join(sentences)


def _describe_verdict(
    design: Design,
    evidence: Evidence,
    reason: str,
    winner: str | None,
    skipped_decisions: SkippedDecisions,
    blocked_arms: Sequence[str],
) -> str:
    reward, stopping, procedure = design.reward, design.stopping, design.trial_procedure
    metric = _describe_metric(reward)
    if reason == "manual":
        outcome = "No winner was named" if winner is None else f"{winner} was named the winner"
        return f"Stopped by hand. {outcome}, and nothing is claimed about the {metric}."
    if reason == "guardrail":
        return f"Only the control remains. No winner was shown on {metric}."
    if procedure and not (design.stopping_rule and winner):
        return _build_trial_statement(procedure.config, reason, winner, metric)
    is_verdict = winner is not None or reason in VERDICTS_WITHOUT_WINNER
    if stopping is None or not is_verdict:
        cause = "The experiment reached its maximum duration. " if reason == "max_duration" else ""
        return (
            f"{cause}No winner was shown on {metric}. That does not mean that the arms are equal: "
            "the lift intervals say how far apart they may be."
        )
    superlative = "highest" if reward.goal == "maximize" else "lowest"
    guarantee = design.get_guarantee(evidence)
    if guarantee == "none":
        return (
            f"{winner} had the {superlative} {metric} when exploring ended. No error rate is "
            "claimed."
        )
    error_rate = _format_error_rate(stopping, guarantee)
    if stopping.objective == "best_arm":
        subject = "No remaining arm" if blocked_arms else "No arm"
        sentences = _describe_best_arm(design, reason, winner, subject, error_rate)
    else:
        stop_reason = StopReason[reason.upper()]
        sentences = describe_objective_verdict(design, stop_reason, winner, metric, error_rate)
    sentences += _list_assumptions(design, evidence, guarantee)
    if design.has_amended_arms:
        changes = "blocked, added or retired" if blocked_arms else "added or retired"
        sentences.append(
            f"Arms were {changes}: the claim is among those that remain, and each such change can "
            "add that error rate once more."
        )
    if winner and reason in ("best_arm", "superiority") and not procedure:
        lifts = estimate_lifts(design, evidence, skipped_decisions)
        _, low, high = lifts[design.arm_names.index(winner)]
        if low <= 0 <= high:
            sentences.append(
                "The winner's lift interval still reaches 0: it guards both sides, and rests on "
                "one pair of arms alone."
            )
    return " ".join(sentences)


def _describe_best_arm(
    design: Design, reason: str, winner: str | None, subject: str, error_rate: str
) -> list[str]:
    """Return the claim about `winner`, which starts with `subject`, and its `error_rate`."""
    assert design.stopping is not None
    metric, tolerance = _describe_metric(design.reward), format_tolerance(design.stopping)
    is_maximized = design.reward.goal == "maximize"
    if design.trial_procedure:
        # Published bundles contain this wording.
        claim = f"{winner} has the {'highest' if is_maximized else 'lowest'} {metric}."
    elif reason == "within_tolerance" or (reason == "committed" and tolerance):
        claim = f"{subject} beats {winner} by more than {tolerance} on {metric}."
    else:
        # The rule bounds the probability that the winner is worse, so another arm may equal it.
        claim = f"{subject} has a {'higher' if is_maximized else 'lower'} {metric} than {winner}."
    error = f"trails by more than {tolerance}" if tolerance else "is worse"
    sentences = [claim, f"This procedure names an arm that {error} in {error_rate}."]
    if design.stopping_rule and design.stopping_rule.needs_control:
        sentences.append(
            "Between two arms other than the control, that mean is its average over the experiment."
        )
    return sentences


def describe_trend(factor: float, shift: float) -> str:
    """Return a phrase for a change in the means: by `shift` if nonzero, else by `factor`."""
    return f"by {shift:+.3g}" if shift else f"by a factor of {factor:.3g}"


def _build_trial_statement(trial: Trial, reason: str, winner: str | None, metric: str) -> str:
    if reason == "equivalence" and trial.equivalence:
        return (
            f"Every arm that was not futile is within {trial.equivalence.margin:g} of the control "
            f"on {metric}, with a posterior probability of {trial.equivalence.probability:g} or "
            "more. No error rate is claimed for that."
        )
    if winner is None:
        outcome = "stopped for futility" if reason == "futility" else "reached its full size"
        return (
            f"The trial {outcome}, and no arm was shown to beat the control on {metric}. That does "
            "not show that they are equal."
        )
    claim = (
        f"{winner} is better than the control on {metric}, with a posterior probability over "
        f"{trial.superiority:g}. "
    )
    if (calibration := trial.calibration) is None:
        return claim + "That threshold was not calibrated, so no error rate is claimed."
    trend = describe_trend(calibration.trend_factor, calibration.trend_shift)
    return claim + (
        f"In {calibration.runs:,} simulated trials with every mean at {calibration.null_mean:g}, "
        f"at most {calibration.alpha * 100:g}% declared an arm superior, and no more did in as "
        f"many where every mean moved {trend} over the trial, as far as its range allows. Another "
        "trend, or outcomes that are not missing at random, can raise that rate."
    )


def _describe_metric(reward: RewardFamily) -> str:
    metric = "mean outcome"
    if reward.window_seconds is not None:
        metric = f"mean reward within {_format_duration(reward.window_seconds)} of the decision"
    if isinstance(reward, Bounded) and reward.clip:
        metric += f" (each clipped to the range {reward.low:g} to {reward.high:g})"
    return metric


def _format_error_rate(stopping: Stopping, guarantee: str) -> str:
    qualifier = "about" if guarantee == "asymptotic" else "at most"
    percentage = (stopping.delta or 0) * 100
    return f"{qualifier} {percentage:g}% of experiments, however often it is watched"


def _list_assumptions(design: Design, evidence: Evidence, guarantee: str) -> list[str]:
    if guarantee == "stationary":
        sentences = ["That holds only if no arm's mean moved while the experiment ran."]
        if not design.reward.is_bounded:
            sentences.append(f"It assumes that rewards really are {design.reward.type}.")
    else:
        has_objective = design.stopping and design.stopping.objective != "best_arm"
        condition = "each arm's answer was the same" if has_objective else "one arm was best"
        sentences = [
            f"That holds even if the base rate moved, provided that {condition} throughout."
        ]
        if not design.reward.is_bounded:
            sentences.append("Rewards have no known range, so the rate is a large-sample one.")
    if missing_count := int(evidence.missing_counts.sum()):
        sentences.append(
            f"{missing_count} outcomes are missing, and it assumes that this did not depend on "
            "their values."
        )
    return sentences


def _format_duration(seconds: float) -> str:
    """Format `seconds` in the largest unit that divides it."""
    unit_name, unit_seconds = next(
        (unit for unit in DURATION_UNIT_SECONDS.items() if seconds % unit[1] == 0), ("second", 1)
    )
    return f"{seconds / unit_seconds:g} {unit_name}{'' if seconds == unit_seconds else 's'}"
