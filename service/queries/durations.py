"""What the minimum and the maximum duration mean for the wait and for the forecast."""

from dataclasses import dataclass
from math import ceil, inf

from policies.core.stopping_result import StopReason
from policies.reporting.forecast import Forecast
from service.common.timestamps import format_timestamp, to_datetime
from service.engine.stopping.results import can_win
from service.queries.timeline import DecisionTimeline
from service.queries.view import StatusInputs
from service.schemas.enums import ExperimentStatus, ResultReason, WaitReason
from service.schemas.responses import EarnedVerdict, WaitingFor


@dataclass(frozen=True)
class DurationBounds:
    """The limits that the durations put on the stop. Times are in microseconds.

    The counts are of further outcomes. A limit that is absent or unknown is 0 or infinity.
    """

    min_time: float
    max_time: float
    min_count: float
    max_count: float
    is_end_fixed: bool
    """Whether enrolment closes before the minimum ends, so that no evidence can move the stop."""

    def clip_forecast(self, forecast: Forecast) -> Forecast:
        """Return `forecast` within these bounds."""
        counts = forecast.low, forecast.median, forecast.high
        return Forecast(
            *(ceil(min(max(count, self.min_count), self.max_count)) for count in counts)
        )

    def clip_time(self, end_time: float) -> float:
        """Return `end_time` within these bounds. A closed experiment waits for the minimum too."""
        return max(min(end_time, self.max_time), self.min_time)

    def clip_fraction(self, fraction: float, started_at: int | None, now: int) -> float:
        """Return `fraction` within the shares of these bounds from `started_at` to `now`."""
        if started_at is None:
            return fraction
        min_fraction, max_fraction = (
            (now - started_at) / (end_time - started_at) if end_time > now else 1
            for end_time in (self.max_time, self.min_time)
        )
        return max(0, min(max(fraction, min_fraction), max_fraction))


def compute_duration_bounds(inputs: StatusInputs, timeline: DecisionTimeline) -> DurationBounds:
    """Return the bounds of the experiment of `inputs`, whose decisions follow `timeline`."""
    experiment, hold = inputs.experiment, inputs.duration_hold
    reward, closes_at = experiment.reward, experiment.state.rollout.closes_at
    min_time, max_time, min_count, max_count = 0.0, inf, 0.0, inf
    if hold:
        min_time = timeline.estimate_span_time(reward, hold.until)
        last_seq = timeline.estimate_last_seq(hold.until) or experiment.state.seq
        min_count = max(0, last_seq - reward.settlement.cursor)
    if closes_at is not None:
        metrics = reward, *inputs.list_blocking_guardrails()
        max_time = max(timeline.estimate_span_time(metric, closes_at) for metric in metrics)
        if (max_seq := timeline.estimate_last_seq(closes_at)) is not None:
            max_count = max(0, max_seq - reward.settlement.cursor)
    is_closed = experiment.state.status is ExperimentStatus.CLOSED
    is_end_fixed = hold is not None and (is_closed or (closes_at or inf) <= hold.until)
    return DurationBounds(min_time, max_time, min_count, max_count, is_end_fixed)


def describe_duration_wait(inputs: StatusInputs, bounds: DurationBounds) -> WaitingFor | None:
    """Describe the duration hold in `inputs`, if there is one. `bounds` has its expected end."""
    if (hold := inputs.duration_hold) is None:
        return None
    verdict, until = _find_earned_verdict(inputs), ceil(bounds.min_time)
    end_text = format_timestamp(hold.until)
    if format_timestamp(until) != end_text:
        end_text += f", and its outcomes should have settled by {format_timestamp(until)}"
    if hold.reason is WaitReason.WHOLE_WEEK:
        subject = f"The evidence shows {_describe_verdict(verdict)}" if verdict else None
        detail = (
            f"{subject or 'The evidence rules out an arm'}, but the estimates at the last whole "
            "week disagree, as they can if weekends differ from weekdays. It is tested again when "
            f"the next whole week ends at {end_text}."
        )
    elif verdict:
        detail = (
            f"The evidence already shows {_describe_verdict(verdict)}. That verdict waits only for "
            f"the minimum duration, which ends at {end_text}. Later outcomes can still change it."
        )
    else:
        detail = (
            "No arm wins or is eliminated on the reward during the minimum duration, which ends at "
            f"{end_text}."
        )
    return WaitingFor(
        reason=hold.reason, metric=None, until=to_datetime(until), detail=detail, verdict=verdict
    )


def _find_earned_verdict(inputs: StatusInputs) -> EarnedVerdict | None:
    """A winner that has yet to pass a guardrail has earned no verdict."""
    experiment, arm = inputs.experiment, int(inputs.verdict.winner)
    reason = StopReason(int(inputs.verdict.reason))
    if reason is StopReason.CONTINUE or not can_win(experiment, arm):
        return None
    winner = experiment.arm_names[arm] if reason.has_winner else None
    return EarnedVerdict(reason=ResultReason(reason.wire_name), winner=winner)


def _describe_verdict(verdict: EarnedVerdict) -> str:
    findings = {
        ResultReason.NO_DIFFERENCE: "no arm beats the control by the tolerance",
        ResultReason.INFERIOR: "every other arm trails the control by more than the tolerance",
        ResultReason.NON_INFERIOR: f"{verdict.winner!r} is within the tolerance of the control",
        ResultReason.SUPERIORITY: f"{verdict.winner!r} is better than the control",
    }
    return f"that {findings.get(verdict.reason, f'{verdict.winner!r} wins')}"
