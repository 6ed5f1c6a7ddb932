"""The load cases, by the name that selects each on the command line."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

from benchmarks.load.background_tasks import (
    COLD_EXPERIMENT_COUNT,
    enrol_in_cold_experiments,
    read_statuses,
    stream_exports,
)
from benchmarks.load.outcome_setups import (
    FIVE_METRICS,
    REVENUE_METRIC,
    set_up_enrolled_units,
    set_up_settlement,
)
from benchmarks.load.rollout_setups import (
    ALL_STOPPING_FEATURES,
    set_up_reused_slots,
    set_up_rollout,
    set_up_stopped,
)
from benchmarks.load.setups import (
    Measure,
    set_up_background_task,
    set_up_backlog,
    set_up_baseline,
    set_up_operations,
    set_up_service,
)

Setup = Callable[[], AbstractContextManager[Measure]]


@dataclass(frozen=True)
class Case:
    """`target_ratio` is the intended minimum of its rate divided by that of the case `baseline`.

    If `cost_unit` is set, it names the baseline's requests, and the inverse ratio is also printed.
    """

    title: str
    set_up: Setup
    baseline: str = "ceiling"
    target_ratio: float | None = None
    cost_unit: str | None = None


def _make_reward_setup(policy: str, **options: Any) -> Setup:
    return partial(set_up_service, policy=policy, mode="reward", **options)


CASES = {
    "ceiling": Case(
        "An ASGI app that only parses and responds",
        partial(set_up_baseline, "handle_minimal_request", is_factory=False),
    ),
    "plain": Case(
        "A plain FastAPI route, a transaction a request",
        partial(set_up_baseline, "create_plain_app", is_factory=True),
    ),
    "plain-one": Case(
        "The plain route, one connection",
        partial(set_up_baseline, "create_plain_app", is_factory=True, connection_count=1),
    ),
    "base": Case("`/choose`, SQLite", set_up_service, target_ratio=0.4),
    "postgresql": Case(
        "`/choose`, PostgreSQL", partial(set_up_service, use_postgresql=True), target_ratio=0.25
    ),
    "thompson": Case(
        "Choose then reward, Thompson", _make_reward_setup("thompson"), target_ratio=0.3
    ),
    "kl_ucb": Case("Choose then reward, KL-UCB", _make_reward_setup("kl_ucb"), target_ratio=0.3),
    "track_and_stop": Case(
        "Choose then reward, Track-and-Stop", _make_reward_setup("track_and_stop"), target_ratio=0.3
    ),
    "postgresql-rewards": Case(
        "Choose then reward, Track-and-Stop, PostgreSQL",
        _make_reward_setup("track_and_stop", use_postgresql=True),
    ),
    "batch": Case(
        "`/choose/batch` of 100, in decisions",
        partial(set_up_service, mode="batch", connection_count=8),
        target_ratio=1.5,
    ),
    "one": Case("One connection", partial(set_up_service, connection_count=1), "plain-one", 1),
    "experiments": Case(
        "1,000 experiments of 2,000 decisions each",
        partial(set_up_service, experiment_count=1000, stored_decision_count=2_000_000),
        "base",
        0.5,
    ),
    "new-experiments": Case(
        "1,000 new experiments", partial(set_up_service, experiment_count=1000), "base", 0.5
    ),
    "arms": Case("100 arms", partial(set_up_service, arm_count=100), "base", 0.5),
    "arms-rewards": Case(
        "100 arms, choose then reward, Track-and-Stop",
        _make_reward_setup("track_and_stop", arm_count=100),
        "track_and_stop",
    ),
    "stored": Case(
        "5 million stored decisions",
        partial(set_up_service, stored_decision_count=5_000_000),
        "base",
        0.5,
    ),
    "operated": Case(
        "A limited key, a webhook, metrics and history each second", set_up_operations, "base", 0.9
    ),
    "eligible": Case("With `eligible` arms", partial(set_up_service, mode="eligible"), "base", 0.9),
    "context": Case(
        "`linear_thompson`, 20 features",
        partial(
            set_up_service,
            policy="linear_thompson",
            features={f"x{index + 1}": "number" for index in range(20)},
            mode="context",
        ),
        "base",
        0.33,
    ),
    "metrics": Case(
        "Five metrics, one of them a guardrail",
        partial(set_up_service, metrics=FIVE_METRICS),
        "base",
        0.9,
    ),
    "settlement": Case("Settling with a window of one second", set_up_settlement, "base"),
    "metrics-settlement": Case(
        "Five metrics, settling with a window of one second",
        partial(set_up_settlement, metrics=FIVE_METRICS),
        "settlement",
        0.9,
    ),
    "unit-reward": Case(
        "`/reward` by unit, for each of three experiments",
        partial(set_up_enrolled_units, "unit-reward"),
    ),
    "events": Case(
        "`/events`, crediting three experiments",
        partial(set_up_enrolled_units, "event"),
        "unit-reward",
        0.33,
        cost_unit="rewards",
    ),
    "events-metrics": Case(
        "`/events`, crediting a reward and a summed metric in each of three experiments",
        partial(set_up_enrolled_units, "event", metrics={"revenue": REVENUE_METRIC}),
        "unit-reward",
        cost_unit="rewards",
    ),
    "events-experiments": Case(
        "`/events`, with 1,000 other experiments that name the event",
        partial(set_up_enrolled_units, "event", other_experiment_count=1000),
        "events",
        0.9,
    ),
    "postgresql-unit-reward": Case(
        "`/reward` by unit, PostgreSQL",
        partial(set_up_enrolled_units, "unit-reward", use_postgresql=True),
    ),
    "postgresql-events": Case(
        "`/events`, crediting three experiments, PostgreSQL",
        partial(set_up_enrolled_units, "event", use_postgresql=True),
        "postgresql-unit-reward",
        0.33,
        cost_unit="rewards",
    ),
    "aliases": Case(
        "`/aliases`, for a unit in three experiments",
        partial(set_up_enrolled_units, "alias"),
        "unit-reward",
        cost_unit="rewards",
    ),
    "no-rollout": Case("`/choose`, Track-and-Stop", set_up_rollout, "base"),
    "rollout": Case(
        "A layer and every stopping feature",
        partial(set_up_rollout, layer="page", stopping=ALL_STOPPING_FEATURES),
        "no-rollout",
        0.9,
    ),
    "rollout-rewards": Case(
        "A layer and every stopping feature, choose then reward",
        partial(set_up_rollout, mode="reward", layer="page", stopping=ALL_STOPPING_FEATURES),
        "track_and_stop",
        0.9,
    ),
    "reused-slots": Case(
        "A layer, in slots that a sibling had used", set_up_reused_slots, "no-rollout", 0.9
    ),
    "ramp": Case("A `traffic` of 0.01", partial(set_up_rollout, traffic=0.01), "no-rollout", 1),
    "stopped": Case("A stopped experiment", set_up_stopped, "base"),
    "holdback": Case(
        "A stopped experiment with a holdback of 0.05",
        partial(set_up_stopped, holdback=0.05),
        "stopped",
        0.9,
    ),
    "export": Case(
        "Beside exports without pause", partial(set_up_background_task, stream_exports), "base"
    ),
    "status": Case(
        "Beside status reads without pause (10 and 100 arms)",
        partial(set_up_background_task, read_statuses, arm_count=100, policy="track_and_stop"),
        "base",
    ),
    "backlog": Case("Beside the settling of 1.5 million decisions", set_up_backlog, "base"),
    "cold": Case(
        "Beside low traffic to 1,000 cold experiments",
        partial(
            set_up_background_task,
            enrol_in_cold_experiments,
            experiment_count=COLD_EXPERIMENT_COUNT,
        ),
        "base",
    ),
    "overload": Case(
        "Overload: batches on 1,000 connections (rate includes rejected requests)",
        partial(set_up_service, mode="batch", connection_count=1000),
    ),
}
