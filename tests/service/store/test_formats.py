"""Names and orders that are part of a stored_state format."""

import json

import numpy as np
import pytest

from policies.core.evidence import Evidence
from policies.experiment.arm_limits import ArmStorage
from policies.trial.digest import compute_digest
from service.domain.compiled_config import CompiledConfig
from service.schemas.definition import Definition

CALIBRATION = {
    "alpha": 0.025,
    "null_mean": 0.2,
    "trend_factor": 1.5,
    "trend_shift": 0.0,
    "lag": 5,
    "runs": 40_000,
}
TRIAL = {
    "key": "e",
    "arms": ["a", "b"],
    "policy": {"type": "thompson", "priors": {"a": {"mean": 2, "weight": 3}}},
    "reward": {"type": "bounded", "low": 0, "high": 10},
    "trial": {"max_participants": 60, "equivalence": {"margin": 1}},
}
RELEASED_DIGEST = "28eaa82739b6372001992606227df9bdf511e53ee7367c09e97481265d0ed14d"


def test_calibration_digest_equals_released_digest():
    definition = Definition.model_validate(TRIAL)
    assert definition.compute_calibration_digest(CALIBRATION) == RELEASED_DIGEST


def test_calibration_digest_ignores_fields_added_later():
    def add_field(mapping):
        return mapping | {"new_field": None} if "type" in mapping or "looks" in mapping else mapping

    options = json.loads(Definition.model_validate(TRIAL).model_dump_json(), object_hook=add_field)
    assert compute_digest(json.dumps(add_field(options)), CALIBRATION, 2, 0) == RELEASED_DIGEST


def test_calibration_digest_is_checked_for_new_configurations_only():
    config = Definition.model_validate(TRIAL).dump_config()
    config["trial"]["calibration"] = CALIBRATION | {"digest": "0" * 64}
    assert CompiledConfig(json.dumps(config), None, ArmStorage()).design.max_samples == 60
    with pytest.raises(ValueError, match="calibrat"):
        Definition.model_validate(config)


def test_evidence_byte_order_does_not_depend_on_layout_order():
    evidence = Evidence({"control": np.array([2.0]), "counts": np.array([1.0])})
    assert np.frombuffer(evidence.to_bytes()).tolist() == [1, 2]
    loaded_evidence = Evidence.from_bytes({"control": (1,), "counts": (1,)}, evidence.to_bytes())
    assert loaded_evidence.parts["control"].tolist() == [2]
