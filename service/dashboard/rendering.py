"""Render the dashboard's Jinja templates as HTML responses."""

from pathlib import Path
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from service.auth.callers import Caller
from service.common.formatting import describe_traffic, format_share
from service.dashboard import formatting

STATIC_DIRECTORY = Path(__file__).parent / "static"
TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'none'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

_environment = Environment(
    loader=FileSystemLoader(TEMPLATE_DIRECTORY),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals["formatting"] = formatting
_environment.filters["describe_traffic"] = describe_traffic
_environment.filters["format_share"] = format_share
_environment.filters["format_count"] = "{:,}".format


def render_page(
    template_name: str, *, caller: Caller | None, status_code: int = 200, **context: Any
) -> HTMLResponse:
    """Render `template_name` with the variables in `context`, as a response with `status_code`.

    `caller` is None if signed out.
    """
    html = _environment.get_template(template_name).render(caller=caller, **context)
    return HTMLResponse(html, status_code, SECURITY_HEADERS)
