"""Find the fields, other than the arms, in which a file differs from a stored configuration."""

import math
from collections.abc import Iterator
from enum import Enum, auto
from statistics import fmean
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from policies.experiment.options import get_default_min_share
from service.engine.management import fingerprints
from service.engine.management.apply.files import ParsedFile
from service.engine.management.configs import list_inheriting_metrics
from service.engine.management.fingerprints import ATOMIC_PATHS, FieldPath
from service.schemas.definition import Definition, StoredDefinition

GRACE_PATH = ("reward", "grace_seconds")
EDITABLE_PATHS = (("description",), ("traffic",), ("stopping", "holdback"), GRACE_PATH)
"""The last name of each path is a field of `Edit`."""
WEIGHT_RELATIVE_TOLERANCE = 1e-3
"""An added arm gets the mean weight, which a file can state only to some digits."""


class Resolution(Enum):
    """What follows from a difference."""

    EDIT = auto()
    KEEP = auto()
    """The file omits the field, so the stored value stays."""
    CONFLICT = auto()


class Difference(NamedTuple):
    """The field at `path`. `file_value` is the default, unless the file `is_stated` there."""

    path: FieldPath
    stored_value: Any
    file_value: Any
    is_stated: bool
    resolution: Resolution


def list_differences(
    file: ParsedFile, stored_config: dict[str, Any], stored_fingerprints: set[str]
) -> Iterator[Difference]:
    """Yield the differences between `file` and `stored_config`.

    `stored_fingerprints` are those of the body that created the experiment. They tell a line that
    was removed from the file from a default that a release has changed.
    """
    if file.definition.dump_config() == stored_config:
        return
    # Parsing adds the fields that were introduced after the experiment was created.
    stored_definition = StoredDefinition.parse_config(stored_config)
    aligned_config = stored_definition.dump_fingerprinted_config()
    file_config = file.definition.dump_fingerprinted_config()
    stated_paths = set(fingerprints.list_stated_paths(file.body, file_config))
    _align_arm_settings(aligned_config, file_config, stated_paths)
    _align_metric_graces(aligned_config, file_config, stated_paths)
    is_creation_body = fingerprints.compute_body_fingerprint(file.body) in stored_fingerprints

    for path, stored_value, file_value in _compare_objects(aligned_config, file_config):
        is_stated = path in stated_paths
        resolution: Resolution | None
        if path in EDITABLE_PATHS:
            resolution = Resolution.EDIT if is_stated else Resolution.KEEP
        elif is_creation_body and not (is_stated and is_metric_grace(path)):
            resolution = None
        elif is_stated or path == ("control",):  # The order of the arms states the control.
            resolution = Resolution.CONFLICT
        else:
            resolution = _resolve_omission(path, file_value, stored_fingerprints)
        if resolution:
            # The dumps leave out the optional settings that are at their defaults.
            if stored_value is None:
                stored_value = _get_field(stored_definition, path)
            if file_value is None:
                file_value = _get_field(file.definition, path)
            yield Difference(path, stored_value, file_value, is_stated, resolution)


def is_metric_grace(path: FieldPath) -> bool:
    """Whether `path` is a metric's grace, which an edit of the reward's grace can change."""
    return path[0] == "metrics" and path[2:] == ("grace_seconds",)


def _resolve_omission(
    path: FieldPath, default_value: Any, stored_fingerprints: set[str]
) -> Resolution | None:
    """None if the creation body omitted `path` too, so that the stored value was a default."""
    if fingerprints.compute_field_fingerprint(path) in stored_fingerprints:
        return Resolution.CONFLICT
    if fingerprints.compute_field_fingerprint(("key",)) in stored_fingerprints:
        return None
    # Clones and older experiments have no field fingerprints. A setting that is off by default
    # must have been stated; any other value may have been a default.
    return Resolution.KEEP if default_value else Resolution.CONFLICT


def _align_arm_settings(
    stored_config: dict[str, Any], file_config: dict[str, Any], stated_paths: set[FieldPath]
) -> None:
    """Remove from `stored_config` the differences that added, retired or reordered arms cause."""
    stored_names = [arm["name"] for arm in stored_config["arms"]]
    file_names = [arm["name"] for arm in file_config["arms"]]
    stored_config["arms"] = file_config["arms"]
    if stored_config["control"] not in file_names and ("control",) not in stated_paths:
        stored_config["control"] = file_config["control"]

    policy, file_policy = stored_config["policy"], file_config["policy"]
    if priors := policy.get("priors"):
        policy["priors"] = {name: priors[name] for name in file_names if name in priors}
    if weights := policy.get("weights"):
        weights_by_name, mean = dict(zip(stored_names, weights, strict=True)), fmean(weights)
        policy["weights"] = [weights_by_name.get(name, mean) for name in file_names]
        if (file_weights := file_policy.get("weights")) and all(
            math.isclose(*pair, rel_tol=WEIGHT_RELATIVE_TOLERANCE)
            for pair in zip(policy["weights"], file_weights, strict=True)
        ):
            policy["weights"] = file_weights
    default_shares = map(get_default_min_share, range(2, len(stored_names) + 1))
    if file_policy["min_share"] * len(stored_names) > 1 and policy["min_share"] in default_shares:
        policy["min_share"] = file_policy["min_share"]


def _align_metric_graces(
    stored_config: dict[str, Any], file_config: dict[str, Any], stated_paths: set[FieldPath]
) -> None:
    """Give each metric the grace that it has after the edit, which is also its default."""
    if GRACE_PATH in stated_paths:
        for metric in list_inheriting_metrics(stored_config, "grace_seconds"):
            metric["grace_seconds"] = file_config["reward"]["grace_seconds"]
    stored_metrics = stored_config.setdefault("metrics", {})
    for name, metric in file_config.setdefault("metrics", {}).items():
        if name in stored_metrics and ("metrics", name, "grace_seconds") not in stated_paths:
            metric["grace_seconds"] = stored_metrics[name]["grace_seconds"]


def _compare_objects(
    stored_object: dict[str, Any], file_object: dict[str, Any], parent_path: FieldPath = ()
) -> Iterator[tuple[FieldPath, Any, Any]]:
    for name in file_object | stored_object:
        path = (*parent_path, name)
        stored_value, file_value = stored_object.get(name), file_object.get(name)
        has_fields = isinstance(stored_value, dict) and isinstance(file_value, dict)
        if has_fields and path not in ATOMIC_PATHS:
            yield from _compare_objects(stored_object[name], file_object[name], path)
        elif stored_value != file_value:
            yield path, stored_value, file_value


def _get_field(definition: Definition, path: FieldPath) -> Any:
    node: Any = definition
    for name in path:
        node = (vars(node) if isinstance(node, BaseModel) else node or {}).get(name)
    return to_jsonable_python(node)
