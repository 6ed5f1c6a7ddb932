"""Run the commands of one transaction on experiments that are locked, in phases."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from service.common.errors import (
    Problem,
    build_unknown_decision_error,
    build_unknown_experiment_error,
)
from service.domain.crypto import DecisionTokenPayload
from service.domain.experiment import Experiment
from service.domain.log import REWARD_INDEX
from service.engine.assignment import evaluate_flag
from service.engine.commands import Change, DeferralError, Deferred, ExperimentCommand
from service.engine.rewards.revisions import apply_revisions, has_revision_capacity
from service.engine.rollout.admission import find_unenrolled_keys
from service.engine.rollout.durations import close_if_expired
from service.engine.settlement import settle_finalized_decisions
from service.engine.unit_of_work import UnitOfWork
from service.schemas.requests import Choose, Evaluate, InvalidReward, Reward

LockedCommand = tuple[int, ExperimentCommand, Experiment, DecisionTokenPayload | None]
"""A command's index, the command, its experiment, and its parsed decision ID."""
DecisionKey = tuple[int, int, int]
"""An experiment ID, a sequence number and a metric index."""

REWARD_TYPES = frozenset((Reward, InvalidReward))


class Dispatcher:
    """Runs commands in `work` on the `locked` experiments, and writes to `results` by index."""

    def __init__(self, work: UnitOfWork, locked: Iterable[Experiment], results: list[Any]) -> None:
        self._work, self._results = work, results
        self._protocols = {}
        for experiment in locked:
            experiment.state.advance_clock(work.now)
            close_if_expired(work, experiment)
            self._protocols[experiment] = work.get_protocol(experiment)
        self._reward_result_indices: list[tuple[int, Experiment]] = []
        self._changes: list[tuple[int, Change, Experiment]] = []

    def run_requests(
        self,
        commands: Sequence[LockedCommand],
        extra_keys: Sequence[DecisionKey],
        *,
        has_aliases: bool,
    ) -> None:
        """Run the choices and rewards in `commands`, and also prefetch the decisions `extra_keys`.

        Outcomes of named metrics run last, because those metrics count decisions from the log.
        Aliases are looked up only if the database `has_aliases`.
        """
        work = self._work
        metric_commands: list[LockedCommand] = []
        unit_keys = work.requested_unit_keys = {
            (experiment.id, unit)
            for _, command, experiment, _ in commands
            if (unit := getattr(command, "unit", None)) is not None
        }
        seq_keys = {token[:2] for _, _, _, token in commands if token}
        seq_keys.update(key[:2] for key in extra_keys if key[2] == REWARD_INDEX)
        if has_aliases:
            work.names_by_unit = work.log.load_names({unit for _, unit in unit_keys})
        for experiment in self._protocols:
            if experiment.config.layer:
                unit_keys = unit_keys - find_unenrolled_keys(work, experiment)
        work.prefetch_decisions(unit_keys, seq_keys)
        for item in commands:
            command: Any = item[1]
            if type(command) in REWARD_TYPES and command.metric is not None:
                metric_commands.append(item)
            else:
                self._run_command(*item)
        if metric_commands or extra_keys:
            work.flush_log()
            work.prefetch_metric_decisions([*self._list_metric_keys(metric_commands), *extra_keys])
            for item in metric_commands:
                self._run_command(*item)

    def complete_transaction(self) -> None:
        """Act on the new outcomes, run the `Change` commands, and save all that was modified."""
        work, results = self._work, self._results
        apply_revisions(work)
        settle_finalized_decisions(work)
        # Changes run last, because they can invalidate the prefetched decisions.
        for index, change, experiment in self._changes:
            results[index] = _apply_change(work, experiment, change)
        for index, experiment in self._reward_result_indices:
            results[index] = {**results[index], "status": experiment.state.status}
        work.save_changes()

    def _run_command(
        self,
        index: int,
        command: ExperimentCommand,
        experiment: Experiment,
        token: DecisionTokenPayload | None,
    ) -> None:
        protocol, results = self._protocols[experiment], self._results
        try:
            if type(command) is Choose:
                results[index] = protocol.choose_arm(command)
            elif type(command) is Evaluate:
                results[index] = evaluate_flag(self._work, experiment, command)
            elif type(command) is Change:
                self._changes.append((index, command, experiment))
            elif not has_revision_capacity(experiment):
                results[index] = Deferred(experiment.id)
            elif type(command) is Reward:
                results[index] = protocol.record_reward(command, token)
                self._reward_result_indices.append((index, experiment))
            elif type(command) is InvalidReward:
                protocol.record_invalid_reward(command, token)
        except Problem as problem:
            # A rejected command leaves the state consistent, so the others still commit.
            results[index] = problem.with_traceback(None)
        except DeferralError:
            results[index] = Deferred(experiment.id)

    def _list_metric_keys(self, commands: Sequence[LockedCommand]) -> Iterator[DecisionKey]:
        for _, command, experiment, token in commands:
            assert isinstance(command, Reward)
            if metric_index := experiment.config.metric_indices.get(command.metric):
                decisions = self._work.list_unit_decisions(experiment, command.unit or "")
                for seq in [token.seq] if token else [decision.seq for decision in decisions]:
                    yield experiment.id, seq, metric_index


def build_not_found_error(command: ExperimentCommand) -> Problem:
    """Return the 404 error for a `command` whose experiment does not exist."""
    if command.experiment is None:
        return build_unknown_decision_error()
    return build_unknown_experiment_error(str(command.experiment))


def _apply_change(work: UnitOfWork, experiment: Experiment, change: Change) -> Any:
    if experiment in work.deleted:
        return build_not_found_error(change)
    try:
        result = change.apply(work, experiment)
    except Problem as problem:
        result = problem.with_traceback(None)
    except DeferralError:
        result = Deferred(experiment.id)
    work.flush_log()
    return result
