"""Forecast the outcomes and the time until a standard experiment's verdict."""

from dataclasses import astuple
from math import ceil

import numpy as np

from policies.core.arrays import normalize_weights
from policies.reporting.forecast import MAX_FORECAST, Forecast
from policies.reporting.guardrail_forecast import forecast_guardrail_samples
from service.common.timestamps import SECOND
from service.domain.experiment import Experiment
from service.domain.metrics.metric import Metric
from service.engine.stopping.holds import find_reporting_hold
from service.queries.durations import (
    DurationBounds,
    compute_duration_bounds,
    describe_duration_wait,
)
from service.queries.estimates import MetricEstimates
from service.queries.status import build_progress
from service.queries.timeline import DecisionTimeline
from service.queries.view import StatusInputs
from service.queries.waiting import find_wait
from service.schemas.enums import ExperimentStatus, WaitReason
from service.schemas.responses import Progress, SecondsRange

Requirements = dict[Metric, Forecast]
"""The further outcomes that a verdict needs of the reward and of each guardrail."""


def estimate_progress(inputs: StatusInputs) -> Progress:
    """Return the progress of the experiment of `inputs`, which has a report but no result."""
    assert inputs.report is not None
    experiment, timeline = inputs.experiment, DecisionTimeline(inputs)
    bounds = compute_duration_bounds(inputs, timeline)
    wait_condition = find_wait(inputs, describe_duration_wait(inputs, bounds))
    settled_count, fraction = experiment.state.statistics.settled_count, 0.0
    max_samples = experiment.design.max_samples
    if wait_condition and wait_condition.verdict:
        requirements = {experiment.reward: Forecast.from_count(0)}
    else:
        requirements = _forecast_requirements(inputs)
    if not requirements and bounds.is_end_fixed and (max_samples or bounds.max_count < np.inf):
        requirements = {experiment.reward: Forecast.from_count(int(MAX_FORECAST))}
    forecast = None
    if requirements:
        forecast = bounds.clip_forecast(_combine_requirements(experiment, requirements))
        fraction = settled_count / max(settled_count + forecast.median, 1)
    if max_samples:
        fraction = max(fraction, min(1, settled_count / max_samples))
        forecast = forecast and forecast.cap_at(max(0, max_samples - settled_count))
    if inputs.hold or (wait_condition and wait_condition.reason is WaitReason.UNCOUNTED_REWARDS):
        forecast = None
    fraction = bounds.clip_fraction(fraction, experiment.state.rollout.started_at, inputs.now)
    progress = build_progress(fraction, forecast)
    progress.waiting_for = wait_condition
    if forecast:
        progress.seconds_left = _estimate_seconds_left(inputs, requirements, timeline, bounds)
    return progress


def _forecast_requirements(inputs: StatusInputs) -> Requirements:
    """Empty if any of the forecasts is unknown."""
    assert inputs.report is not None
    if (reward_forecast := inputs.report.remaining_samples) is None:
        return {}
    requirements = {inputs.experiment.reward: reward_forecast}
    for estimates in inputs.list_unpassed_guardrails():
        if (forecast := _forecast_guardrail(inputs, estimates)) is None:
            return {}
        requirements[estimates.metric] = forecast
    return requirements


def _forecast_guardrail(inputs: StatusInputs, estimates: MetricEstimates) -> Forecast | None:
    experiment, metric, rule = (
        inputs.experiment,
        estimates.metric,
        estimates.metric.design.guardrail,
    )
    assert rule is not None
    if find_reporting_hold(experiment, metric):
        return None
    leader = inputs.leader_index
    pair = [leader, rule.control_index]
    shares = np.array(inputs.allocation)
    if experiment.state.status is not ExperimentStatus.RUNNING:
        shares = normalize_weights(np.array(metric.statistics.state.counts.decisions, dtype=float))
    lifts = estimates.relative_lift if rule.config.relative_margin else estimates.lift
    outcome_counts = metric.statistics.evidence.get_scope().reported_counts
    return forecast_guardrail_samples(rule, lifts[leader], outcome_counts[pair], shares[pair])


def _combine_requirements(experiment: Experiment, requirements: Requirements) -> Forecast:
    """The largest of `requirements`, each counted from the reward's cursor."""
    cursor = experiment.reward.settlement.cursor
    counts = [
        np.array(astuple(forecast)) + metric.settlement.cursor - cursor
        for metric, forecast in requirements.items()
    ]
    return Forecast(*np.max(counts, axis=0).tolist())


def _estimate_seconds_left(
    inputs: StatusInputs,
    requirements: Requirements,
    timeline: DecisionTimeline,
    bounds: DurationBounds,
) -> SecondsRange | None:
    """The time until the last decision that `requirements` need has settled, within `bounds`."""
    experiment = inputs.experiment
    max_seq = experiment.design.max_samples or np.inf
    closing_seq = experiment.reward.settlement.cursor + bounds.max_count
    end_times = []
    for quantile in ("low", "high"):
        last_seqs = {
            metric: _find_last_seq(metric, getattr(forecast, quantile))
            for metric, forecast in requirements.items()
        }
        if max(last_seqs.values()) >= max_seq:
            metrics = experiment.reward, *inputs.list_blocking_guardrails()
            last_seqs = dict.fromkeys(metrics, max_seq)
        end_time = max(timeline.estimate_settlement_time(*entry) for entry in last_seqs.items())
        is_cut_short = max(last_seqs.values()) > closing_seq
        end_times.append(bounds.clip_time(np.inf if is_cut_short else end_time))
    if not np.isfinite(end_times).all():
        return None
    low, high = (max(0, ceil((end_time - inputs.now) / SECOND)) for end_time in end_times)
    return SecondsRange(low=low, high=high)


def _find_last_seq(metric: Metric, outcome_count: int) -> float:
    """The decision that gives `metric` a further `outcome_count` outcomes that are not missing."""
    evidence = metric.statistics.evidence.get_scope()
    missing_ratio = evidence.missing_counts.sum() / max(evidence.reported_counts.sum(), 1)
    return float(metric.settlement.cursor + outcome_count * (1 + missing_ratio))
