"""The stored state of a trial. Only `service.trials` reads or writes it."""

from msgspec import field

from service.domain.stored_struct import StoredStruct
from service.schemas.enums import Finding


class DifferenceInterval(StoredStruct):
    """An arm's mean minus the control's, with a 95% posterior interval."""

    estimate: float
    low: float
    high: float


class StoredArmAnalysis(StoredStruct):
    """One arm in an analysis. The control has no `probability_better` or `difference`."""

    name: str
    is_active: bool = field(name="active")
    outcome_count: int = field(name="outcomes")
    mean: float | None
    probability_better: float | None
    difference: DifferenceInterval | None


class StoredAnalysis(StoredStruct):
    """An interim or final analysis. Its JSON keys are also those of chain records and the API."""

    outcome_count: int = field(name="outcomes")
    """Missing outcomes included."""
    finding: Finding | None
    winner: str | None
    arms: list[StoredArmAnalysis]


class TrialState(StoredStruct):
    """A trial's hash chain, blocks and analyses."""

    commitment: str
    head: str
    """The hash of the last chain record."""
    record_count: int = field(default=0, name="records")
    missing_count: int = field(default=0, name="missing")
    """Participants whose outcome was marked missing."""
    withdrawn_seqs: list[int] = field(default_factory=list, name="withdrawn")
    completed_look_count: int = field(default=0, name="looks_passed")
    block_slots: dict[str, list[float]] = field(default_factory=dict, name="blocks")
    """By stratum: each arm's remaining slots in the current block."""
    allocation: list[float] | None = None
    """The probabilities that apply after the burn-in, until the next look."""
    interim_analyses: list[StoredAnalysis] = field(default_factory=list, name="analyses")
    final_analysis: StoredAnalysis | None = field(default=None, name="final")
