"""Summarizes the metrics and guardrails of all runs of a simulation."""

import numpy as np
from pydantic import BaseModel, Field

from policies.core.arrays import Array
from policies.experiment.fallback import NO_ARM
from policies.simulation.metric_scenarios import SimulatedMetric
from policies.simulation.results import RunResults
from policies.simulation.spread import Spread, compute_spread


class SimulatedEvent(BaseModel):
    """How often and when an event occurred for one arm."""

    rate: float = Field(description="The share of runs in which it occurred.")
    decisions: Spread | None = Field(description="When, in those runs. Null if there is none.")


class SimulatedMetricSummary(BaseModel):
    """The results on one metric. Each list has an entry for each arm."""

    better_rates: list[float] = Field(
        description="The share of runs whose final interval shows the arm better than the control."
    )
    worse_rates: list[float] = Field(description="The same, for worse than the control.")
    passed: list[SimulatedEvent] | None = Field(description="Null without a guardrail.")
    breached: list[SimulatedEvent] | None = Field(description="Null without a guardrail.")


class SimulatedGuardrailSummary(BaseModel):
    """The effect of the guardrails that block. Each list has an entry for each arm."""

    is_harmless: list[bool] = Field(description="The true means are always within every margin.")
    is_harmful: list[bool] = Field(description="The true means are always beyond some margin.")
    blocked: list[SimulatedEvent]
    false_block_rate: float = Field(description="The share of runs that blocked a harmless arm.")
    false_block_rate_standard_error: float
    harmful_winner_rate: float = Field(description="The share of runs that named a harmful arm.")
    harmful_winner_rate_standard_error: float
    guardrail_stop_rate: float = Field(
        description="The share of runs that stopped because only the control was not blocked."
    )


def classify_arms(metrics: list[SimulatedMetric], arm_count: int) -> tuple[Array, Array]:
    """Return the masks of the `arm_count` arms that are harmless and that are harmful.

    Of the guardrails of `metrics` that block, an arm must be harmless on all, or harmful on one.
    """
    is_harmless, is_harmful = np.ones(arm_count, dtype=bool), np.zeros(arm_count, dtype=bool)
    for metric in metrics:
        if metric.design.guardrail and metric.design.guardrail.blocks:
            is_within_margin, exceeds_margin = metric.classify_arms()
            is_harmless &= is_within_margin
            is_harmful |= exceeds_margin
    return is_harmless, is_harmful


def summarize_metrics(
    metrics: list[SimulatedMetric], results: RunResults
) -> dict[str, SimulatedMetricSummary] | None:
    """Return the summary of each of `metrics` in `results`, by name; None if there are none."""
    if results.metric_lifts is None:
        return None
    summaries, guardrail_index = {}, 0
    for index, metric in enumerate(metrics):
        bounds = metric.design.reward.sign * results.metric_lifts[:, index, :, 1:]
        passed = breached = None
        if metric.design.guardrail and results.guardrails:
            passed = _summarize_events(results.guardrails.passed_at[:, guardrail_index])
            breached = _summarize_events(results.guardrails.breached_at[:, guardrail_index])
            guardrail_index += 1
        summaries[metric.name] = SimulatedMetricSummary(
            better_rates=(bounds > 0).all(axis=-1).mean(axis=0).tolist(),
            worse_rates=(bounds < 0).all(axis=-1).mean(axis=0).tolist(),
            passed=passed,
            breached=breached,
        )
    return summaries


def summarize_guardrails(
    results: RunResults, is_harmless: Array, is_harmful: Array
) -> SimulatedGuardrailSummary | None:
    """Return the effect of the guardrails in `results`, or None if there are none.

    `is_harmless` and `is_harmful` are the masks from `classify_arms`.
    """
    if (guardrails := results.guardrails) is None:
        return None
    is_false_block: Array = np.isfinite(guardrails.blocked_at) & is_harmless
    false_blocks = compute_spread(np.asarray(is_false_block.any(axis=-1)))
    harmful_winners = compute_spread((results.winner != NO_ARM) & is_harmful[results.winner])
    return SimulatedGuardrailSummary(
        is_harmless=is_harmless.tolist(),
        is_harmful=is_harmful.tolist(),
        blocked=_summarize_events(guardrails.blocked_at),
        false_block_rate=false_blocks.mean,
        false_block_rate_standard_error=false_blocks.standard_error,
        harmful_winner_rate=harmful_winners.mean,
        harmful_winner_rate_standard_error=harmful_winners.standard_error,
        guardrail_stop_rate=np.isfinite(guardrails.stopped_at).mean(),
    )


def _summarize_events(times: Array) -> list[SimulatedEvent]:
    """Summarize each arm's column of `times`, which is infinite in a run without the event."""
    return [
        SimulatedEvent(
            rate=has_occurred.mean(),
            decisions=compute_spread(arm_times[has_occurred]) if has_occurred.any() else None,
        )
        for arm_times, has_occurred in zip(times.T, np.isfinite(times.T), strict=True)
    ]
