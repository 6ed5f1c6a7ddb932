"""Find the experiments in which units are enrolled, without locking any."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from cachetools import LRUCache
from pydantic_core import from_json
from sqlalchemy import Connection

from service.domain.compiled_config import index_metrics_by_event
from service.schemas.definition import StoredDefinition
from service.store import aliases, experiments, log
from service.store.experiments import Stage

MAX_CACHED_SUBSCRIPTIONS = 20_000


class Subscription(NamedTuple):
    """The parts of a configuration that route events. No edit can change them."""

    key: str
    follows_aliases: bool
    metric_indices_by_event: Mapping[str, Sequence[int]]


class UnitEnrolment(NamedTuple):
    """One person's decisions in one experiment. `seqs` is in ascending order."""

    experiment_id: int
    subscription: Subscription
    seqs: list[int]


class EnrolmentFinder:
    """Reads the units' own rows of the unit index, and caches each experiment's `Subscription`."""

    def __init__(self) -> None:
        self._subscriptions = LRUCache[int, Subscription](MAX_CACHED_SUBSCRIPTIONS)

    def clear(self) -> None:
        """Evict everything."""
        self._subscriptions.clear()

    def find_enrolments(
        self, connection: Connection, units: Collection[str]
    ) -> dict[str, list[UnitEnrolment]]:
        """Return the enrolments of each of `units`, under any of its names.

        Experiments that are archived, or that do not follow aliases, are omitted.
        """
        names_by_unit = aliases.load_names(connection, units)
        rows_by_name: dict[str, list[log.Enrolment]] = defaultdict(list)
        experiment_ids = set()
        for row in log.find_enrolments(connection, set(units).union(*names_by_unit.values())):
            if row.stage == Stage.LIVE:
                rows_by_name[row.unit].append(row)
                experiment_ids.add(row.experiment_id)
        subscriptions = self._load_subscriptions(connection, experiment_ids)
        enrolments_by_unit = {}
        for unit in units:
            seqs_by_id: dict[int, list[int]] = defaultdict(list)
            for name in names_by_unit.get(unit, (unit,)):
                for row in rows_by_name.get(name, ()):
                    seqs_by_id[row.experiment_id].append(row.seq)
            enrolments_by_unit[unit] = [
                UnitEnrolment(experiment_id, subscription, sorted(seqs))
                for experiment_id, seqs in seqs_by_id.items()
                if (subscription := subscriptions.get(experiment_id))
                and subscription.follows_aliases
            ]
        return enrolments_by_unit

    def _load_subscriptions(
        self, connection: Connection, experiment_ids: set[int]
    ) -> dict[int, Subscription]:
        cache = self._subscriptions
        subscriptions = {key: cache[key] for key in experiment_ids if key in cache}
        if uncached_ids := experiment_ids - subscriptions.keys():
            for row in experiments.load_definitions(connection, uncached_ids):
                if row.stage == Stage.LIVE:
                    definition = StoredDefinition.parse_config(from_json(row.config))
                    subscriptions[row.id] = cache[row.id] = Subscription(
                        row.key, definition.follows_aliases, index_metrics_by_event(definition)
                    )
        return subscriptions
