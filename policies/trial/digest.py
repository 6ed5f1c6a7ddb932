"""The digest that ties a calibration to the design that it was computed for."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

VERSION_1_FIELDS = {
    "policy": "type burn_in min_share half_life prior priors baseline weights",
    "policy.prior": "mean weight",
    "reward": "type goal window_seconds grace_seconds default aggregate low high clip sigma",
    "stopping": "type delta tolerance max_samples",
    "features": "",
    "trial": "max_participants blinded strata burn_in block_sizes looks tempering floor cap "
    "control_share superiority futility drop_arms equivalence",
    "trial.equivalence": "margin probability",
    "calibration": "alpha null_mean trend_factor trend_shift lag runs",
}
"""Frozen: users' calibrated files hold digests of exactly these fields. A new field that affects
a calibration needs a second version."""


def compute_digest(
    options_json: str, calibration: Mapping[str, Any], arm_count: int, control_index: int
) -> str:
    """Return the SHA-256 hex digest of the `VERSION_1_FIELDS` of the options and `calibration`.

    `options_json` is the resolved options as JSON. The digest also covers `arm_count` and
    `control_index`.
    """
    # Integers are parsed as floats, so that 1 and 1.0 have the same digest.
    options = json.loads(options_json, parse_int=float)
    sections = ("policy", "reward", "stopping", "features", "trial")
    design = {name: _select_fields(options[name], name) for name in sections}
    policy, trial = design["policy"], design["trial"]
    if "prior" in policy:
        policy["prior"] = _select_fields(policy["prior"], "policy.prior")
        policy["priors"] = {
            arm: _select_fields(prior, "policy.prior") for arm, prior in policy["priors"].items()
        }
    trial["equivalence"] = _select_fields(trial["equivalence"], "trial.equivalence")
    trial["calibration"] = _select_fields(calibration, "calibration")
    canonical_json = json.dumps([design, (arm_count, control_index)], sort_keys=True)
    return sha256(canonical_json.encode()).hexdigest()


def _select_fields(values: Mapping[str, Any] | None, section: str) -> Any:
    field_names = VERSION_1_FIELDS[section].split()
    return values and {name: values[name] for name in field_names if name in values}
