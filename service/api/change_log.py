"""Log each successful request that changes data.

Restoring a backup rolls the audit log back too, so the process log is what tells an operator which
changes to repeat. Every request except GET and HEAD is logged, unless a dependency exempts it.
"""

import logging

from fastapi import Request

from service.api.dependencies import JsonBodyDep
from service.auth.callers import Caller

logger = logging.getLogger(__name__)

READ_ONLY_METHODS = ("GET", "HEAD")


async def skip_change_log(request: Request) -> None:
    """Exempt `request` from the change log."""
    request.state.skips_change_log = True


async def skip_change_log_for_dry_run(request: Request, document: JsonBodyDep) -> None:
    """Exempt `request` from the change log if `document`, its JSON body, sets `dry_run`."""
    if isinstance(document, dict) and document.get("dry_run"):
        await skip_change_log(request)


def log_change(request: Request, path_template: str, caller: Caller) -> None:
    """Log the method, path and actor of `request`, unless it is read-only or exempt.

    The logged path is `path_template`, formatted with the request's path parameters.
    """
    is_exempt = getattr(request.state, "skips_change_log", False)
    if request.method not in READ_ONLY_METHODS and not is_exempt:
        route = f"{request.method} {path_template.format_map(request.path_params)}"
        logger.info("Changed", extra={"fields": {"route": route, "actor": caller.name}})
