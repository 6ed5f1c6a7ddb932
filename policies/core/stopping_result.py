"""The output of a stopping rule."""

from dataclasses import dataclass
from enum import IntEnum

from policies.core.arrays import Array


class StopReason(IntEnum):
    """Why an experiment stops. Only `CONTINUE` is falsy, so a reason also serves as a boolean.

    Arrays hold the integer values. A member is valid in a numpy expression, but numpy needs about
    5 microseconds to convert it, so code that runs at every check uses `.value`.
    """

    CONTINUE = 0
    BEST_ARM = 1
    WITHIN_TOLERANCE = 2
    COMMITTED = 3
    SUPERIORITY = 4
    FUTILITY = 5
    EQUIVALENCE = 6
    NO_DIFFERENCE = 7
    NON_INFERIOR = 8
    INFERIOR = 9

    @property
    def has_winner(self) -> bool:
        """Whether a stop for this reason names a winner."""
        return self not in (
            StopReason.CONTINUE,
            StopReason.FUTILITY,
            StopReason.EQUIVALENCE,
            StopReason.NO_DIFFERENCE,
            StopReason.INFERIOR,
        )

    @property
    def allows_tolerance(self) -> bool:
        """Whether the winner of a stop for this reason may trail the control by the tolerance."""
        return self in (StopReason.WITHIN_TOLERANCE, StopReason.NON_INFERIOR)

    @property
    def wire_name(self) -> str:
        """The string in API responses and stored results; empty for `CONTINUE`."""
        return self.name.lower() if self else ""


@dataclass(frozen=True)
class StoppingResult:
    """The result of one evaluation of a stopping rule. Leading axes index experiments."""

    active: Array
    """A mask of the arms that have not been eliminated."""
    winner: Array
    """An arm index: the control's for a verdict without a winner. While `reason` is `CONTINUE`, it
    is the arm of the nearest verdict."""
    reason: Array
    """`StopReason` values."""
    evidence_deficit: Array
    """For each arm, the evidence still needed to eliminate it, in nats."""
    threshold: Array | float
    """The `evidence_deficit` of an arm against which there is no evidence."""
    verdict_deficit: Array
    """For each experiment, the nats still needed for the verdict for `winner`; 0 at a verdict."""
