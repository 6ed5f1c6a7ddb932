"""Summarizes the holdbacks of all runs of a simulation."""

import numpy as np
from pydantic import BaseModel, Field

from policies.simulation.results import RunResults
from policies.simulation.spread import Spread, compute_spread


class SimulatedHoldbackLifts(BaseModel):
    """The winner's mean minus the control's, over the runs in which both estimates exist."""

    true: Spread = Field(description="From the long-run means, before any drift.")
    at_stop: Spread = Field(description="As estimated from the evidence of the verdict.")
    in_holdback: Spread = Field(description="As estimated from the holdback, at the horizon.")


class SimulatedHoldbackSummary(BaseModel):
    """What the holdbacks measured."""

    start_rate: float = Field(description="The share of runs in which a holdback started.")
    decisions: Spread | None = Field(description="Its size in those runs. Null if there is none.")
    contradiction_rate: float = Field(
        description="The share of those runs in which it showed the winner to be worse."
    )
    contradiction_rate_standard_error: float
    lifts: SimulatedHoldbackLifts | None = Field(description="Null if no holdback has an estimate.")


def summarize_holdbacks(results: RunResults, control_index: int) -> SimulatedHoldbackSummary | None:
    """Return the summary of the holdbacks in `results`, or None if none is configured.

    The lifts are against the arm at `control_index`.
    """
    if (holdback := results.holdback) is None:
        return None
    has_started = holdback.decision_count > 0
    decisions = contradictions = lifts = None
    if has_started.any():
        decisions = compute_spread(holdback.decision_count[has_started])
        contradictions = compute_spread(holdback.is_contradicted[has_started])
    if len(runs := np.flatnonzero(np.isfinite(holdback.lift_at_stop + holdback.lift))):
        true_lifts = results.means[runs, results.winner[runs]] - results.means[runs, control_index]
        lifts = SimulatedHoldbackLifts(
            true=compute_spread(true_lifts),
            at_stop=compute_spread(holdback.lift_at_stop[runs]),
            in_holdback=compute_spread(holdback.lift[runs]),
        )
    return SimulatedHoldbackSummary(
        start_rate=has_started.mean(),
        decisions=decisions,
        contradiction_rate=contradictions.mean if contradictions else 0,
        contradiction_rate_standard_error=contradictions.standard_error if contradictions else 0,
        lifts=lifts,
    )
