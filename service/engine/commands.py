"""The commands that the executor accepts, in addition to the request bodies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from service.domain.experiment import Experiment
from service.engine.unit_of_work import UnitOfWork
from service.schemas.events import Alias, Event, EventResult
from service.schemas.requests import Choose, Reward


@dataclass(frozen=True, slots=True)
class Change:
    """Call `apply` while holding the lock of `experiment`, which is a key or an ID."""

    experiment: str | int
    apply: Callable[[UnitOfWork, Experiment], Any]


@dataclass(frozen=True, slots=True)
class UnitCommand:
    """A `request` for each of its unit's experiments that is in `allowed_keys`; None allows all.

    Each experiment is handled under its own lock, so the command may take several transactions.
    """

    request: Event | Alias
    allowed_keys: frozenset[str] | None = None
    batch_id: int | None = None
    """Shared by the commands of one batch request, which take turns with other requests."""
    results_by_id: Mapping[int, list[EventResult]] = field(default_factory=dict)
    """The experiments that earlier transactions have handled."""
    has_joined_names: bool | None = None
    """For an alias: whether it was new. None until it is stored."""


ExperimentCommand = Choose | Reward | Change
Command = ExperimentCommand | UnitCommand


@dataclass(frozen=True, slots=True)
class Deferred:
    """The result of a command that must be retried in a later transaction.

    Either another replica holds its experiment, or this transaction has no capacity left for it.
    `remainder` replaces the command if this transaction executed part of it.
    """

    experiment_id: int
    remainder: Command | None = None


class DeferralError(Exception):
    """Raised by a command, before it has modified anything, to be retried later."""
