"""Encode a finished trial as one file: a header line with its design and secret, then its chain."""

import orjson
from sqlalchemy import Connection

from service.common.errors import build_wrong_state_error
from service.domain.experiment import Experiment
from service.store import chain
from service.trials.state import count_pending_outcomes, get_trial_state

BUNDLE_FORMAT = "armwise-trial-1"
RECORD_CHUNK_SIZE = 2_000


def check_finished(experiment: Experiment) -> None:
    """Raise unless `experiment` has its final analysis, so that its secret may be disclosed."""
    state = experiment.state
    if get_trial_state(state).final_analysis is None:
        raise build_wrong_state_error(
            f"Cannot export the bundle: the trial's status is '{state.status}' with "
            f"{count_pending_outcomes(state)} pending outcomes; expected a stopped trial with "
            "none. The export lists them as pending. Report each, or correct it to null if it will "
            "never be reported."
        )


def encode_bundle_header(experiment: Experiment) -> bytes:
    """Return the first line of the bundle. Raises unless the trial is finished."""
    check_finished(experiment)
    trial = get_trial_state(experiment.state)
    header = {
        "format": BUNDLE_FORMAT,
        "config": orjson.Fragment(experiment.config.json),
        "secret": experiment.crypto.draw_secret.hex(),
        "commitment": trial.commitment,
        "records": trial.record_count,
        "head": trial.head,
    }
    return orjson.dumps(header) + b"\n"


def list_record_chunks(experiment: Experiment) -> list[range]:
    """Split the positions of the trial's chain records into chunks."""
    positions = range(1, get_trial_state(experiment.state).record_count + 1)
    starts = range(0, len(positions), RECORD_CHUNK_SIZE)
    return [positions[start : start + RECORD_CHUNK_SIZE] for start in starts]


def read_record_chunk(connection: Connection, experiment_id: int, positions: range) -> bytes:
    """Return the bundle's lines for the chain records of `experiment_id` at `positions`."""
    rows = chain.load_page(connection, experiment_id, positions.start - 1, len(positions))
    return b"".join(f'{{"hash":"{row.hash}","record":{row.record}}}\n'.encode() for row in rows)
