"""Declare which callers may use a route, and enforce it before the request body is read."""

from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response, params
from fastapi.routing import APIRoute

from service.api.body import JsonRequest
from service.api.change_log import log_change
from service.api.dependencies import get_caller, get_service
from service.schemas.api_keys import Role

RouteHandler = Callable[[Request], Coroutine[Any, Any, Response]]

STATUS_READER_ROLES = (Role.ADMIN, Role.READ, Role.UNBLINDED)
SERVING_ROLES = (Role.ADMIN, Role.SERVE)


@dataclass(frozen=True)
class AccessRule:
    """A dependency that admits only `roles`, and checks the caller's experiment access.

    For `deferred_roles`, the route's use case checks that access instead. See `require_roles`.
    """

    roles: tuple[Role, ...]
    deferred_roles: tuple[Role, ...] = ()

    async def __call__(self, request: Request) -> None:
        caller = await get_caller(request)
        caller.require_role(self.roles)
        if caller.role not in self.deferred_roles:
            caller.require_experiment_access(request.path_params.get("key"))


DEFAULT_ACCESS_RULE = AccessRule((Role.ADMIN,))


def require_roles(
    *roles: Role, defer_experiment_check: bool | Collection[Role] = False
) -> params.Depends:
    """Return a dependency for a route's `dependencies` that admits only `roles`.

    A caller that is restricted to some experiments is admitted only if the path parameter `key` is
    one of them. `defer_experiment_check` leaves that restriction to the route's use case instead:
    True for all of `roles`, or a collection for those roles only.
    """
    deferred_roles = roles if defer_experiment_check is True else defer_experiment_check or ()
    return params.Depends(AccessRule(roles, tuple(deferred_roles)))


class AuthenticatedRoute(APIRoute):
    """A route that requires an API key or a session. Without `require_roles`, it is admin-only.

    FastAPI reads the body, with no limit, before it solves dependencies. This class therefore runs
    the route's access rules first, and then reads the body within the service's limits.
    """

    def get_route_handler(self) -> RouteHandler:
        """Wrap FastAPI's handler with the access check, the body limits and the change log."""
        handler = super().get_route_handler()
        access_rules = [
            declaration.dependency
            for declaration in self.dependencies
            if isinstance(declaration.dependency, AccessRule)
        ] or [DEFAULT_ACCESS_RULE]

        async def handle_request(request: Request) -> Response:
            for access_rule in access_rules:
                await access_rule(request)
            service = await get_service(request)
            body = await service.body_reader.read_body(request.receive)
            response = await handler(JsonRequest(request, body))
            log_change(request, self.path, await get_caller(request))
            return response

        return handle_request
