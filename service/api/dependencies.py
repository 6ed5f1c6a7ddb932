"""FastAPI dependencies that supply the runtime, the caller and the author of a change.

All are coroutines, because FastAPI runs a synchronous dependency in a thread.
"""

from typing import Annotated, Any

from fastapi import Depends, Query, Request

from service.api.container import Service
from service.auth.callers import Caller, build_forbidden_error, extract_api_key
from service.runtime.runtime import Runtime
from service.schemas.fields import Reason
from service.schemas.requests import Author

SESSION_COOKIE_NAME = "armwise_session"


async def get_service(request: Request) -> Service:
    """Return the process-wide components, which the lifespan stores in the state of `request`."""
    service: Service = request.state.service
    return service


ServiceDep = Annotated[Service, Depends(get_service)]


async def get_runtime(service: ServiceDep) -> Runtime:
    """Return the runtime of `service`, which executes all reads and writes."""
    return service.runtime


RuntimeDep = Annotated[Runtime, Depends(get_runtime)]


async def require_csrf_header(request: Request) -> None:
    """Raise a 403 `Problem` unless `request` has the header that the dashboard's scripts send.

    The service allows no CORS requests, so a browser lets no other origin set this header.
    """
    if request.headers.get("x-requested-with") != "armwise":
        raise build_forbidden_error(
            "A session cookie alone does not authorise a change; expected an API key."
        )


async def get_caller(request: Request) -> Caller:
    """Return the caller, authenticated once per request by API key or else by session cookie."""
    caller: Caller | None = getattr(request.state, "caller", None)
    if caller is None:
        caller = request.state.caller = await _authenticate_request(request)
    return caller


CallerDep = Annotated[Caller, Depends(get_caller)]


async def get_json_body(request: Request) -> Any:
    """Return the request body as parsed JSON, before validation and defaults."""
    return await request.json()


JsonBodyDep = Annotated[Any, Depends(get_json_body)]


async def get_author_from_body(caller: CallerDep, document: JsonBodyDep) -> Author:
    """Return the caller's name with the `reason` in `document`, the JSON body, if it has one.

    The route must declare a body model: FastAPI calls the route only if that model, and therefore
    `reason`, is valid.
    """
    return Author(caller.name, document.get("reason") if isinstance(document, dict) else None)


BodyAuthorDep = Annotated[Author, Depends(get_author_from_body)]


async def get_author_from_query(
    caller: CallerDep,
    reason: Annotated[
        Reason | None, Query(description="The reason to record in the audit log.")
    ] = None,
) -> Author:
    """Return the caller's name with the `reason` query parameter, for routes with no body."""
    return Author(caller.name, reason)


QueryAuthorDep = Annotated[Author, Depends(get_author_from_query)]


async def _authenticate_request(request: Request) -> Caller:
    authenticator = (await get_service(request)).authenticator
    headers = request.scope["headers"]
    if extract_api_key(headers) is None and (token := request.cookies.get(SESSION_COOKIE_NAME)):
        if request.method != "GET":
            await require_csrf_header(request)
        if caller := await authenticator.authenticate_token("session", token):
            return caller
    return await authenticator.authenticate_headers(headers)
