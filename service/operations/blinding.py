"""Audit the reads that reveal a trial's arms."""

from functools import partial

from service.auth.callers import Caller, build_forbidden_error
from service.domain.experiment import Experiment
from service.engine.unit_of_work import UnitOfWork
from service.protocols import select_view
from service.runtime.runtime import Runtime
from service.schemas.api_keys import Role
from service.schemas.enums import AuditAction
from service.schemas.requests import Author


async def audit_unblinded_read(
    *, runtime: Runtime, caller: Caller, key: str, resource: str
) -> bool:
    """Return whether `caller` may read the trial `key` unblinded.

    If it may, an audit entry that names `resource` is committed before this returns.
    """
    if caller.role != Role.UNBLINDED:
        return False
    append_entry = partial(
        UnitOfWork.append_audit_entry,
        action=AuditAction.UNBLINDED_READ,
        detail={"of": resource},
        author=Author(caller.name),
    )
    await runtime.change_experiment(key, append_entry)
    return True


def check_results_visible(caller: Caller, experiment: Experiment, *, is_unblinded: bool) -> None:
    """Raise a 403 `Problem` unless the view of `experiment` shows its arms and results.

    `is_unblinded` is what `audit_unblinded_read` returned for `caller`.
    """
    if not select_view(experiment.state, is_unblinded=is_unblinded).shows_results:
        raise build_forbidden_error(
            "Cannot export a trial's log or bundle, which contain its arms: the API key's role is "
            f"'{caller.role}'; expected 'unblinded'."
        )
