"""The sentences of a result's statement that depend on the objective or on the tolerance."""

from policies.core.stopping_result import StopReason
from policies.experiment.design import Design
from policies.stopping.rule import Stopping


def format_tolerance(stopping: Stopping) -> str:
    """Return the tolerance of `stopping` as a phrase; empty if it has none."""
    if stopping.relative_tolerance:
        return f"{stopping.relative_tolerance * 100:g}% of the control's mean"
    return f"{stopping.tolerance:g}" if stopping.tolerance else ""


def describe_objective_verdict(
    design: Design, reason: StopReason, winner: str | None, metric: str, error_rate: str
) -> list[str]:
    """Return the claim of a verdict with `reason`, under the objective of `design`, and its limits.

    `winner` is an arm's name, or None. `metric` is the phrase for the mean reward, and `error_rate`
    that for the share of experiments in which the claim is wrong.
    """
    assert design.stopping is not None
    tolerance = format_tolerance(design.stopping)
    comparative = "higher" if design.reward.goal == "maximize" else "lower"
    arm = "remaining arm" if design.is_retired.any() else "arm"
    if reason is StopReason.SUPERIORITY:
        claim = f"{winner} has a {comparative} {metric} than the control."
        error = "names an arm that is no better than the control"
        limit = "It may be better by less than the tolerance." if tolerance else ""
    elif reason is StopReason.NON_INFERIOR:
        claim = f"{winner} trails the control by less than {tolerance}, if at all, on {metric}."
        error = "names an arm that trails by that much or more"
        limit = "It is not claimed to be better than the control."
    elif reason is StopReason.INFERIOR:
        claim = f"Every other {arm} trails the control by more than {tolerance} on {metric}."
        error, limit = "says so wrongly", ""
    elif tolerance:
        claim = f"No {arm} beats the control by {tolerance} or more on {metric}."
        error, limit = "says so wrongly", "An arm may be better by less, or worse by any amount."
    else:
        claim = f"No {arm} has a {comparative} {metric} than the control."
        error, limit = "says so wrongly", ""
    sentences = [claim, limit]
    if winner is not None and design.arm_count > 2:
        sentences.append("It was compared only with the control, so another arm may be better.")
    return [*filter(None, sentences), f"This procedure {error} in {error_rate}."]
