"""The hash chain that binds a trial to its design and its history. See docs/trial-reference.md."""

import json
from enum import StrEnum
from hashlib import sha256
from typing import Any

import msgspec

from service.domain.experiment import Experiment
from service.engine.unit_of_work import UnitOfWork
from service.schemas.enums import AuditAction
from service.store import chain
from service.trials.state import get_trial_state


class ParticipantAction(StrEnum):
    """The actions of chain records that have no audit entry. Bundles contain the values."""

    ENROLLED = "enrolled"
    REPORTED = "reported"


def encode_canonical_json(value: Any) -> str:
    """Return the JSON of `value` that is hashed: with sorted keys and no whitespace."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=msgspec.to_builtins)


def compute_commitment(config: dict[str, Any], draw_secret: bytes) -> str:
    """Return the hash of `draw_secret` and of `config` without its editable description."""
    design = {name: value for name, value in config.items() if name != "description"}
    return compute_link_hash(draw_secret.hex(), encode_canonical_json(design))


def compute_link_hash(previous_hash: str, record: str) -> str:
    """Return the hash of the canonical JSON `record`, which follows `previous_hash`."""
    return sha256((previous_hash + record).encode(errors="surrogatepass")).hexdigest()


def append_chain_record(
    work: UnitOfWork,
    experiment: Experiment,
    action: AuditAction | ParticipantAction,
    fields: dict[str, Any],
) -> None:
    """Append a record of `action` with `fields`. A salt keeps its hash from revealing them."""
    trial = get_trial_state(experiment.state)
    trial.record_count += 1
    salt = experiment.crypto.derive_salt(trial.record_count)
    header = {"action": action, "at": experiment.state.clock, "salt": salt}
    record = encode_canonical_json(header | fields)
    trial.head = compute_link_hash(trial.head, record)
    row = chain.ChainRow(experiment.id, trial.record_count, record, trial.head)
    work.buffer_row(chain.insert_records, row)
    work.modified.add(experiment)
