"""One experiment's Prometheus series, in the text format.

The lines are built here, not by `prometheus_client`, so that each experiment's can be cached.
"""

from collections import defaultdict
from math import isfinite

from pydantic_core import from_json

from service.domain.experiment import Experiment
from service.monitoring.monitor import WARNING_KEY_SEPARATOR
from service.protocols import select_view
from service.queries.estimates import estimate_holdback_lifts, estimate_metric
from service.schemas.enums import ArmState
from service.store.experiments import ExperimentWithState
from service.store.state_codec import decode_state

SeriesText = dict[str, bytes]
"""The lines of each family, by its name without the prefix."""

PREFIX = "armwise_"
# A repair can decrease the arms' counts, so they are gauges and not counters.
COUNT_FAMILIES = {
    "experiment_status": "1 for the current status.",
    "winner": "1 for the winning arm, once there is one.",
    "warning": "1 for each warning at the last monitor check.",
    "traffic_share": "The share of units that may enrol, until the experiment stops.",
    "decisions_total": "Decisions made, including voided ones.",
    "late_rewards_total": "Rewards received after their window.",
    "unmatched_rewards_total": "Rewards for units that were not enrolled.",
    "pending_decisions": "Decisions with neither reward nor default.",
    "settled_outcomes": "Outcomes included in the evidence.",
    "alias_conflicts": "Decisions whose unit has an earlier one under another name.",
    "arm_decisions": "The arm's decisions.",
    "arm_rewards": "The arm's rewards within their window.",
    "arm_earnings": "The sum of the arm's rewards.",
    "arm_blocked": "1 for each arm that a guardrail blocks.",
}
ESTIMATE_FAMILIES = {
    "arm_mean": "The arm's mean, with pending outcomes at the default.",
    "arm_lift": "The arm's mean minus the control's, with an always-valid interval.",
    "arm_relative_lift": "The lift as a share of the control's mean.",
    "arm_interim_lift": "The lift on the outcomes so far, which has no guarantee.",
    "arm_relative_interim_lift": "The interim lift as a share of the control's mean.",
    "guardrail_state": "1 for the arm's current state on a guardrail.",
    "awaiting_serve": "1 while a result waits for an admin to choose the arm to serve.",
    "holdback_active": "1 while the holdback enrols units, and 0 once it has ended.",
    "holdback_decisions": "The holdback's decisions.",
    "holdback_lift": "The served arm's mean minus the control's, in the holdback.",
    "holdback_relative_lift": "The holdback's lift as a share of the control's mean.",
}
"""The help text of each family. A name that ends in _total is a counter."""


def render_header(name: str, help_text: str) -> bytes:
    """Return the comment lines that declare the family `name`, with `help_text`."""
    family_type = "counter" if name.endswith("_total") else "gauge"
    return f"# HELP {PREFIX}{name} {help_text}\n# TYPE {PREFIX}{name} {family_type}\n".encode()


def render_counts(row: ExperimentWithState) -> SeriesText:
    """Return the series of `COUNT_FAMILIES` for the experiment in `row`."""
    series, state = _SeriesBuilder(row.experiment_row.key), decode_state(row.state_row.state)
    view, counts = select_view(state), state.statistics.counts
    series.add_sample("experiment_status", 1, _format_labels(status=state.status))
    for warning_key in state.monitor.warning_codes:
        code, _, metric_name = warning_key.partition(WARNING_KEY_SEPARATOR)
        series.add_sample("warning", 1, _format_labels(code=code, metric=metric_name))
    series.add_sample("decisions_total", state.seq)
    series.add_sample("late_rewards_total", state.traffic.late_count)
    series.add_sample("unmatched_rewards_total", state.traffic.unmatched_count)
    series.add_sample("pending_decisions", view.count_pending(state))
    series.add_sample("settled_outcomes", state.statistics.settled_count)
    series.add_sample("alias_conflicts", state.traffic.alias_conflict_count)
    if view.shows_results:
        config = from_json(row.experiment_row.config)
        if state.result is None:
            layer_label = _format_labels(layer=config.get("layer"))
            series.add_sample("traffic_share", config.get("traffic", 1), layer_label)
        elif state.result.winner is not None:
            series.add_sample("winner", 1, _format_labels(arm=state.result.winner))
        for index, arm in enumerate(config["arms"]):
            labels = _format_labels(arm=arm["name"])
            series.add_sample("arm_decisions", counts.decisions[index], labels)
            series.add_sample("arm_rewards", counts.rewards[index], labels)
            series.add_sample("arm_earnings", counts.reward_sums[index], labels)
            if state.arms[index] is ArmState.BLOCKED:
                series.add_sample("arm_blocked", 1, labels)
    return series.encode_lines()


def render_estimates(experiment: Experiment) -> SeriesText:
    """Return the series of `ESTIMATE_FAMILIES` for `experiment`."""
    if not select_view(experiment.state).shows_results:
        return {}
    series = _SeriesBuilder(experiment.key)
    arm_labels = [_format_labels(arm=name) for name in experiment.arm_names]
    for metric in (experiment.reward, *experiment.metrics.load_all()):
        estimates = estimate_metric(experiment, metric)
        metric_label = _format_labels(metric=metric.name)
        all_labels = [arm_label + metric_label for arm_label in arm_labels]
        rows = zip(all_labels, estimates.mean.tolist(), estimates.guardrail_states, strict=True)
        for labels, mean, state in rows:
            series.add_sample("arm_mean", mean, labels)
            if state:
                series.add_sample("guardrail_state", 1, labels + _format_labels(state=state))
        for name, lifts in (
            ("arm_lift", estimates.lift),
            ("arm_relative_lift", estimates.relative_lift),
            ("arm_interim_lift", estimates.interim_lift),
            ("arm_relative_interim_lift", estimates.relative_interim_lift),
        ):
            for labels, interval in zip(all_labels, lifts.tolist(), strict=True):
                series.add_interval(name, interval, labels)
    if experiment.serving.keeps_enrolled_units:
        series.add_sample("awaiting_serve", 1)
    if holdback := experiment.state.rollout.holdback:
        labels = arm_labels[holdback.arm]
        series.add_sample("holdback_active", int(holdback.is_active), labels)
        series.add_sample("holdback_decisions", holdback.decision_count, labels)
        lifts, relative_lifts = estimate_holdback_lifts(experiment)
        series.add_interval("holdback_lift", lifts[holdback.arm].tolist(), labels)
        series.add_interval("holdback_relative_lift", relative_lifts[holdback.arm].tolist(), labels)
    return series.encode_lines()


class _SeriesBuilder:
    def __init__(self, key: str) -> None:
        self._first_label = _format_labels(experiment=key).removeprefix(",")
        self._lines = defaultdict[str, list[str]](list)

    def add_sample(self, name: str, value: float, labels: str = "") -> None:
        """`labels` is a result of `_format_labels`. A `value` that is not finite is omitted."""
        if isfinite(value):
            self._lines[name].append(f"{PREFIX}{name}{{{self._first_label}{labels}}} {value}\n")

    def add_interval(self, name: str, interval: list[float], labels: str) -> None:
        """`interval` is (estimate, low, high). It is omitted unless both bounds are finite."""
        estimate, low, high = interval
        if isfinite(high - low):
            self.add_sample(name, estimate, labels + ',bound="estimate"')
            self.add_sample(name, low, labels + ',bound="low"')
            self.add_sample(name, high, labels + ',bound="high"')

    def encode_lines(self) -> SeriesText:
        return {name: "".join(lines).encode() for name, lines in self._lines.items()}


def _format_labels(**values: str | None) -> str:
    """Each label follows a comma. Empty ones are omitted, which Prometheus treats the same."""
    return "".join(f',{name}="{_escape_label(value)}"' for name, value in values.items() if value)


def _escape_label(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
