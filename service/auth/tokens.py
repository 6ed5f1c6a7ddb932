"""Signed, expiring tokens that represent an API key, so that no cookie or link contains one."""

import hmac
import time
from contextlib import suppress
from typing import Literal

TokenPurpose = Literal["link", "session"]

TOKEN_LIFETIME_SECONDS: dict[TokenPurpose, int] = {"link": 15 * 60, "session": 7 * 86_400}


class TokenSigner:
    """Issues and verifies tokens of the form `alias.expires_at.signature`.

    The HMAC secret is `admin_key`. Every replica has it, so each accepts the others' tokens.
    """

    def __init__(self, admin_key: str) -> None:
        self._secret = admin_key.encode()

    def issue_token(self, purpose: TokenPurpose, key_digest: bytes) -> str:
        """Return a token for the API key whose hash is `key_digest`, valid only for `purpose`."""
        expires_at = int(time.time()) + TOKEN_LIFETIME_SECONDS[purpose]
        return self._sign_token(purpose, self.derive_alias(key_digest), expires_at)

    def derive_alias(self, key_digest: bytes) -> str:
        """Return a public identifier for the API key whose hash is `key_digest`.

        The identifier cannot be used to test guesses of the key.
        """
        return hmac.digest(self._secret, b"alias" + key_digest, "sha256")[:12].hex()

    def verify_token(self, purpose: TokenPurpose, token: str) -> str | None:
        """Return the key alias in `token`, or None if it is malformed, forged or expired.

        A token that was issued for a different `purpose` also gives None.
        """
        with suppress(ValueError):
            alias, expiry_text, _ = token.split(".")
            expires_at = int(expiry_text)
            expected = self._sign_token(purpose, alias, expires_at)
            if hmac.compare_digest(token.encode(), expected.encode()) and time.time() < expires_at:
                return alias
        return None

    def _sign_token(self, purpose: TokenPurpose, alias: str, expires_at: int) -> str:
        signature = hmac.digest(self._secret, f"{purpose} {alias} {expires_at}".encode(), "sha256")
        return f"{alias}.{expires_at}.{signature[:16].hex()}"
