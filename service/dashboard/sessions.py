"""Routes that start and end dashboard sessions. None of them accepts a session cookie."""

from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request, Response

from service.api.access_control import STATUS_READER_ROLES
from service.api.dependencies import SESSION_COOKIE_NAME, ServiceDep, require_csrf_header
from service.auth.callers import Caller, extract_api_key
from service.auth.tokens import TOKEN_LIFETIME_SECONDS
from service.dashboard.rendering import render_page

router = APIRouter(include_in_schema=False)


async def authenticate_api_key(request: Request, service: ServiceDep) -> Caller:
    """Return the caller whose API key is in the headers of `request`.

    Raises a 401 `Problem` if the authenticator of `service` rejects the key.
    """
    return await service.authenticator.authenticate_headers(request.scope["headers"])


async def authenticate_link_or_api_key(request: Request, service: ServiceDep) -> Caller:
    """Return the caller that `service` finds for the link token or API key in `request`'s headers.

    No other origin can make a browser send those headers, so this needs no CSRF check.
    """
    credential = (extract_api_key(request.scope["headers"]) or b"").decode("latin-1")
    caller = await service.authenticator.authenticate_token("link", credential)
    return caller or await authenticate_api_key(request, service)


@router.get("/sign-in")
async def show_sign_in_form() -> Response:
    """Render the sign-in form."""
    return render_page("sign_in.html", caller=None)


@router.post("/sign-in", status_code=204)
async def create_session(
    caller: Annotated[Caller, Depends(authenticate_link_or_api_key)],
    service: ServiceDep,
    response: Response,
    origin: Annotated[str, Header()] = "",
) -> None:
    """Exchange an API key or a link token for a session cookie, which is set on `response`.

    The authenticator of `service` signs the cookie, which is `Secure` if the `origin` header has
    the https scheme.
    """
    caller.require_role(STATUS_READER_ROLES)
    response.set_cookie(
        SESSION_COOKIE_NAME,
        service.authenticator.issue_token("session", caller),
        max_age=TOKEN_LIFETIME_SECONDS["session"],
        httponly=True,
        samesite="strict",
        # Behind a proxy the request's scheme is always http; `origin` has the page's scheme.
        secure=origin.startswith("https:"),
    )


@router.post("/sign-in/links")
async def create_sign_in_link(
    caller: Annotated[Caller, Depends(authenticate_api_key)], service: ServiceDep
) -> dict[str, str]:
    """Return the path of a short-lived link that signs a browser in as the caller.

    The link's fragment is a token that the authenticator of `service` issues.
    """
    return {"path": f"/sign-in#{service.authenticator.issue_token('link', caller)}"}


@router.post("/sign-out", status_code=204, dependencies=[Depends(require_csrf_header)])
async def delete_session(response: Response) -> None:
    """Add a header to `response` that deletes the session cookie."""
    response.delete_cookie(SESSION_COOKIE_NAME)
