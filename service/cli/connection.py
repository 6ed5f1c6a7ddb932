"""Connect a command to the service. The HTTP client is imported lazily, for fast start-up."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import quote

from service.cli.error_handling import handle_cli_errors

if TYPE_CHECKING:
    from service.cli.http_client import ServiceClient


@contextmanager
def open_client() -> Iterator["ServiceClient"]:
    """Yield a client configured from the environment, inside `handle_cli_errors`."""
    from service.cli.http_client import ServiceClient
    from service.common.settings import load_settings

    with handle_cli_errors():
        yield ServiceClient(load_settings())


def build_resource_path(name: str, collection: str = "experiments") -> str:
    """Return the URL path of the resource `name` in `collection`, percent-encoded."""
    # Dots are encoded too, or the HTTP client would resolve ".." as the parent path.
    return f"/{collection}/{quote(name, safe='').replace('.', '%2E')}"
