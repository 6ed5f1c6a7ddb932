"""Create an experiment. Repeating the same request is not an error."""

import json
import secrets
from typing import Any

from service.common.errors import Problem, build_invalid_request_error
from service.domain.state import ExperimentState
from service.engine.management import fingerprints
from service.engine.repository import build_experiment
from service.engine.rollout.traffic import claim_traffic
from service.engine.unit_of_work import UnitOfWork
from service.schemas.definition import Definition
from service.schemas.enums import AuditAction
from service.schemas.requests import Author
from service.store import experiments
from service.store.experiments import Stage, StateRow
from service.store.state_codec import encode_state


def create_experiment(
    work: UnitOfWork,
    *,
    definition: Definition,
    request_body: Any,
    author: Author,
    detail: dict[str, Any] | None = None,
    draw_secret: bytes | None = None,
) -> bool:
    """Create `definition`, which was parsed from `request_body`. False if it existed.

    `detail` goes into the audit entry. Only a replay passes `draw_secret`. The caller saves `work`.
    """
    try:
        design = definition.build_design()
    except ValueError as error:
        raise build_invalid_request_error(str(error)) from None
    connection, config = work.connection, definition.dump_config()
    # One of the resolved form, so that spelling out a default changes nothing. One of the body, so
    # that a deploy script still matches after a release has changed a default.
    resolved_form = [definition.dump_fingerprinted_config(), definition.seed]
    body_fingerprints = [*map(fingerprints.compute_body_fingerprint, (resolved_form, request_body))]
    # These tell `apply` a removed line from a default that has changed.
    stated_paths = fingerprints.list_stated_paths(request_body, config)
    field_fingerprints = map(fingerprints.compute_field_fingerprint, stated_paths)
    if draw_secret is None:
        seed = definition.seed
        draw_secret = secrets.token_bytes(32) if seed is None else fingerprints.hash_json(seed)
    new_id = experiments.insert_experiment(
        connection,
        key=definition.key,
        config=json.dumps(config, ensure_ascii=False),
        fingerprints=" ".join([*body_fingerprints, *field_fingerprints]),
        draw_secret=draw_secret,
        token_secret=secrets.token_bytes(32),
        created_at=work.now,
        stage=Stage.LIVE,
    )
    experiment_ids = experiments.load_ids(connection, [definition.key]).values()
    (row,) = experiments.load_definitions(connection, experiment_ids)
    if new_id is None:
        if set(body_fingerprints).isdisjoint(row.fingerprints.split()):
            raise Problem(
                409,
                "experiment_exists",
                f"key: an experiment with the key {definition.key!r} exists, with another "
                "configuration. Choose another key.",
            )
        return False

    state = ExperimentState.create_initial(
        design.arm_count, work.now, sums_rewards=design.sums_rewards
    )
    state_row = StateRow(new_id, 0, None, None, encode_state(state))
    experiment = build_experiment(row, state_row, work.log)
    claim_traffic(work, experiment, definition.traffic)
    work.get_protocol(experiment).initialize_state()
    work.append_audit_entry(experiment, AuditAction.CREATED, detail or {}, author)
    return True
