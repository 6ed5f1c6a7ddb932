"""Read and parse a JSON request body, whatever its content type, in bounded time and memory."""

import asyncio
import codecs
from typing import Any

from pydantic_core import from_json
from starlette.requests import Request
from starlette.types import Receive

from service.common import limits
from service.common.errors import Problem, build_overloaded_error

MAX_BUFFERED_BYTES = 16 * 1024 * 1024
"""The total size of partly received bodies above which large bodies are rejected."""
MAX_SMALL_BODY_BYTES = 4096
"""Bodies up to this size are exempt from `MAX_BUFFERED_BYTES`."""


class BodyReader:
    """Reads request bodies, and limits the memory that concurrent reads use in total."""

    def __init__(self) -> None:
        self._buffered_bytes = 0

    async def read_body(self, receive: Receive) -> bytes:
        """Return the whole body from the ASGI channel `receive`.

        Raises a `Problem`: 408 if it is incomplete, 413 if it is too large, or 503 under load.
        """
        message = await receive()
        if message["type"] == "http.request" and not message.get("more_body"):
            return _validate_size(message.get("body", b""))
        body = bytearray()
        try:
            async with asyncio.timeout(limits.BODY_TIMEOUT_SECONDS):
                while message["type"] == "http.request":
                    chunk = message.get("body", b"")
                    body += chunk
                    self._buffered_bytes += len(chunk)
                    if not message.get("more_body") or len(body) > limits.MAX_BODY_BYTES:
                        return _validate_size(bytes(body))
                    is_large = len(body) > MAX_SMALL_BODY_BYTES
                    if is_large and self._buffered_bytes > MAX_BUFFERED_BYTES:
                        raise build_overloaded_error()
                    message = await receive()
        except TimeoutError:
            pass
        finally:
            self._buffered_bytes -= len(body)
        raise Problem(
            408,
            "incomplete_body",
            f"The request body was not received within {limits.BODY_TIMEOUT_SECONDS} seconds.",
        )


class JsonRequest(Request):
    """A copy of `request` that presents the already read `body` to FastAPI as JSON."""

    def __init__(self, request: Request, body: bytes) -> None:
        headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._raw_body = body
        self._document = parse_json(body) if body else None

    async def body(self) -> bytes:
        """Return the raw body."""
        return self._raw_body

    async def json(self) -> Any:
        """Return the parsed body, or None if it is empty."""
        return self._document


def parse_json(body: bytes) -> Any:
    """Parse `body`, or raise a 422 `Problem`.

    NaN and overflowing numbers are accepted here, so that validation can name their field.
    """
    try:
        return from_json(body.removeprefix(codecs.BOM_UTF8), cache_strings="keys")
    except ValueError as error:
        raise Problem(422, "invalid_json", f"The body is not valid JSON: {error}.") from None


def _validate_size(body: bytes) -> bytes:
    if len(body) > limits.MAX_BODY_BYTES:
        raise Problem(
            413,
            "body_too_large",
            f"The request body exceeds the limit of {limits.MAX_BODY_BYTES} bytes. Split it into "
            "smaller requests.",
        )
    return body
