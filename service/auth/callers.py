"""Identify the caller of a request, and check its role and experiment access."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from hashlib import sha256

import orjson
from sqlalchemy import Connection

from service.auth.tokens import TokenPurpose, TokenSigner
from service.common.errors import Problem
from service.runtime.runtime import Runtime
from service.schemas.api_keys import Role
from service.store import audit, experiments, keys
from service.store.keys import KeyRow

RawHeaders = Iterable[tuple[bytes, bytes]]

BOOTSTRAP_ADMIN_NAME = "admin"
"""The actor name of the admin key that the service is started with."""


@dataclass(frozen=True)
class Caller:
    """The identity and permissions of an API key."""

    name: str
    role: Role
    allowed_experiments: frozenset[str] | None
    """The keys of the experiments that the caller is restricted to, or None if unrestricted."""
    key_digest: bytes

    def require_role(self, roles: Collection[Role]) -> None:
        """Raise a 403 `Problem` unless the caller has one of `roles`."""
        if self.role not in roles:
            raise build_forbidden_error(
                f"The API key's role is '{self.role}'; expected one of: {', '.join(roles)}."
            )

    def require_experiment_access(self, experiment_key: str | None) -> None:
        """Raise a 403 `Problem` unless the caller may access `experiment_key`.

        None denotes the whole installation, which only an unrestricted caller may access.
        """
        if self.allowed_experiments is not None and experiment_key not in self.allowed_experiments:
            raise build_forbidden_error(
                "This request is outside the experiments that the API key is restricted to."
            )


def build_forbidden_error(detail: str) -> Problem:
    """Return the 403 error, with the message `detail`, for a caller that lacks a permission."""
    return Problem(403, "forbidden", detail)


def hash_api_key(api_key: bytes) -> bytes:
    """Return the SHA-256 digest of `api_key`. Keys are long and random, so they need no salt."""
    return sha256(api_key).digest()


def extract_api_key(headers: RawHeaders) -> bytes | None:
    """Return `X-API-Key` from the ASGI `headers`, otherwise the bearer token, otherwise None."""
    api_key = None
    for name, value in headers:
        if name == b"authorization" and value[:7].lower() == b"bearer ":
            api_key = value[7:].strip()
        elif name == b"x-api-key":
            return value
    return api_key


class Authenticator:
    """Resolves API keys and tokens to callers, from an in-memory copy of the keys table.

    `admin_key` authenticates the bootstrap admin, who is not in the table, and signs tokens. Keys
    are looked up by digest, so the lookup time reveals nothing about them.
    """

    def __init__(self, runtime: Runtime, admin_key: str) -> None:
        self._runtime = runtime
        self._signer = TokenSigner(admin_key)
        admin = Caller(BOOTSTRAP_ADMIN_NAME, Role.ADMIN, None, hash_api_key(admin_key.encode()))
        self._bootstrap_callers = {admin.key_digest: admin}
        self._callers_by_digest = self._bootstrap_callers
        self._installation_version: tuple[int, int] | None = None
        self._refresh_lock = asyncio.Lock()
        self._refresh_count = 0
        self._experiment_keys_by_id: dict[int, str] = {}

    async def authenticate_headers(self, headers: RawHeaders) -> Caller:
        """Return the caller whose API key is in `headers`, or raise a 401 `Problem`."""
        if (api_key := extract_api_key(headers)) is None:
            raise Problem(
                401,
                "missing_key",
                "The request has no API key; expected the header 'Authorization: Bearer KEY' or "
                "'X-API-Key: KEY'.",
            )
        key_digest = hash_api_key(api_key)
        if key_digest not in self._callers_by_digest:
            await self.refresh_keys()  # Another replica may have just created the key.
        if (caller := self._callers_by_digest.get(key_digest)) is None:
            raise Problem(401, "invalid_key", "The API key is unknown or has been revoked.")
        return caller

    async def authenticate_token(self, purpose: TokenPurpose, token: str) -> Caller | None:
        """Return the caller that `token` represents, or None if it or its API key is invalid.

        A token is valid only for the `purpose` that it was issued for.
        """
        if (alias := self._signer.verify_token(purpose, token)) is None:
            return None
        if self._installation_version is None:
            await self.refresh_keys()
        for key_digest, caller in self._callers_by_digest.items():
            if self._signer.derive_alias(key_digest) == alias:
                return caller
        return None

    def issue_token(self, purpose: TokenPurpose, caller: Caller) -> str:
        """Return a token that represents the API key of `caller`, valid only for `purpose`."""
        return self._signer.issue_token(purpose, caller.key_digest)

    async def refresh_keys(self) -> None:
        """Load every key change committed before this call. Concurrent calls share one read."""

        def load_if_changed(
            connection: Connection, _now: int
        ) -> tuple[tuple[int, int], list[KeyRow]]:
            version = audit.load_installation_version(connection)
            is_current = version == self._installation_version
            return version, [] if is_current else keys.load_keys(connection)

        initial_count = self._refresh_count
        async with self._refresh_lock:
            # The first refresh to finish may have started before this call; the second cannot.
            if self._refresh_count > initial_count + 1:
                return
            try:
                version, rows = await self._runtime.read(load_if_changed)
            finally:
                self._refresh_count += 1
            if version != self._installation_version:
                self._installation_version = version
                stored_callers = {row.digest: _build_caller(row) for row in rows}
                self._callers_by_digest = stored_callers | self._bootstrap_callers

    async def find_experiment_key(self, experiment_id: int) -> str | None:
        """Return the key of the experiment `experiment_id` for an access check, or None."""
        if experiment_id not in self._experiment_keys_by_id:
            self._experiment_keys_by_id |= await self._runtime.read(
                lambda connection, _: experiments.load_keys(connection, [experiment_id])
            )
        return self._experiment_keys_by_id.get(experiment_id)


def _build_caller(row: KeyRow) -> Caller:
    experiment_keys = orjson.loads(row.experiments)
    allowed_experiments = None if experiment_keys is None else frozenset(experiment_keys)
    return Caller(row.name, Role(row.role), allowed_experiments, row.digest)
