"""The CLI's HTTP client for a running service."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import httpx

from service.common.errors import ServiceUnreachableError, SetupError
from service.common.settings import Settings

DEFAULT_BASE_URL = "http://127.0.0.1:8000"
DEFAULT_TIMEOUT_SECONDS = 30
LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")
RETRY_DELAYS_SECONDS = (0.1, 0.2, 0.5, 1, 2, 4, 8, 15)


class _ServiceBusyError(ServiceUnreachableError):
    """The service responded with status 503."""


class ServiceClient:
    """An authenticated client, which takes the service's URL and the API key from `settings`.

    Requests raise `ServiceUnreachableError` for a transport error or a 503 problem response, and
    `SetupError` for any other error response.
    """

    def __init__(self, settings: Settings) -> None:
        address_file = settings.address_file
        self.base_url = settings.url or (
            address_file.read_text() if address_file.exists() else DEFAULT_BASE_URL
        )
        if not self.base_url.lower().startswith(("http://", "https://")):
            raise SetupError("ARMWISE_URL must start with http:// or https://.")
        api_key = settings.key.get_secret_value() if settings.key else settings.get_admin_key()
        if not api_key:
            raise ServiceUnreachableError(
                f"No key was found in ARMWISE_KEY, ARMWISE_ADMIN_KEY or {settings.key_file}. Set "
                "one, or start the service on this machine with `armwise serve`."
            )
        try:
            self._client = httpx.Client(
                base_url=self.base_url,
                headers={b"Authorization": f"Bearer {api_key.strip()}".encode()},
                # Loopback requests bypass any proxy configured in the environment.
                trust_env=httpx.URL(self.base_url).host not in LOOPBACK_HOSTS,
            )
        except httpx.InvalidURL as error:
            raise SetupError(f"ARMWISE_URL is not a valid URL: {error}") from None

    def send_request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        timeout: float | None = DEFAULT_TIMEOUT_SECONDS,
    ) -> Any:
        """Send an HTTP `method` request to `path`, relative to `base_url`, with `body` as JSON.

        Returns the decoded response, or None if it is empty. `timeout` is in seconds, and None
        disables it.
        """
        with self._stream_response(method, path, json=body, timeout=timeout) as response:
            if not response.read():
                return None
            if response.headers.get("content-type") != "application/json":
                raise self._build_unexpected_response_error(response)
            return response.json()

    def send_idempotent_request(self, path: str, body: Any) -> Any:
        """Post `body` to `path`. Status 503 is retried after each of `RETRY_DELAYS_SECONDS`."""
        for delay in RETRY_DELAYS_SECONDS:
            try:
                return self.send_request("POST", path, body)
            except _ServiceBusyError:
                time.sleep(delay)
        return self.send_request("POST", path, body)

    def send_batch(self, path: str, requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Post `requests` to the batch route at `path`, and return their results.

        Raises `SetupError` if any item failed.
        """
        response = self.send_request("POST", path, {"requests": requests})
        results: list[dict[str, Any]] = response["results"]
        for result in results:
            if "error" in result:
                raise SetupError(result["error"]["detail"])
        return results

    def send_idempotent_batch(
        self, path: str, requests: list[dict[str, Any]]
    ) -> list[dict[str, Any]]:
        """Post `requests` to the batch route at `path`, and return the result or error of each.

        Status 503, for the whole batch or for an item, is retried after each of
        `RETRY_DELAYS_SECONDS`, and then raises `ServiceUnreachableError`.
        """
        results: list[dict[str, Any]] = [{}] * len(requests)
        pending_indices = list(range(len(requests)))
        delays = iter(RETRY_DELAYS_SECONDS)
        while pending_indices:
            body = {"requests": [requests[index] for index in pending_indices]}
            try:
                batch_results = self.send_request("POST", path, body)["results"]
            except _ServiceBusyError as error:
                problem = {"status": 503, "detail": str(error)}
                batch_results = [{"error": problem}] * len(pending_indices)
            for index, result in zip(pending_indices, batch_results, strict=True):
                results[index] = result
            pending_indices = [
                index
                for index in pending_indices
                if results[index].get("error", {}).get("status") == 503
            ]
            if pending_indices:
                if (delay := next(delays, None)) is None:
                    raise ServiceUnreachableError(results[pending_indices[0]]["error"]["detail"])
                time.sleep(delay)
        return results

    def download_to_file(self, path: str, file: BinaryIO) -> None:
        """Stream the response body of GET `path` into `file`."""
        with self._stream_response("GET", path, timeout=DEFAULT_TIMEOUT_SECONDS) as response:
            file.writelines(response.iter_bytes())

    def create_sign_in_link(self) -> str:
        """Return a new absolute URL that signs in to the dashboard."""
        return self.base_url.rstrip("/") + str(self.send_request("POST", "/sign-in/links")["path"])

    @contextmanager
    def _stream_response(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._client.stream(method, path, **options) as response:
                if response.headers.get("content-type") == "application/problem+json":
                    response.read()
                    is_unavailable = response.status_code == 503
                    error_type = _ServiceBusyError if is_unavailable else SetupError
                    raise error_type(response.json()["detail"])
                if not response.is_success:
                    raise self._build_unexpected_response_error(response)
                yield response
        except httpx.TransportError as error:
            raise ServiceUnreachableError(
                f"No response from {self.base_url} ({type(error).__name__}). Start the service "
                "with `armwise serve`, or set ARMWISE_URL."
            ) from None

    def _build_unexpected_response_error(self, response: httpx.Response) -> SetupError:
        return SetupError(
            f"{self.base_url} returned status {response.status_code} with a body that is not an "
            "Armwise response. Check ARMWISE_URL."
        )
