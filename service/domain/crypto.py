"""The values that are derived from an experiment's secrets: draws, decision IDs and kit codes."""

import base64
import binascii
import hmac
import re
import struct
from hashlib import blake2b
from typing import NamedTuple

PAYLOAD_FORMAT = struct.Struct(">iqq")
TAG_BYTES = 16
TOKEN_PATTERN = re.compile(r"[A-Za-z0-9_-]{48}")
TO_URL_SAFE = bytes.maketrans(b"+/", b"-_")
TO_UNAMBIGUOUS = bytes.maketrans(b"IO", b"89")
UNENROLLED_SEQ = 0
"""The sequence number in the decision ID of a choice that enrolled no unit. Others start at 1."""


class DecisionTokenPayload(NamedTuple):
    """The fields of a decision ID. They are untrusted until `ExperimentCrypto.is_authentic`."""

    experiment_id: int
    seq: int
    nonce: int


def parse_decision_token(token: str) -> DecisionTokenPayload | None:
    """Return the payload of `token`, or None if it does not have the format of a decision ID."""
    if not TOKEN_PATTERN.fullmatch(token):
        return None
    return DecisionTokenPayload(*PAYLOAD_FORMAT.unpack_from(base64.urlsafe_b64decode(token)))


class ExperimentCrypto:
    """Keyed BLAKE2b under two secrets, so that a chosen `seed` does not make IDs guessable.

    `draw_secret` keys the random draws, and `token_secret` authenticates decision IDs.
    """

    def __init__(self, experiment_id: int, draw_secret: bytes, token_secret: bytes) -> None:
        self.draw_secret = draw_secret
        self._experiment_id = experiment_id
        self._draw_hash = blake2b(key=draw_secret, digest_size=8)
        self._token_hash = blake2b(key=token_secret, digest_size=TAG_BYTES)

    def draw_uniform(self, seq: int, purpose: bytes = b"") -> float:
        """Return a number in [0, 1) that only `seq`, `purpose` and the draw secret determine."""
        digest = self._draw_hash.copy()
        digest.update(seq.to_bytes(8) + purpose)
        return (int.from_bytes(digest.digest()) >> 11) / 9007199254740992

    def issue_token(self, seq: int, nonce: int) -> str:
        """Return a decision ID. `nonce` is the decision's time, as a restore can reuse `seq`."""
        payload = PAYLOAD_FORMAT.pack(self._experiment_id, seq, nonce)
        tag = self._token_hash.copy()
        tag.update(payload)
        encoded = binascii.b2a_base64(payload + tag.digest(), newline=False)
        return encoded.translate(TO_URL_SAFE).decode()

    def is_authentic(self, token: str, payload: DecisionTokenPayload) -> bool:
        """Whether this experiment issued `token`, which was parsed to `payload`."""
        return hmac.compare_digest(token, self.issue_token(payload.seq, payload.nonce))

    def derive_salt(self, position: int) -> str:
        """Return the salt of the chain record at `position`."""
        return self._derive_bytes(b"salt", position).hex()

    def derive_kit_code(self, seq: int, decided_at: int) -> str:
        """Return a code of 60 bits. 20 depend on `decided_at`, as a restore can reuse `seq`."""
        suffix = _encode_base32(self._derive_bytes(b"kit time", decided_at + seq))[:4]
        return f"{self.derive_kit_prefix(seq)}-{suffix}"

    def derive_kit_prefix(self, seq: int) -> str:
        """Return the part of a kit code that depends only on `seq`."""
        code = _encode_base32(self._derive_bytes(b"kit", seq))
        return f"{code[:4]}-{code[4:8]}"

    def _derive_bytes(self, purpose: bytes, counter: int) -> bytes:
        message = counter.to_bytes(8)
        return blake2b(message, key=self.draw_secret, person=purpose, digest_size=16).digest()


def _encode_base32(data: bytes) -> str:
    """I and O are replaced, because they resemble 1 and 0."""
    return base64.b32encode(data).translate(TO_UNAMBIGUOUS).decode()
