"""Remove units from their decisions. This is the only change that overwrites rows of the log."""

from collections.abc import Sequence

from service.domain.experiment import Experiment
from service.engine.commands import DeferralError
from service.engine.protocol import Operation
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import AuditAction
from service.schemas.requests import Author
from service.store import aliases, log


def erase_units(
    work: UnitOfWork, experiment: Experiment, *, author: Author, units: Sequence[str]
) -> int:
    """Erase `units` and their aliases, and return the number of decisions that had those names.

    A unit's aliases are deleted with its last enrolment. Until then, an erasure in another
    experiment needs them to find every name.
    """
    work.get_protocol(experiment).check_allowed(Operation.ERASE_UNITS)
    if work.log.load_names(units) and not aliases.try_lock(work.connection):
        raise DeferralError
    if seqs := [decision.seq for decision in experiment.log.find_by_unit(units)]:
        log.erase_units(work.connection, experiment.id, seqs)
        work.append_audit_entry(experiment, AuditAction.ERASED, {"decisions": seqs}, author)
    if name_sets := set(map(frozenset, work.log.load_names(units).values())):
        enrolments = log.find_enrolments(work.connection, frozenset().union(*name_sets))
        enrolled_names = {enrolment.unit for enrolment in enrolments}
        unused_sets = [names for names in name_sets if names.isdisjoint(enrolled_names)]
        aliases.delete_names(work.connection, frozenset().union(*unused_sets))
    return len(seqs)
