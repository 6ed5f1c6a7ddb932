"""Describe experiments from one snapshot of the database."""

from collections.abc import Collection
from functools import cache, partial

import msgspec
import numpy as np
from pydantic_core import from_json
from sqlalchemy import Connection

from policies.reporting.forecast import Forecast
from policies.reporting.report import ExperimentReport, build_report
from service.common.timestamps import to_datetime
from service.domain.experiment import Experiment
from service.domain.state import ExperimentState
from service.engine.heartbeat import load_uptime
from service.queries.estimates import estimate_metric, is_provisional, replace_non_finite
from service.queries.metric_warnings import describe_metric_warnings
from service.queries.records import load_audit_details
from service.queries.view import ExperimentView, StatusInputs, ViewSelector, WarningDetails
from service.schemas.enums import ArmState, ExperimentStatus
from service.schemas.responses import (
    ArmStatus,
    Notice,
    Page,
    Progress,
    Result,
    SampleRange,
    SecondsRange,
    StatusDocument,
    Summary,
    Totals,
)
from service.store import experiments
from service.store.experiments import Stage
from service.store.state_codec import decode_state


def build_status(
    connection: Connection, now: int, experiment: Experiment, view: ExperimentView
) -> StatusDocument:
    """Describe `experiment` at `now`. What `view` does not show is not computed either."""
    state, hold = experiment.state, view.find_hold(experiment)
    report, allocation, estimates = None, [], []
    if view.shows_results:
        allocation = view.get_allocation(experiment)
        report = _build_arm_report(experiment, allocation)
        estimates = [
            estimate_metric(experiment, experiment.reward, report.lift),
            *(estimate_metric(experiment, metric) for metric in experiment.metrics.load_all()),
        ]
    inputs = StatusInputs(
        experiment,
        now,
        cache(partial(load_uptime, connection)),
        partial(load_audit_details, connection, experiment.id),
        hold,
        report,
        allocation,
        estimates,
    )
    status = StatusDocument(
        **dict(_build_summary(experiment.key, experiment.created_at, state, view)),
        config=from_json(experiment.config.json),
        fallback=None,
        arms=_describe_arms(inputs, report) if report else [],
        progress=_build_final_progress() if state.result else view.estimate_progress(inputs),
        warnings=_list_warnings(inputs, view),
        trial=None,
    )
    view.complete_status(experiment, status)
    return status


def build_progress(fraction: float, remaining: Forecast | None) -> Progress:
    """Return the progress with `fraction` done, and with `remaining` samples if that is known."""
    return Progress(
        fraction=fraction,
        estimated_samples_left=remaining.median if remaining else None,
        samples_left=SampleRange(low=remaining.low, high=remaining.high) if remaining else None,
    )


def read_page(
    connection: Connection,
    select_view: ViewSelector,
    *,
    after: str,
    limit: int,
    stage: Stage,
    allowed_keys: Collection[str] | None,
) -> Page:
    """Summarize up to `limit` experiments in `stage` whose keys follow `after`.

    `select_view` determines what each summary shows. `allowed_keys` restricts the experiments,
    unless it is None.
    """
    rows = experiments.load_page(connection, after, limit + 1, stage, allowed_keys)
    summaries = []
    for key, created_at, state_json in rows[:limit]:
        state = decode_state(state_json)
        summaries.append(_build_summary(key, created_at, state, select_view(state)))
    return Page(experiments=summaries, next=summaries[-1].key if len(rows) > limit else None)


def _build_summary(
    key: str, created_at: int, state: ExperimentState, view: ExperimentView
) -> Summary:
    statistics, stopping, result = state.statistics, state.stopping, None
    if view.shows_results and (stored_result := stopping.result or stopping.withdrawn_result):
        is_supported = not (
            stopping.is_unsupported or stopping.is_contradicted or stopping.withdrawn_result
        )
        fields = msgspec.to_builtins(stored_result)
        fields["started_at"] = fields.get("started_at") or to_datetime(created_at)
        result = Result(**fields, supported=is_supported)
    totals = Totals(
        decisions=state.seq - statistics.voided_count,
        voided=statistics.voided_count,
        rewards=statistics.reward_count,
        pending=view.count_pending(state),
        settled=statistics.settled_count,
        late=state.traffic.late_count,
        unmatched=state.traffic.unmatched_count,
        alias_conflicts=state.traffic.alias_conflict_count,
    )
    created = to_datetime(created_at)
    return Summary(key=key, status=state.status, created_at=created, totals=totals, result=result)


def _build_final_progress() -> Progress:
    progress = build_progress(1.0, Forecast.from_count(0))
    progress.seconds_left = SecondsRange(low=0, high=0)
    return progress


def _list_warnings(inputs: StatusInputs, view: ExperimentView) -> list[Notice]:
    details_by_metric: dict[str | None, WarningDetails] = {None: view.describe_warnings(inputs)}
    for estimates in inputs.estimates[1:]:
        metric = estimates.metric
        details_by_metric[metric.name] = describe_metric_warnings(inputs, metric)
    return [
        Notice(code=code, detail=f"Metric {name!r}: {detail}" if name else detail, metric=name)
        for name, details in details_by_metric.items()
        for code, detail in details.items()
        if detail
    ]


def _build_arm_report(experiment: Experiment, allocation: list[float]) -> ExperimentReport:
    reward, scope = experiment.reward, experiment.state.statistics.latest_scope
    is_running = experiment.state.status is ExperimentStatus.RUNNING
    return build_report(
        experiment.design,
        experiment.get_arm_statistics(),
        reward.statistics.evidence.get_scope(scope),
        experiment.get_candidate_mask(),
        reward.list_skipped_decisions(scope),
        paused=experiment.get_arm_mask(ArmState.PAUSED),
        allocation=np.array(allocation) if is_running else None,
        is_provisional=is_provisional(experiment, reward),
    )


def _describe_arms(inputs: StatusInputs, report: ExperimentReport) -> list[ArmStatus]:
    experiment = inputs.experiment
    state, counts = experiment.state, experiment.state.statistics.counts
    coefficients = experiment.context_model.get_coefficients() if experiment.context_model else None
    fields_by_metric = {item.metric.name: item.list_arm_fields() for item in inputs.estimates}
    reward_fields = fields_by_metric.pop(None)
    return [
        ArmStatus(
            name=experiment.arm_names[arm],
            state=state.arms[arm],
            decisions=counts.decisions[arm],
            rewards=counts.rewards[arm],
            reward_sum=counts.reward_sums[arm],
            mean=fields["mean"],
            adjusted_mean=replace_non_finite(report.adjusted_mean[arm]),
            # A blocked arm is no candidate, although no evidence on the reward rules it out.
            evidence_against=(
                None
                if state.arms[arm] is ArmState.BLOCKED
                else replace_non_finite(report.evidence_against[arm])
            ),
            probability_best=report.probability_best[arm],
            allocation=inputs.allocation[arm],
            coefficients=coefficients[arm] if coefficients else None,
            lift=fields["lift"],
            interim_lift=fields["interim_lift"],
            metrics={name: rows[arm] for name, rows in fields_by_metric.items()},
        )
        for arm, fields in enumerate(reward_fields)
    ]
