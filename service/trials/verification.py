"""Verify a bundle offline: check its hashes, and replay the trial on a temporary database."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from service.common.errors import Problem, SetupError
from service.domain.state import StoredResult
from service.domain.trial_state import StoredAnalysis
from service.engine.repository import load_experiment
from service.schemas.definition import STORED_CONFIG_CONTEXT, Definition
from service.store.database import Database
from service.store.maintenance.migrate import migrate_database
from service.trials.analyses import contradicts_result
from service.trials.bundle import BUNDLE_FORMAT
from service.trials.chain import compute_commitment, compute_link_hash, encode_canonical_json
from service.trials.replay import TrialReplay

MALFORMED_INPUT_ERRORS = (
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    IndexError,
    OverflowError,
)


class BundleVerificationError(Exception):
    """The message names the first part of the bundle that differs from what the service wrote."""


@dataclass(frozen=True)
class VerifiedBundle:
    """The header of a valid bundle, and the outcome of its replay."""

    header: dict[str, Any]
    participant_count: int
    result: StoredResult
    is_supported: bool
    final_analysis: StoredAnalysis
    positions_by_hash: dict[str, int]

    @property
    def has_differing_final_analysis(self) -> bool:
        """Whether the final analysis contradicts the result."""
        return contradicts_result(self.final_analysis, self.result)


def verify_bundle(
    path: Path, report_progress: Callable[[float], None] = lambda _: None
) -> VerifiedBundle:
    """Verify the bundle at `path`, calling `report_progress` with the fraction that is done.

    Raises `SetupError` if the file is not a bundle, and `BundleVerificationError` if it is altered.
    """
    lines = _read_json_lines(path)
    header = next(lines, None)
    if not isinstance(header, dict) or header.get("format") != BUNDLE_FORMAT:
        raise SetupError(
            f"{path} is not a trial's bundle: expected UTF-8 JSON Lines whose first line has the "
            f"format {BUNDLE_FORMAT!r}."
        )
    definition, draw_secret, expected_count = _verify_header(header)
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(Database(f"sqlite:///{directory}/replay.db")) as database,
    ):
        migrate_database(database)
        with database.begin_write() as (connection, _):
            replay = TrialReplay(database, connection, definition, draw_secret)
            head, position, positions_by_hash = header["commitment"], 0, {}
            for position, line in enumerate(lines, 1):
                head = _verify_record(replay, position, head, line)
                positions_by_hash[head] = position
                report_progress(position / expected_count)
            if not position or (position, head) != (header["records"], header.get("head")):
                raise BundleVerificationError(
                    f"The records end at {position}, which is not the header's head."
                )
            state = load_experiment(connection, definition.key).state
    trial = state.trial
    if not (trial and trial.final_analysis and state.result) or trial.record_count != position:
        raise BundleVerificationError(f"Record {position + 1} is missing.")
    is_supported = not state.stopping.is_unsupported
    return VerifiedBundle(
        header, state.seq, state.result, is_supported, trial.final_analysis, positions_by_hash
    )


def _verify_header(header: dict[str, Any]) -> tuple[Definition, bytes, int]:
    """Returns the definition, the draw secret and the number of records, at least 1."""
    try:
        draw_secret, record_count = bytes.fromhex(header["secret"]), max(1, header["records"])
        definition = Definition.model_validate(header["config"], context=STORED_CONFIG_CONTEXT)
        commitment = compute_commitment(header["config"], draw_secret)
        is_valid = commitment == header["commitment"] and len(draw_secret) == 32
    except MALFORMED_INPUT_ERRORS:
        is_valid = False
    if not is_valid or definition.trial is None:
        raise BundleVerificationError("The design or the secret does not match the commitment.")
    return definition, draw_secret, record_count


def _verify_record(replay: TrialReplay, position: int, previous_hash: str, line: Any) -> str:
    """Returns the hash of the record in `line`."""
    mismatch: str | None
    try:
        record_hash = compute_link_hash(previous_hash, encode_canonical_json(line["record"]))
        if record_hash != line["hash"]:
            mismatch = "does not match its hash: it was changed, added or moved"
        else:
            mismatch = replay.find_mismatch(position, line["record"])
    except (Problem, *MALFORMED_INPUT_ERRORS):
        mismatch = "is not one that this trial made"
    if mismatch:
        raise BundleVerificationError(f"Record {position} {mismatch}.")
    return record_hash


def _read_json_lines(path: Path) -> Iterator[Any]:
    """Yields None for a line that is not valid JSON."""
    with path.open("rb") as file:
        for line in file:
            if line.strip():
                try:
                    yield json.loads(line)
                except (ValueError, RecursionError):
                    yield None
