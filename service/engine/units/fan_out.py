"""Execute one transaction's `UnitCommand`s on the experiments that their units are enrolled in."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from service.common.errors import Problem
from service.domain.experiment import Experiment
from service.domain.log import REWARD_INDEX
from service.engine.aliases import join_names, record_alias_conflicts
from service.engine.commands import Deferred, UnitCommand
from service.engine.rewards.revisions import has_revision_capacity
from service.engine.unit_of_work import UnitOfWork
from service.engine.units.enrolments import EnrolmentFinder, UnitEnrolment
from service.engine.units.events import credit_event
from service.schemas.events import Alias, AliasReceipt, Event, EventReceipt
from service.store import aliases

MAX_COST_PER_TRANSACTION = 4_000
"""In outcomes to record. Whatever exceeds it is deferred to the next transaction."""
MAX_COST_PER_COMMAND = 1_000
COST_PER_EXPERIMENT = 20
COST_PER_ALIAS = 10
LOOKUP_CHUNK_SIZE = 100
NO_EXPERIMENT_ID = 0


@dataclass(slots=True)
class _Task:
    """What this transaction will do of `command`."""

    initial_command: UnitCommand
    command: UnitCommand
    """As `initial_command`, updated once its alias is stored."""
    targets: list[tuple[UnitEnrolment, Sequence[int]]] = field(default_factory=list)
    """Each enrolment, with the metric indices to credit."""
    is_complete: bool = False
    problem: Problem | None = None


class FanOut:
    """Stores the aliases in `commands`, and uses `finder` to plan all of their other work.

    The caller then locks `experiment_ids`, prefetches what the `list_*` methods return, and calls
    `execute_tasks`.
    """

    def __init__(
        self, work: UnitOfWork, finder: EnrolmentFinder, commands: Sequence[UnitCommand]
    ) -> None:
        self.experiment_ids: set[int] = set()
        self._work, self._remaining_cost = work, MAX_COST_PER_TRANSACTION
        self._tasks = [_Task(command, command) for command in commands]
        full_batch_ids: set[int | None] = set()
        ordered_tasks = _interleave_batches(self._tasks)
        for start in range(0, len(commands), LOOKUP_CHUNK_SIZE):
            if self._remaining_cost <= 0:
                break
            chunk = ordered_tasks[start : start + LOOKUP_CHUNK_SIZE]
            tasks = [task for task in chunk if self._store_alias(task)]
            units = {task.command.request.unit for task in tasks}
            enrolments_by_unit = finder.find_enrolments(work.connection, units)
            for task in tasks:
                # An event must not precede an earlier one of its batch.
                batch_id = task.command.batch_id
                if batch_id is None or batch_id not in full_batch_ids:
                    self._plan_task(task, enrolments_by_unit[task.command.request.unit])
                    if not task.is_complete:
                        full_batch_ids.add(batch_id)

    def list_decision_keys(self, locked_ids: Container[int]) -> Iterator[tuple[int, int, int]]:
        """Yield the experiment ID, sequence number and metric index of each decision to read.

        Only the experiments in `locked_ids` are included.
        """
        for task in self._tasks:
            for (experiment_id, _, seqs), metric_indices in task.targets:
                if experiment_id in locked_ids:
                    indices = (REWARD_INDEX, *metric_indices) if len(seqs) > 1 else metric_indices
                    yield from ((experiment_id, seq, index) for seq in seqs for index in indices)

    def execute_tasks(self, locked: Mapping[int, Experiment], held_ids: set[int]) -> list[Any]:
        """Return each command's result. `held_ids` are the experiments that another replica holds.

        An experiment that is in neither `locked` nor `held_ids` has been deleted.
        """
        return [task.problem or self._execute_task(task, locked, held_ids) for task in self._tasks]

    def _store_alias(self, task: _Task) -> bool:
        """Returns whether `task` can go on to its experiments."""
        command, connection = task.command, self._work.connection
        if not isinstance(command.request, Alias) or command.has_joined_names is not None:
            return True
        if not aliases.try_lock(connection):
            return False
        self._remaining_cost -= COST_PER_ALIAS
        try:
            is_new = join_names(connection, command.request)
        except Problem as problem:
            task.problem = problem.with_traceback(None)
            return False
        task.command = replace(command, has_joined_names=is_new)
        return True

    def _plan_task(self, task: _Task, enrolments: Sequence[UnitEnrolment]) -> None:
        command, request = task.command, task.command.request
        min_remaining_cost = max(self._remaining_cost - MAX_COST_PER_COMMAND, 0)
        for enrolment in enrolments:
            experiment_id, subscription, seqs = enrolment
            is_allowed = command.allowed_keys is None or subscription.key in command.allowed_keys
            if not is_allowed or experiment_id in command.results_by_id:
                continue
            metric_indices: Sequence[int] = ()
            if isinstance(request, Event):
                metric_indices = subscription.metric_indices_by_event.get(request.event, ())
            if not metric_indices and (isinstance(request, Event) or len(seqs) == 1):
                continue
            if self._remaining_cost <= min_remaining_cost:
                return
            self._remaining_cost -= len(seqs) * max(len(metric_indices), 1)
            self._remaining_cost -= COST_PER_EXPERIMENT * (experiment_id not in self.experiment_ids)
            self.experiment_ids.add(experiment_id)
            task.targets.append((enrolment, metric_indices))
        task.is_complete = True

    def _execute_task(
        self, task: _Task, locked: Mapping[int, Experiment], held_ids: set[int]
    ) -> EventReceipt | AliasReceipt | Deferred:
        work, request = self._work, task.command.request
        # A copy, because this transaction may be rolled back and the command run again.
        results_by_id = dict(task.command.results_by_id)
        awaited_id = None if task.is_complete else NO_EXPERIMENT_ID
        for (experiment_id, _, seqs), metric_indices in task.targets:
            experiment = locked.get(experiment_id)
            if experiment_id in held_ids or (experiment and not has_revision_capacity(experiment)):
                awaited_id = awaited_id or experiment_id
                continue
            results = results_by_id[experiment_id] = []
            if experiment and len(seqs) > 1:
                decisions = [work.get_decision(experiment, seq, experiment.reward) for seq in seqs]
                record_alias_conflicts(work, experiment, decisions)
            if experiment and isinstance(request, Event):
                results += (
                    credit_event(work, experiment, index, seqs, request) for index in metric_indices
                )
        if awaited_id is not None:
            remainder = replace(task.command, results_by_id=results_by_id)
            return Deferred(awaited_id, None if remainder == task.initial_command else remainder)
        if isinstance(request, Alias):
            return {"outcome": "recorded" if task.command.has_joined_names else "duplicate"}
        return {"results": [row for key in sorted(results_by_id) for row in results_by_id[key]]}


def _interleave_batches(tasks: Sequence[_Task]) -> list[_Task]:
    """Order `tasks` so that each request's first comes before any request's second, and so on."""
    task_counts: dict[int | None, int] = {}
    ranks = []
    for task in tasks:
        batch_id = task.command.batch_id
        ranks.append(task_counts.get(batch_id, 0))
        task_counts[batch_id] = ranks[-1] + (batch_id is not None)
    return [tasks[index] for index in sorted(range(len(tasks)), key=ranks.__getitem__)]
