"""Check the experiments that have changed: record their history, and announce new warnings."""

from functools import partial

from sqlalchemy import Connection

from service.common.timestamps import SECOND, to_datetime
from service.domain.experiment import Experiment
from service.engine.repository import load_experiment
from service.engine.unit_of_work import UnitOfWork
from service.protocols import select_view
from service.queries.status import build_status
from service.runtime.runtime import Runtime, throttle_task
from service.schemas.enums import WebhookEvent
from service.schemas.records import ArmPoint, History, Point
from service.schemas.responses import Notice, StatusDocument
from service.store import experiments, history

MAX_HISTORY_POINTS = 200
MIN_HISTORY_POINTS = 4
MAX_HISTORY_ESTIMATES = 20_000
"""The limit on points times arms times metrics, the reward included."""
MIN_ANNOUNCEMENT_INTERVAL = 86_400 * SECOND
"""An intermittent warning is announced at most once in this time."""
IDLE_FACTOR = 30
"""The monitor takes about 1 / (1 + `IDLE_FACTOR`) of the service's time."""
CHECK_CHUNK_SIZE = 20
WARNING_KEY_SEPARATOR = ":"
"""The state stores a metric's warning as its code, this separator and the metric's name."""


async def check_due_experiments(runtime: Runtime, idle_factor: float = IDLE_FACTOR) -> None:
    """Check the experiments that are due, sleeping for `idle_factor` times each check's time."""
    due_ids = await runtime.read(
        partial(experiments.list_due_ids, limit=CHECK_CHUNK_SIZE, timer_column="watch_at")
    )
    for experiment_id in due_ids:
        async with throttle_task(idle_factor, max_idle_seconds=2):
            experiment, status = await runtime.read(partial(_read_status, key_or_id=experiment_id))
            record_check = partial(_record_check, version=experiment.version, status=status)
            await runtime.change_experiment(experiment_id, record_check)


def read_history(connection: Connection, now: int, *, key: str) -> History:
    """Return the stored points of the experiment `key`, followed by one for `now`."""
    experiment, status = _read_status(connection, now, key)
    stored_points = map(Point.model_validate_json, history.load_points(connection, experiment.id))
    return History(points=[*stored_points, _build_point(status, now)])


def _read_status(
    connection: Connection, now: int, key_or_id: str | int
) -> tuple[Experiment, StatusDocument]:
    experiment = load_experiment(connection, key_or_id)
    return experiment, build_status(connection, now, experiment, select_view(experiment.state))


def _record_check(
    work: UnitOfWork, experiment: Experiment, *, version: int, status: StatusDocument
) -> None:
    """`status` was read at `version`, without the lock."""
    state, monitor = experiment.state, experiment.state.monitor
    if monitor.next_check_at is None or monitor.next_check_at > state.clock:
        return  # Another replica has made this check.
    if version == experiment.version and experiment not in work.modified:
        work.monitored.add(experiment)
    monitor.next_check_at, monitor.checked_progress = None, state.progress
    work.modified.add(experiment)

    point_json = _build_point(status, state.clock).model_dump_json()
    affordable_count = MAX_HISTORY_ESTIMATES // (len(state.arms) * (1 + len(state.metrics)))
    max_count = min(MAX_HISTORY_POINTS, max(MIN_HISTORY_POINTS, affordable_count))
    history.insert_point(
        work.connection, experiment.id, state.clock, state.progress, point_json, max_count
    )
    warnings = {_get_warning_key(warning): warning for warning in status.warnings}
    for key, warning in warnings.items():
        announced_at = monitor.announced_at.get(key, -MIN_ANNOUNCEMENT_INTERVAL)
        is_new = key not in monitor.warning_codes
        if is_new and state.clock >= announced_at + MIN_ANNOUNCEMENT_INTERVAL:
            monitor.announced_at[key] = state.clock
            work.enqueue_webhook_event(
                experiment, WebhookEvent.WARNING_RAISED, warning.model_dump()
            )
    monitor.warning_codes = list(warnings)


def _get_warning_key(warning: Notice) -> str:
    return WARNING_KEY_SEPARATOR.join(filter(None, (warning.code, warning.metric)))


def _build_point(status: StatusDocument, timestamp: int) -> Point:
    return Point(
        at=to_datetime(timestamp),
        decisions=status.totals.decisions,
        settled=status.totals.settled,
        arms=[ArmPoint.model_validate(arm, from_attributes=True) for arm in status.arms],
    )
