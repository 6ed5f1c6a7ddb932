"""Join the names of one person, and count the decisions that this shows to be repeats.

Aliases divide names into sets. Joining two names merges their sets, so the result does not depend
on the direction or the order of the requests.
"""

from collections.abc import Sequence

from sqlalchemy import Connection

from service.common.errors import Problem, build_invalid_request_error
from service.common.limits import MAX_NAMES_PER_UNIT
from service.domain.decision import Decision, EventKind
from service.domain.experiment import Experiment
from service.domain.repeated_units import is_placeholder
from service.engine.unit_of_work import UnitOfWork
from service.schemas.events import Alias
from service.store import aliases


def join_names(connection: Connection, alias: Alias) -> bool:
    """Merge the sets of the two names in `alias`. False if they were already one.

    The caller must hold the lock of `aliases.try_lock`.
    """
    for field_name, name in (("unit", alias.unit), ("alias", alias.alias)):
        if is_placeholder(name) and name != "0":
            raise build_invalid_request_error(
                f"{field_name}: {name!r} looks like a placeholder for a missing ID, and would join "
                "different people; expected one person's own ID"
            )
    names_by_unit = aliases.load_names(connection, {alias.unit, alias.alias})
    if alias.alias in names_by_unit.get(alias.unit, (alias.unit,)):
        return False
    names = {alias.unit, alias.alias}.union(*names_by_unit.values())
    if len(names) > MAX_NAMES_PER_UNIT:
        detail = (
            f"alias: this would give one person {len(names)} names; the limit is "
            f"{MAX_NAMES_PER_UNIT}. Check that no ID is shared by different people."
        )
        raise Problem(409, "too_many_aliases", detail)
    aliases.save_names(connection, sorted(names))
    return True


def record_alias_conflicts(
    work: UnitOfWork, experiment: Experiment, decisions: Sequence[Decision]
) -> None:
    """Mark each of one person's `decisions` after the first, unless it is already marked.

    Another replica may enrol a name while its alias is stored, so choices and events call this too.
    """
    for decision in decisions[1:]:
        if not decision.is_alias_conflict:
            event = EventKind.ALIAS_CONFLICT, None, experiment.state.clock
            work.append_event(experiment, experiment.reward, decision, *event)
