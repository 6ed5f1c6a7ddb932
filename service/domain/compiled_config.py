"""The immutable values that are derived from a stored configuration. All threads share them."""

from math import ceil
from threading import Lock

import numpy as np
import orjson
from cachetools import LRUCache, cached
from pydantic_core import from_json

from policies.experiment.arm_limits import ArmStorage
from policies.experiment.metric_design import MetricDesign
from policies.experiment.options import Options
from policies.rewards.family import RewardFamily
from policies.stopping.rule import Stopping
from service.common.timestamps import SECOND
from service.schemas.definition import StoredDefinition
from service.schemas.fields import encode_payload

MAX_CACHE_BYTES = 64 * 1024 * 1024
UNLIMITED_WINDOW_SECONDS = 1e10


class MetricConfig:
    """The `design` of the reward or of a metric. `window` and `grace` are in microseconds."""

    def __init__(self, design: MetricDesign) -> None:
        self.design = design
        self.window = round((design.reward.window_seconds or UNLIMITED_WINDOW_SECONDS) * SECOND)
        self.grace = round(design.reward.grace_seconds * SECOND)


class CompiledConfig:
    """The parsed `config_json`.

    `is_retired` has one flag per arm, and is None unless arms were added, retired or blocked.
    `storage` selects the sums that are kept.
    """

    def __init__(
        self, config_json: str, is_retired: tuple[bool, ...] | None, storage: ArmStorage
    ) -> None:
        definition = StoredDefinition.parse_config(from_json(config_json))
        retired_mask = None if is_retired is None else np.array(is_retired)
        design = definition.build_design(retired_mask, storage)
        self.json = config_json
        self.design = design
        self.follows_aliases = definition.follows_aliases
        self.traffic, self.layer = definition.traffic, definition.layer
        stopping = design.stopping or Stopping()
        self.holdback, self.notifies = stopping.holdback, stopping.action == "notify"
        self.min_duration = ceil((stopping.min_duration_seconds or 0) * SECOND)
        self.max_duration = ceil((stopping.max_duration_seconds or 0) * SECOND)
        """These two are in microseconds, and 0 if they are not set."""
        self.arm_indices = {name: index for index, name in enumerate(design.arm_names)}
        self.payloads = [orjson.Fragment(encode_payload(arm.payload)) for arm in definition.arms]
        self.metrics = [MetricConfig(metric) for metric in (design, *design.metrics)]
        """By metric index. The reward is at `REWARD_INDEX`."""
        self.metric_indices = {
            metric.design.name: index for index, metric in enumerate(self.metrics)
        }
        self.metric_indices_by_event = index_metrics_by_event(definition)
        stake_bytes = 8 * design.paired_arms.count**2 if design.stopping_rule else 0
        self.size_bytes = 6_000 + 3 * len(config_json) + 200 * design.arm_count + stake_bytes


def index_metrics_by_event(options: Options) -> dict[str, list[int]]:
    """Return the indices of the metrics in `options` that name each event, the reward included."""
    indices_by_event: dict[str, list[int]] = {}
    families: list[RewardFamily] = [options.reward, *(options.metrics or {}).values()]
    for index, family in enumerate(families):
        if family.event is not None:
            indices_by_event.setdefault(family.event, []).append(index)
    return indices_by_event


@cached(LRUCache(MAX_CACHE_BYTES, getsizeof=lambda config: config.size_bytes), lock=Lock())
def compile_config(
    config_json: str, is_retired: tuple[bool, ...] | None, storage: ArmStorage
) -> CompiledConfig:
    """Parse `config_json`, with a cache. `is_retired` and `storage` are as in `CompiledConfig`."""
    return CompiledConfig(config_json, is_retired, storage)
