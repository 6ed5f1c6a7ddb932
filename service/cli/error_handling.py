"""Convert errors that the user can fix to a one-line message and an exit code."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from service.common.errors import ServiceUnreachableError, SetupError

FAILURE_EXIT_CODE = 1
UNREACHABLE_EXIT_CODE = 3


def describe_error(error: SetupError | OSError) -> str:
    """Return the message for `error`, without an error number."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)


@contextmanager
def handle_cli_errors() -> Iterator[None]:
    """Print a `SetupError` or an `OSError` to stderr, and exit without a traceback."""
    try:
        yield
    except (SetupError, OSError) as error:
        typer.echo(f"Error: {describe_error(error)}", err=True)
        is_unreachable = isinstance(error, ServiceUnreachableError)
        raise typer.Exit(UNREACHABLE_EXIT_CODE if is_unreachable else FAILURE_EXIT_CODE) from None
