"""The dashboard pages that require a session or an API key."""

from http import HTTPStatus

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse

from service.api.access_control import (
    STATUS_READER_ROLES,
    AuthenticatedRoute,
    RouteHandler,
    require_roles,
)
from service.api.dependencies import CallerDep, RuntimeDep
from service.api.parameters import AfterKeyQuery, ExperimentKeyPath
from service.common.errors import Problem
from service.dashboard.rendering import render_page
from service.operations import experiments
from service.schemas.api_keys import Role

OVERVIEW_PAGE_SIZE = 25


class PageRoute(AuthenticatedRoute):
    """A route that renders errors as HTML, and redirects unauthenticated callers to sign in."""

    def get_route_handler(self) -> RouteHandler:
        """Wrap the authenticated handler with the conversion of errors."""
        handler = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            try:
                return await handler(request)
            except RequestValidationError:
                status_code, detail = 404, "There is no such page."
            except Problem as problem:
                status_code, detail = problem.status, problem.detail
            if status_code == 401:
                return RedirectResponse("/sign-in", 303)
            return render_page(
                "error.html",
                caller=getattr(request.state, "caller", None),
                status_code=status_code,
                title=HTTPStatus(status_code).phrase,
                detail=detail,
            )

        return handle_request


router = APIRouter(route_class=PageRoute, include_in_schema=False)


@router.get("/", dependencies=[require_roles(*STATUS_READER_ROLES, defer_experiment_check=True)])
async def show_overview(
    runtime: RuntimeDep, caller: CallerDep, after: AfterKeyQuery = None, archived: bool = False
) -> Response:
    """Render one page of the live or `archived` experiments, with keys greater than `after`."""
    page = await experiments.list_statuses(
        runtime=runtime, caller=caller, after=after, limit=OVERVIEW_PAGE_SIZE, archived=archived
    )
    return render_page(
        "overview.html",
        caller=caller,
        statuses=page.statuses,
        next_key=page.next_key,
        archived=archived,
    )


@router.get("/new", dependencies=[require_roles(Role.ADMIN, defer_experiment_check=True)])
async def show_creation_form(caller: CallerDep) -> Response:
    """Render the form that creates an experiment."""
    return render_page("new.html", caller=caller)


@router.get("/view/{key}", dependencies=[require_roles(*STATUS_READER_ROLES)])
async def show_experiment(
    key: ExperimentKeyPath, runtime: RuntimeDep, caller: CallerDep
) -> Response:
    """Render the status of the experiment `key`."""
    status = await experiments.read_experiment(runtime=runtime, caller=caller, key=key)
    return render_page("experiment.html", caller=caller, status=status)
