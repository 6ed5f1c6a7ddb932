"""Simulates an experiment that is not a trial, and summarizes the runs."""

from copy import copy

import numpy as np
from pydantic import BaseModel, Field

from policies.allocation.policy import Policy
from policies.core.arrays import Array
from policies.experiment.design import Design
from policies.experiment.fallback import NO_ARM
from policies.rewards.gaussian import Gaussian
from policies.simulation.bandit.runner import BanditRunner
from policies.simulation.context_runner import ContextGenerator, ContextRunner
from policies.simulation.driver import ProgressCallback, ignore_progress, run_in_groups
from policies.simulation.metric_scenarios import list_simulated_metrics, validate_metric_scenarios
from policies.simulation.metric_summary import (
    SimulatedGuardrailSummary,
    SimulatedMetricSummary,
    classify_arms,
    summarize_guardrails,
    summarize_metrics,
)
from policies.simulation.results import RunResults, compute_checkpoints
from policies.simulation.rollout.holdback_summary import (
    SimulatedHoldbackSummary,
    summarize_holdbacks,
)
from policies.simulation.rollout.verdicts import (
    compute_reason_rates,
    find_missed_winners,
    find_wrong_winners,
)
from policies.simulation.scenario import Scenario
from policies.simulation.spread import Spread, compute_spread
from policies.simulation.theory import Theory, compute_theory
from policies.stopping.chernoff import ChernoffRule
from policies.stopping.rule import DEFAULT_DELTA

MAX_CELLS_PER_GROUP = 20_000
"""A group of runs has about this many arms in total, or five times as many pairs of arms."""


class CurvePoint(BaseModel):
    """The mean regret and the stop rate after a number of decisions."""

    decisions: int
    regret: float
    stop_rate: float = Field(
        description="The share that had a winner within this many samples; with days or a traffic "
        "share, within this many decisions."
    )


class Simulation(BaseModel):
    """The summary of all runs of a simulated experiment."""

    runs: int
    horizon: int
    regret: Spread = Field(description="Expected reward lost to the best arm, up to the horizon.")
    samples: Spread = Field(description="Outcomes up to the stop; with no stop, to the horizon.")
    days: Spread | None = Field(
        description="Days up to the stop; with no stop, to the horizon. Null without "
        "decisions_per_day."
    )
    reason_rates: dict[str, float] = Field(
        description="The share of runs that stopped for each reason. The rest did not stop."
    )
    stop_rate: float = Field(description="The share of runs that named a winner.")
    stop_rate_standard_error: float
    wrong_winner_rate: float = Field(
        description="The share that named a winner that the true means do not allow under the "
        "objective. For best_arm, it trails the best harmless arm by more than the tolerance."
    )
    wrong_winner_rate_standard_error: float
    missed_winner_rate: float = Field(
        description="The share that wrongly stopped with no_difference or inferior."
    )
    missed_winner_rate_standard_error: float
    shares: list[Spread] = Field(description="Each arm's share of the decisions.")
    regret_curve: list[CurvePoint]
    theory: Theory | None = Field(description="For fixed means with one best arm, and no drift.")
    metrics: dict[str, SimulatedMetricSummary] | None = Field(
        None, exclude_if=lambda value: value is None, description="Absent if none is simulated."
    )
    guardrails: SimulatedGuardrailSummary | None = Field(
        None, exclude_if=lambda value: value is None, description="Absent without guardrails."
    )
    holdback: SimulatedHoldbackSummary | None = Field(
        None, exclude_if=lambda value: value is None, description="Absent without a holdback."
    )


class _PublishedChernoffRule(ChernoffRule):
    """The threshold of Garivier and Kaufmann's (2016) experiments, which has no proof."""

    def compute_threshold(self, outcome_count: Array) -> Array:
        return np.asarray(np.log((1 + np.log(outcome_count)) / self.delta))


def validate_scenario(design: Design, scenario: Scenario) -> None:
    """Raise ValueError if `design` cannot be simulated under `scenario`."""
    scenario.validate_for_experiment(design.reward, design.arm_count)
    validate_metric_scenarios(design, scenario)
    _validate_rollout(design, scenario)
    if _uses_contexts(design, scenario):
        _validate_context_scenario(design, scenario)
    if scenario.threshold == "published" and not isinstance(design.stopping_rule, ChernoffRule):
        raise ValueError('"threshold": "published" requires the chernoff stopping rule')


def run_simulations(
    design: Design, scenario: Scenario, progress: ProgressCallback = ignore_progress
) -> RunResults:
    """Validate `scenario`, simulate all of its runs of `design`, and return the result of each.

    `progress` receives the completed fraction of the work.
    """
    validate_scenario(design, scenario)
    if scenario.threshold == "published" and (stopping := design.stopping):
        design = copy(design)
        assert isinstance(design.policy, Policy)
        design.stopping_rule = _PublishedChernoffRule(
            stopping, design.reward, design.policy, design.arm_count
        )
    # The true means have their own random stream, so that all policies are compared on the same.
    means_rng, rng = np.random.default_rng(scenario.seed).spawn(2)
    means = scenario.draw_true_means(means_rng, design.reward, scenario.runs, design.arm_count)

    def run_group(run_indices: Array, group_progress: ProgressCallback) -> RunResults:
        group_means = means[run_indices]
        if _uses_contexts(design, scenario):
            contexts = ContextGenerator.from_scenario(design, scenario, group_means, means_rng)
            return ContextRunner(design, scenario, contexts, rng).run_to_horizon(group_progress)
        return BanditRunner(design, scenario, group_means, rng).run_to_horizon(group_progress)

    cells_per_run = _estimate_cells_per_run(design, scenario)
    return run_in_groups(run_group, scenario.runs, cells_per_run, MAX_CELLS_PER_GROUP, progress)


def simulate_experiment(
    design: Design, scenario: Scenario, progress: ProgressCallback = ignore_progress
) -> Simulation:
    """Simulate `design` under `scenario`, and return the summary of all runs.

    `progress` receives the completed fraction of the work.
    """
    results = run_simulations(design, scenario, progress)
    has_winner = results.winner != NO_ARM
    stop_rate = compute_spread(has_winner)
    metrics = list_simulated_metrics(design, scenario)
    is_harmless, is_harmful = classify_arms(metrics, design.arm_count)
    wrong_winner_rate = compute_spread(find_wrong_winners(design, results, is_harmless))
    missed_winner_rate = compute_spread(find_missed_winners(design, results, is_harmless))
    end_times = np.where(np.isfinite(results.stopped_at), results.stopped_at, scenario.horizon)
    daily_rate = scenario.decisions_per_day
    checkpoints = compute_checkpoints(scenario.horizon)
    # Samples stand for the time only while every request is enrolled and no verdict waits.
    is_rolled_out = scenario.restricts_traffic or scenario.decisions_per_day
    stop_times = results.stopped_at if is_rolled_out else results.samples
    stopped_counts = np.sort(stop_times[has_winner]).searchsorted(checkpoints, "right")
    return Simulation(
        runs=scenario.runs,
        horizon=scenario.horizon,
        regret=compute_spread(results.regret[:, -1]),
        samples=compute_spread(results.samples),
        days=compute_spread(end_times / daily_rate) if daily_rate else None,
        reason_rates=compute_reason_rates(results),
        stop_rate=stop_rate.mean,
        stop_rate_standard_error=stop_rate.standard_error,
        wrong_winner_rate=wrong_winner_rate.mean,
        wrong_winner_rate_standard_error=wrong_winner_rate.standard_error,
        missed_winner_rate=missed_winner_rate.mean,
        missed_winner_rate_standard_error=missed_winner_rate.standard_error,
        shares=[compute_spread(arm_shares) for arm_shares in results.shares.T],
        regret_curve=[
            CurvePoint(decisions=checkpoint, regret=regret, stop_rate=stopped_count / scenario.runs)
            for checkpoint, regret, stopped_count in zip(
                checkpoints.tolist(), results.regret.mean(axis=0), stopped_counts, strict=True
            )
        ],
        theory=_compute_scenario_theory(design, scenario),
        metrics=summarize_metrics(metrics, results),
        guardrails=summarize_guardrails(results, is_harmless, is_harmful),
        holdback=summarize_holdbacks(results, design.control_index),
    )


def _validate_rollout(design: Design, scenario: Scenario) -> None:
    stopping = design.stopping
    for field_name in ("min_duration_seconds", "max_duration_seconds"):
        if seconds := getattr(stopping, field_name, None):
            scenario.require_daily_rate(f"stopping.{field_name} is {seconds:.15g}")
    if scenario.serve_after_days is not None and not (stopping and stopping.action == "notify"):
        raise ValueError(
            f"serve_after_days is {scenario.serve_after_days:g}, which requires stopping.action "
            "'notify'"
        )


def _uses_contexts(design: Design, scenario: Scenario) -> bool:
    return bool(scenario.context_effect or scenario.shared_context_effect or design.is_contextual)


def _validate_context_scenario(design: Design, scenario: Scenario) -> None:
    if design.feature_encoder is None:
        raise ValueError(
            "context_effect and shared_context_effect require an experiment with features"
        )
    for field_name, is_set in (
        ("stopping", design.stopping),
        ("half_life", design.policy.half_life),
        ("report_schedule", scenario.report_schedule),
        ("unreported", scenario.unreported),
        ("delays or window", scenario.lag),
        ("drift", scenario.drift),
        ("change", scenario.change),
        ("segments", scenario.segments),
        ("metrics", scenario.metrics),
        ("lifts_by_day or lifts_by_weekday", scenario.has_daily_lifts),
        ("traffic below 1", scenario.restricts_traffic),
    ):
        if is_set:
            raise ValueError(f"{field_name} cannot be simulated together with contexts")


def _estimate_cells_per_run(design: Design, scenario: Scenario) -> int:
    """Return the memory that one run needs, as a multiple of that for one arm's statistics."""
    arm_count = design.arm_count
    cell_count = arm_count * (max(1, arm_count // 5) if "pairs" in design.evidence_layout else 1)
    if _uses_contexts(design, scenario) and design.feature_encoder:
        cell_count = arm_count * len(design.feature_encoder.column_names) ** 2 // 25 + arm_count
    if lag := min(scenario.lag, scenario.horizon):
        # Unsettled outcomes stay in memory: as counts for Bernoulli rewards, else individually.
        cell_count = max(4 * cell_count, 0 if design.reward.type == "bernoulli" else lag // 250)
    metric_cell_count = sum(
        arm_count * (4 if metric.scenario.lag else 1)
        for metric in list_simulated_metrics(design, scenario)
    )
    return cell_count * len(scenario.segments or [None]) + metric_cell_count


def _compute_scenario_theory(design: Design, scenario: Scenario) -> Theory | None:
    family = design.reward
    # The bounds hold for a one-parameter exponential family, which a bounded reward is not.
    if (
        scenario.means is None
        or scenario.drift
        or scenario.change
        or scenario.has_daily_lifts
        or scenario.restricts_traffic
        or (design.stopping and design.stopping.refers_to_control)
        or scenario.skew
        or scenario.dispersion > 1
        or scenario.segments
        or design.has_guardrails
        or family.type == "bounded"
        or _uses_contexts(design, scenario)
    ):
        return None
    sigma = (scenario.sigma or family.sigma or 1) if isinstance(family, Gaussian) else 1
    delta = design.stopping_rule.delta if design.stopping_rule else DEFAULT_DELTA
    return compute_theory(family, np.array(scenario.means), sigma**2, delta)
