"""Load, lock, cache and save experiments."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec
from cachetools import FIFOCache
from sqlalchemy import Connection

from service.common.errors import build_unknown_experiment_error
from service.domain.crypto import ExperimentCrypto
from service.domain.experiment import Experiment, ExperimentIdentity
from service.domain.log import DecisionLog, EvidenceScope
from service.domain.metrics.metric import Metric
from service.store import experiments
from service.store.database_log import DatabaseLog, get_row_name
from service.store.experiments import ExperimentRow, StateRow
from service.store.state_codec import decode_state, encode_state

MAX_CACHE_BYTES = 96 * 1024 * 1024


def build_experiment(row: ExperimentRow, state_row: StateRow, log: DecisionLog) -> Experiment:
    """Return the experiment defined by `row`, with the state in `state_row`.

    It reads its decisions through `log`.
    """
    crypto = ExperimentCrypto(row.id, row.draw_secret, row.token_secret)
    identity = ExperimentIdentity(row.id, row.key, row.created_at, crypto)
    return Experiment(identity, row.config, state_row.version, decode_state(state_row.state), log)


def load_experiment(connection: Connection, key_or_id: str | int) -> Experiment:
    """Return a private copy of the experiment `key_or_id`, or raise `unknown_experiment`."""
    for row, state_row in experiments.load_with_state(connection, key_or_id):
        return build_experiment(row, state_row, DatabaseLog(connection))
    raise build_unknown_experiment_error(str(key_or_id))


def save_experiments(
    connection: Connection, modified: Collection[Experiment], *, version: int
) -> None:
    """Write the state of each `modified` experiment as `version`, and its modified sums."""
    state_rows, verdict_rows, named_rows = [], [], []
    for experiment in modified:
        state, experiment.version = experiment.state, version
        for metric in (experiment.reward, *experiment.metrics.prepare_save()):
            for scope, data in _encode_modified_sums(metric):
                if (name := get_row_name(metric.index, scope)) is None:
                    verdict_rows.append((experiment.id, data))
                else:
                    named_rows.append((experiment.id, name, data))
        timers = state.due_at, state.monitor.next_check_at
        state_rows.append(StateRow(experiment.id, version, *timers, encode_state(state)))
        experiment.evict_old_plans()
    experiments.save_states(connection, state_rows)
    experiments.save_evidence(connection, verdict_rows)
    experiments.save_named_statistics(connection, named_rows)


def _encode_modified_sums(metric: Metric) -> Iterator[tuple[EvidenceScope | None, bytes]]:
    """The rows of `metric` outside the state, by scope as in `DecisionLog.load_sums`."""
    evidence = metric.statistics.evidence
    if not metric.is_reward:
        yield None, msgspec.json.encode(metric.statistics.state)
    if evidence.is_modified:
        evidence.is_modified = False
        for scope, sums in evidence.load_all_scopes().items():
            yield scope, sums.to_bytes()


class LockResult(NamedTuple):
    """The `locked` experiments by ID, and the `held_ids` of those that another replica holds."""

    locked: dict[int, Experiment]
    held_ids: set[int]
    has_aliases: bool
    """Whether any alias exists. It is False if nothing was locked."""


class ExperimentCache:
    """The experiments that the executor holds in memory. Their versions are checked under lock."""

    def __init__(self) -> None:
        self.ids_by_key: dict[str, int] = {}
        self._experiments: FIFOCache[int, Experiment] = FIFOCache(
            MAX_CACHE_BYTES, getsizeof=Experiment.estimate_size_bytes
        )

    def clear(self) -> None:
        """Evict everything."""
        self.ids_by_key.clear()
        self._experiments.clear()

    def load_ids(self, connection: Connection, keys: Collection[str]) -> None:
        """Add those `keys` that exist to `ids_by_key`."""
        if uncached_keys := [key for key in keys if key not in self.ids_by_key]:
            self.ids_by_key.update(experiments.load_ids(connection, uncached_keys))

    def evict_key(self, key: str) -> None:
        """Evict the experiment with `key`, and its ID."""
        self._experiments.pop(self.ids_by_key.pop(key, 0), None)

    def lock_experiments(
        self, connection: Connection, log: DecisionLog, requested_ids: set[int]
    ) -> LockResult:
        """Lock `requested_ids`. The locked experiments read their decisions through `log`."""
        if not requested_ids:
            return LockResult({}, set(), has_aliases=False)
        versions, has_aliases = experiments.lock_states(connection, requested_ids)
        locked: dict[int, Experiment] = {}
        stale_ids = []
        for experiment_id, version in versions.items():
            experiment = self._experiments.get(experiment_id)
            if experiment is not None:
                locked[experiment_id], experiment.log.source = experiment, log
            if experiment is None or experiment.version != version:
                stale_ids.append(experiment_id)
        unlocked_ids = requested_ids - versions.keys()
        if not stale_ids and not unlocked_ids:
            return LockResult(locked, unlocked_ids, has_aliases)

        state_rows = {
            row.experiment_id: row
            for row in experiments.load_states(connection, [*stale_ids, *unlocked_ids])
        }
        for experiment_id in locked.keys() & stale_ids:
            experiment, state_row = locked[experiment_id], state_rows[experiment_id]
            state = decode_state(state_row.state)
            if state.config_revision == experiment.state.config_revision:
                experiment.replace_state(state_row.version, state)
            else:
                del locked[experiment_id]
        if uncached_ids := set(stale_ids) - locked.keys():
            for row in experiments.load_definitions(connection, uncached_ids):
                experiment = build_experiment(row, state_rows[row.id], log)
                locked[row.id] = self._experiments[row.id] = experiment
        return LockResult(locked, unlocked_ids & state_rows.keys(), has_aliases)
