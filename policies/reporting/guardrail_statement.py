"""The sentences of a result's statement that concern guardrails."""

from collections.abc import Sequence

from policies.experiment.design import Design
from policies.stopping.guardrail import GuardrailRule


def describe_guardrails(
    design: Design, winner: str | None, blocked_arms: Sequence[str]
) -> list[str]:
    """Return what the guardrails of `design` showed about `blocked_arms` and about `winner`.

    `winner` is the name of an arm that a stopping rule chose, or None. Unless it is the control, it
    must have passed every guardrail that holds a winner.
    """
    rules = {metric.name: metric.guardrail for metric in design.metrics if metric.guardrail}
    is_exact = all(rule.family.is_bounded for rule in rules.values()) and not any(
        metric.guardrail and metric.matches_exposures for metric in design.metrics
    )
    error_rate = f"{'at most' if is_exact else 'about'} {design.delta * 100:g}% of experiments"
    sentences = []
    if blocked_arms:
        sentences.append(
            f"Guardrails blocked {_join_names(blocked_arms)}; they block an arm that is within "
            f"every margin in {error_rate}."
        )
    if winner in (None, design.arm_names[design.control_index]):
        return sentences
    if passed := [
        f"{name} ({_format_margin(rule)})" for name, rule in rules.items() if rule.holds_winner
    ]:
        sentences.append(
            f"{winner} was shown to be within the margin of the control on {_join_names(passed)}; "
            f"an arm that is beyond such a margin wins in {error_rate}."
        )
    if watched := [str(name) for name, rule in rules.items() if not rule.holds_winner]:
        sentences.append(
            f"{winner} did not have to pass a guardrail on {_join_names(watched)}, so nothing is "
            "claimed there."
        )
    return sentences


def _format_margin(rule: GuardrailRule) -> str:
    if rule.config.relative_margin:
        return f"{rule.config.relative_margin * 100:g}%"
    return f"{rule.config.margin:g} {rule.family.unit_label or ''}".rstrip()


def _join_names(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
