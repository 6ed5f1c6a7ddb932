"""Template helpers that format a status document as sentences and numbers."""

from typing import Any

from service.common.formatting import (
    describe_ending,
    describe_samples_left,
    describe_served_arms,
    format_share,
)
from service.schemas.responses import ArmStatus, EarnedVerdict, Result, StatusDocument, TrialStatus

NO_WINNER_LABELS = {
    "no_difference": "no arm is usefully better",
    "inferior": "every other arm is worse",
    "max_duration": "no winner in time",
}
"""By the result's reason, for the overview."""
NO_WINNER_FINDINGS = {
    "no_difference": "no arm beats the control{tolerance}",
    "inferior": "every other arm trails the control{tolerance}",
    "max_samples": "it reached its maximum number of decisions",
    "max_duration": "it reached its maximum duration",
    "guardrail": "guardrails blocked every arm other than the control",
}
"""By the result's reason, for the headline."""


def find_leading_arm(status: StatusDocument) -> ArmStatus | None:
    """Return the active or paused arm in `status` that is most probably best, if there is one.

    Arms with no outcomes are excluded, although their prior can give them a high probability.
    """
    if _is_contextual(status) or not status.totals.rewards:
        return None
    arms = [
        arm for arm in status.arms if arm.state in ("active", "paused") and arm.mean is not None
    ]
    return max(arms, key=lambda arm: arm.probability_best, default=None)


def format_headline(status: StatusDocument) -> str:
    """Return a sentence on the result in `status` and its guarantee, or else on the progress."""
    if status.result:
        return _format_result(status, status.result)
    if status.trial:
        return _format_trial_progress(status, status.trial)
    return _format_progress(status)


def format_result_label(result: Result) -> str:
    """Return a few words on `result`, for a list of experiments."""
    if result.winner is None:
        return NO_WINNER_LABELS.get(result.reason, "no winner")
    suffixes = {"manual": ", by hand", "non_inferior": " is no worse"}
    return result.winner + suffixes.get(result.reason, " won")


def format_served_arms(status: StatusDocument) -> str | None:
    """Return `describe_served_arms` of `status`, which has a result."""
    return describe_served_arms(status.model_dump(exclude={"config"}))


def is_awaiting_serve(status: StatusDocument) -> bool:
    """Whether the result in `status` waits for an admin to choose the arm to serve."""
    return status.progress.waiting_for is not None and status.progress.waiting_for.reason == "serve"


def build_example_reward(status: StatusDocument) -> dict[str, object]:
    """Return the fields of a reward that is valid for the experiment in `status`, for examples."""
    reward = status.config["reward"]
    value = (reward["low"] + reward["high"]) / 2 if reward["type"] == "bounded" else 1
    # An event can also credit a metric that is a sum.
    needs_event_id = reward["aggregate"] == "sum" or "event" in reward
    return {"value": value} | ({"event_id": "order-1"} if needs_event_id else {})


def format_reward(
    value: float | None,
    status: StatusDocument,
    is_difference: bool = False,
    metric_name: str | None = None,
) -> str:
    """Format `value` as a mean, or as a signed difference of means if `is_difference`.

    The value is of the metric `metric_name` in `status`, or of the reward for None. If that has the
    type Bernoulli, means are shown as percentages, and differences as percentage points. A `value`
    of None is shown as a dash.
    """
    if value is None:
        return "–"
    sign = "+" if is_difference else ""
    if get_metric_config(status, metric_name)["type"] == "bernoulli":
        text = f"{value * 100:{sign}.2f}{'' if is_difference else '%'}"
    else:
        text = f"{value:{sign},.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:{sign}.4g}"
    return text.replace("-", "−")


def format_relative_lift(value: float) -> str:
    """Format `value`, a share of the control's mean, as a signed percentage."""
    return f"{value:+,.1%}".replace("-", "−")


def get_metric_config(status: StatusDocument, metric_name: str | None) -> dict[str, Any]:
    """Return the configuration of the metric `metric_name` in `status`; the reward's for None."""
    config: dict[str, Any] = (
        status.config["metrics"][metric_name] if metric_name else status.config["reward"]
    )
    return config


def compute_lift_axis_limit(status: StatusDocument) -> float:
    """Return the half-width of a zero-centred axis containing every lift interval in `status`."""
    lifts = [arm.lift for arm in status.arms if arm.lift]
    magnitudes = [abs(bound) for lift in lifts for bound in (lift.low, lift.high)]
    return max(magnitudes, default=0) * 1.05 or 1


def _format_result(status: StatusDocument, result: Result) -> str:
    if not result.supported:
        if status.status not in ("stopped", "archived"):
            return "Later rewards overturned the result, so the experiment has resumed."
        if any(arm.name == result.winner and arm.state == "blocked" for arm in status.arms):
            return f"{result.winner} breached a guardrail after the stop, and is no longer served."
        if any(warning.code == "result_contradicted" for warning in status.warnings):
            return f"{result.winner} won, but a holdback has since shown it to be worse."
        return "The data changed after the stop, and no longer supports the result."
    if result.winner is None:
        prefix = f"It stopped with no winner, after {result.samples:,} outcomes"
        return ": ".join(filter(None, (prefix, _describe_finding(status, result)))) + "."
    if result.guarantee == "none":
        return f"{result.winner} was named the winner, with no error rate claimed."
    prefix = f"{result.winner} won after {result.samples:,} outcomes"
    if result.reason == "non_inferior":
        prefix = f"{_describe_finding(status, result)}, as {result.samples:,} outcomes show"
    if result.delta is None:
        if any(warning.code == "final_differs" for warning in status.warnings):
            return f"{prefix}, but the final analysis does not reach the threshold."
        return f"{prefix}, at the trial's calibrated threshold."
    qualifier = "about" if result.guarantee == "asymptotic" else "at most"
    return f"{prefix}, by a rule that is wrong {qualifier} {result.delta * 100:.3g}% of the time."


def _describe_finding(status: StatusDocument, verdict: Result | EarnedVerdict) -> str:
    """Return what `verdict` says, as a clause."""
    stopping, tolerance = status.config["stopping"] or {}, ""
    if relative_tolerance := stopping.get("relative_tolerance"):
        tolerance = f" by more than {format_share(relative_tolerance)}"
    elif stopping.get("tolerance"):
        tolerance = f" by more than {stopping['tolerance']:g}"
    if verdict.winner is None:
        return NO_WINNER_FINDINGS.get(verdict.reason, "").format(tolerance=tolerance)
    if verdict.reason == "non_inferior":
        return f"{verdict.winner} does not trail the control{tolerance}"
    return f"{verdict.winner} wins"


def _format_trial_progress(status: StatusDocument, trial: TrialStatus) -> str:
    enrolled_count = status.totals.decisions + status.totals.voided
    max_participants = status.config["trial"]["max_participants"]
    prefix = f"{enrolled_count:,} of {max_participants:,} participants are enrolled"
    if trial.next_look:
        return f"{prefix}; the next look comes at {trial.next_look:,} outcomes."
    return f"{prefix}. The trial has stopped, and only the unblinded role sees why."


def _format_progress(status: StatusDocument) -> str:
    totals = status.totals
    if not totals.decisions:
        return "There are no decisions yet: call /choose from your backend, as shown below."
    if not totals.rewards:
        return f"{totals.decisions:,} have been enrolled, and no reward has come yet."
    if _is_contextual(status):
        return "Each user gets the arm that looks best for them, so there is no single winner."
    if (leading_arm := find_leading_arm(status)) is None:
        return "No arm that is still in the running has an outcome yet."
    name = leading_arm.name
    if status.config["stopping"] is None:
        return f"{name} leads, and it runs until you stop it, since it has no stopping rule."
    if not totals.settled:
        return f"{name} leads so far. Evidence starts when the first outcomes have settled."
    if (wait := status.progress.waiting_for) and wait.verdict:
        finding = _describe_finding(status, wait.verdict)
        return f"On the evidence so far, {finding}. The verdict waits for time to pass."
    if wait and wait.metric and not status.progress.samples_left:
        return f"{name} leads so far, and the verdict waits for the guardrail {wait.metric}."
    if (samples_left := status.progress.samples_left) is None:
        return f"{name} leads so far, and the data do not yet say when a verdict will come."
    forecast = describe_samples_left(samples_left.low, samples_left.high)
    return f"{name} leads so far; {describe_ending(status.config)} {forecast}."


def _is_contextual(status: StatusDocument) -> bool:
    return bool(status.config["policy"]["type"].startswith("linear"))
