"""A simulated backend that reports outcomes over HTTP as real integrations do.

An outcome model takes a random generator, an arm and the decision's time, and returns a list of
`OutcomeReport`. Times are seconds since the midnight before the first decision.
"""

import heapq
import itertools
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from service.common.timestamps import SECOND, to_datetime

HOUR = 3_600
DAY = 24 * HOUR


class OutcomeReport(NamedTuple):
    value: float
    occurred_at: float | None
    sent_at: float


@dataclass
class RunSummary:
    first_winner: str | None
    """The winner of the first result, even if that result was later withdrawn."""
    winner: str | None
    """The winner after every report has been sent, if the result is supported."""
    status: dict


def run_backend(
    server,
    key,
    model,
    rng,
    *,
    visitors_per_step,
    step_seconds,
    max_steps,
    start=0,
    sort_by_arm=False,
):
    """Send visitors until the experiment has stopped and no report is left, or for `max_steps`."""
    api, time_origin = server.api, server.now - start * SECOND
    report_queue, tie_breaker = [], itertools.count()
    first_winner = None
    for step in itertools.count():
        now = start + step * step_seconds
        choices = api.choose_arms(visitors_per_step, key) if step < max_steps else []
        choices = [choice for choice in choices if choice["reason"] == "assigned"]
        for choice in choices:
            for report in model(rng, choice["arm"], now):
                heapq.heappush(report_queue, (report.sent_at, next(tie_breaker), choice, report))
        server.advance_clock(step_seconds)
        due_reports = []
        while report_queue and report_queue[0][0] <= now + step_seconds:
            due_reports.append(heapq.heappop(report_queue)[2:])
        if sort_by_arm:
            due_reports.sort(key=lambda item: item[0]["arm"])
        _send_reports(api, due_reports, time_origin)
        status = api.get_status(key)
        result = status["result"] or {}
        first_winner = first_winner or result.get("winner")
        if not report_queue and (status["status"] == "stopped" or step >= max_steps):
            winner = result["winner"] if result.get("supported") else None
            break
    return RunSummary(first_winner, winner, status)


def _send_reports(api, due_reports, time_origin):
    requests = []
    for choice, report in due_reports:
        requests.append({"decision_id": choice["decision_id"], "value": report.value})
        if report.occurred_at is not None:
            occurred_at = to_datetime(time_origin + int(report.occurred_at * SECOND))
            requests[-1]["occurred_at"] = occurred_at.isoformat()
    for start in range(0, len(requests), 500):
        api.request_json("POST", "/reward/batch", {"requests": requests[start : start + 500]})


def make_batch_job_model(get_rate, delays, period=DAY, skipped_days=()):
    """A job at 02:00 reports only the conversions of the `period` that ended at midnight.

    `delays` has each arm's range of conversion delays. The job does not run on `skipped_days`,
    which are day indices modulo 7.
    """

    def sample_reports(rng, arm, now):
        if rng.random() >= get_rate(arm, now):
            return []
        occurred_at = now + rng.uniform(*delays[arm])
        sent_at = (occurred_at // period + 1) * period + 2 * HOUR
        while sent_at // DAY % 7 in skipped_days:
            sent_at += DAY
        return [OutcomeReport(1, occurred_at, sent_at)]

    return sample_reports


def remove_dates(model):
    """Return a model that gives the reports of `model` without `occurred_at`."""
    return lambda *arguments: [report._replace(occurred_at=None) for report in model(*arguments)]


def make_order_model(orders):
    """`orders` has each arm's (probability, amount) pairs. Outcomes are reported immediately."""

    def sample_reports(rng, arm, now):
        probabilities, amounts = zip(*orders[arm], strict=True)
        (amount,) = rng.choices([*amounts, 0], [*probabilities, 1 - sum(probabilities)])
        return [OutcomeReport(amount, now, now)]

    return sample_reports


def make_session_model(rates, delay):
    """`rates` has each arm's conversion rates during the session and `delay` seconds after it.

    A session without a purchase reports 0.
    """

    def sample_reports(rng, arm, now):
        (session_rate, delayed_rate), draw = rates[arm], rng.random()
        reports = [OutcomeReport(int(draw < session_rate), now, now)]
        if session_rate <= draw < session_rate + delayed_rate:
            reports.append(OutcomeReport(1, now + delay, now + delay))
        return reports

    return sample_reports


def make_latency_model(latencies):
    """`latencies` has each arm's typical latency, fraction of slow requests and slow latency.

    Latencies are in milliseconds, and each is reported when its request ends.
    """

    def sample_reports(rng, arm, now):
        typical_ms, slow_fraction, slow_ms = latencies[arm]
        latency = (
            slow_ms if rng.random() < slow_fraction else rng.gauss(typical_ms, typical_ms / 10)
        )
        return [OutcomeReport(latency, now + latency / 1000, now + latency / 1000)]

    return sample_reports


def make_lossy_model(rates, lossy_arm, loss, factor, start=0, end=inf):
    """From `start` to `end`, every rate is multiplied by `factor`.

    During that time, each report of `lossy_arm` is lost with probability `loss`.
    """

    def sample_reports(rng, arm, now):
        is_burst = start <= now < end
        value = int(rng.random() < rates[arm] * (factor if is_burst else 1))
        is_lost = is_burst and arm == lossy_arm and rng.random() < loss
        return [] if is_lost else [OutcomeReport(value, now, now)]

    return sample_reports
