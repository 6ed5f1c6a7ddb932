"""The per-run results of the bandit runner and the context runner."""

from dataclasses import dataclass

import numpy as np

from policies.core.arrays import Array

FIRST_CHECKPOINT = 10
MAX_CHECKPOINT_COUNT = 25


@dataclass(frozen=True)
class GuardrailResults:
    """When each event first occurred in each run, in decisions; infinite if it never did."""

    breached_at: Array
    """(runs, guardrails, arms)."""
    passed_at: Array
    """(runs, guardrails, arms). An arm can pass a guardrail and breach it later."""
    blocked_at: Array
    """(runs, arms)."""
    verdict_due_at: Array
    """When the stopping rule first named a winner after the last block, even if it was held."""
    stopped_at: Array
    """When the run stopped because every arm but the control was blocked."""


@dataclass(frozen=True)
class HoldbackResults:
    """Each run's holdback. A lift is the winner's mean minus the control's; NaN if unknown."""

    decision_count: Array
    lift_at_stop: Array
    """The estimate from the evidence of the verdict."""
    lift: Array
    """The estimate from the holdback's outcomes that settled by the horizon."""
    is_contradicted: Array


@dataclass(frozen=True)
class RunResults:
    """The final state of each run. The first axis of every array is the run."""

    means: Array
    """Each arm's true mean at the stop, before any drift. With daily lifts, its long-run mean."""
    shares: Array
    """Each arm's share of all requests."""
    regret: Array
    """At each checkpoint: the best arm's expected total reward minus that of the served arms."""
    samples: Array
    """The number of outcomes that the verdict is based on; without one, all that settled."""
    winner: Array
    """An arm index, or `NO_ARM`."""
    reason: Array
    """The result's reason, as the service names it; empty for a run that did not stop."""
    stopped_at: Array
    """The requests up to the stop, inside the traffic or not; infinite if there was no stop."""
    metric_lifts: Array | None = None
    """(runs, simulated metrics, arms, 3): the final lift's estimate, low and high; NaN if null."""
    guardrails: GuardrailResults | None = None
    holdback: HoldbackResults | None = None


def compute_checkpoints(horizon: int) -> Array:
    """Return the geometrically spaced decision counts, up to `horizon`, of the regret curve."""
    spaced = np.geomspace(min(FIRST_CHECKPOINT, horizon), horizon, MAX_CHECKPOINT_COUNT)
    return np.unique(spaced.round().astype(np.int64))
