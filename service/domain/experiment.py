"""One experiment in memory. Its plans and evidence are loaded on first use."""

from collections.abc import Collection
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import NDArray

from policies.core.statistics import ArmStatistics
from policies.experiment.durations import requires_even_split
from policies.experiment.fallback import NO_ARM, find_fallback_leader
from policies.inference.policy_inputs import PolicyInputs
from service.common.errors import build_invalid_request_error
from service.common.timestamps import SECOND
from service.domain.compiled_config import compile_config
from service.domain.context_model import ContextModel
from service.domain.crypto import ExperimentCrypto
from service.domain.log import REWARD_INDEX, DecisionLog, ExperimentLog
from service.domain.metrics.guardrails import Guardrails
from service.domain.metrics.metric import Metric
from service.domain.metrics.named_metrics import NamedMetrics
from service.domain.repeated_units import RepeatCounter
from service.domain.rollout.admission import Admission
from service.domain.serving import Serving
from service.domain.state import CurrentPlan, ExperimentState, MetricState
from service.schemas.enums import ArmState

MIN_CACHED_PLANS = 4


@dataclass(frozen=True)
class ExperimentIdentity:
    """The values that never change after creation."""

    id: int
    key: str
    created_at: int
    crypto: ExperimentCrypto


class Experiment:
    """An experiment's configuration, state and statistics, with the caches derived from them.

    `version` is that of the stored row from which `state` was read. `config_json` is the stored
    definition, and `source` the log that holds its decisions.
    """

    def __init__(
        self,
        identity: ExperimentIdentity,
        config_json: str,
        version: int,
        state: ExperimentState,
        source: DecisionLog,
    ) -> None:
        self.id, self.key = identity.id, identity.key
        self.created_at, self.crypto = identity.created_at, identity.crypto
        self.repeat_counter = RepeatCounter()
        self.version, self.state = version, state
        self.plans_by_eligible_arms: dict[frozenset[int], CurrentPlan] = {}
        """The current plans for requests that allow only some arms."""
        self.shared_policy_inputs: tuple[CurrentPlan, PolicyInputs] | None = None
        """The inputs that those plans share, until the first of them expires."""
        self._compile(config_json, source)
        state.metrics = state.metrics or [MetricState() for _ in self.design.metrics]
        self.metrics = NamedMetrics(self.config, state, self.log)

    def replace_config(self, config_json: str) -> None:
        """Switch to `config_json`. Evidence that is loaded is converted to the new layout."""
        previous_evidence = self.statistics.evidence
        self.state.config_revision += 1
        self._compile(config_json, self.log.source)
        self.statistics.evidence.copy_loaded_scopes(previous_evidence)
        self.metrics.replace_config(self.config, self.log)

    def amend_arms(self, config_json: str) -> None:
        """As `replace_config`, after an arm was added, retired, blocked or unblocked."""
        # The stored evidence has no header, so it must be loaded while the old layout applies.
        self.statistics.evidence.load_all_scopes()
        self.state.has_amended_arms = self.state.omits_retired_pairs = True
        self.replace_config(config_json)
        self.invalidate_plans()

    def replace_state(self, version: int, state: ExperimentState) -> None:
        """Switch to a `state` that another replica wrote, with the same `config_revision`.

        `version` is that of the stored row from which it was read.
        """
        self.version, self.state = version, state
        self._clear_restricted_plans()
        self._bind_state()
        self.metrics = NamedMetrics(self.config, state, self.log)
        if self.context_model:
            self.context_model.bind_state(state, self.statistics)

    def _compile(self, config_json: str, source: DecisionLog) -> None:
        state, is_retired = self.state, None
        if state.has_amended_arms:
            is_retired = tuple(
                arm_state is ArmState.RETIRED or arm in state.stopping.excluded_arms
                for arm, arm_state in enumerate(state.arms)
            )
        self.config = compile_config(config_json, is_retired, state.get_arm_storage())
        self.design = design = self.config.design
        self.arm_names = design.arm_names
        self.log = ExperimentLog(source, self.id, self.config)
        self._bind_state()
        self.context_model = (
            ContextModel(design, state, self.statistics) if design.is_contextual else None
        )

    def _bind_state(self) -> None:
        state, config = self.state, self.config.metrics[REWARD_INDEX]
        self.reward = Metric(REWARD_INDEX, config, state, state.statistics, self.log)
        self.statistics = self.reward.statistics
        self.guardrails = Guardrails(self.design, state)
        self.serving = Serving(self.config, state)
        self.admission = Admission(
            self.config, state.rollout, self.crypto.draw_secret + self.key.encode()
        )

    def invalidate_plans(self) -> None:
        """Make the next choice compute a new plan."""
        self.state.allocation.plan = None
        self._clear_restricted_plans()
        if self.context_model:
            self.context_model.invalidate()

    def _clear_restricted_plans(self) -> None:
        self.plans_by_eligible_arms.clear()
        self.shared_policy_inputs = None

    def evict_old_plans(self) -> None:
        """Bound the plan cache. The newest, the current and the skipped decisions' plans stay."""
        samplers, restricted_plans = self.log.samplers, self.plans_by_eligible_arms.values()
        if len(samplers) > 2 * (MIN_CACHED_PLANS + len(restricted_plans)):
            retained_ids = {
                *sorted(samplers)[-MIN_CACHED_PLANS:],
                *(skipped.plan_id for skipped in self.state.settlement.skipped),
                *(plan.id for plan in (self.state.allocation.plan, *restricted_plans) if plan),
            }
            for plan_id in samplers.keys() - retained_ids:
                del samplers[plan_id]

    def estimate_size_bytes(self) -> int:
        """Return the approximate memory that this object can come to use."""
        design, arm_count = self.design, self.design.arm_count
        pair_count = 2 * arm_count + design.paired_arms.count**2 * design.has_sequential_stopping
        evidence_bytes = 56 * pair_count * len(self.state.statistics.scopes)
        gram_bytes = 24 * prod(design.evidence_layout.get("gram", (0,)))
        period_bytes = 2_000 * arm_count if design.period_schedule else 0
        metric_bytes = len(self.config.metrics) * (600 * arm_count + period_bytes)
        return self.config.size_bytes + evidence_bytes + gram_bytes + metric_bytes

    def get_arm_index(self, name: str, field_name: str) -> int:
        """Return the index of arm `name`. If there is none, the error names `field_name`."""
        if name not in self.config.arm_indices:
            raise build_invalid_request_error(
                f"{field_name}: {name!r} is not an arm of {self.key!r}"
            )
        return self.config.arm_indices[name]

    def get_metric_index(self, name: str | None) -> int:
        """Return the index of the metric `name`, or of the reward for None. Raises if unknown."""
        if (index := self.config.metric_indices.get(name)) is None:
            names = ", ".join(str(metric.name) for metric in self.design.metrics)
            advice = f"expected one of {names}, or no metric" if names else "it has none"
            raise build_invalid_request_error(
                f"metric: {name!r} is not a metric of {self.key!r}; {advice}"
            )
        return index

    def load_metric(self, index: int) -> Metric:
        """Return the reward or the named metric at `index`. See `NamedMetrics` for the latter."""
        return self.reward if index == REWARD_INDEX else self.metrics.load_metric(index)

    def get_arm_mask(
        self, *arm_states: ArmState, eligible_arms: Collection[int] | None = None
    ) -> NDArray[np.bool_]:
        """Mark the arms that are in one of `arm_states`, and in `eligible_arms` if given."""
        return np.array(
            [
                arm_state in arm_states and (eligible_arms is None or arm in eligible_arms)
                for arm, arm_state in enumerate(self.state.arms)
            ]
        )

    @property
    def requires_even_split(self) -> bool:
        """Whether the minimum duration requires equal shares for the next decision."""
        started_at = self.state.rollout.started_at
        elapsed = 0 if started_at is None else self.state.clock - started_at
        return requires_even_split(self.config.min_duration / SECOND, elapsed / SECOND)

    def get_candidate_mask(self) -> NDArray[np.bool_]:
        """Mark the arms that can still win. A winner must also beat the paused arms."""
        return self.get_arm_mask(ArmState.ACTIVE, ArmState.PAUSED)

    def get_arm_statistics(self) -> ArmStatistics:
        """Return the statistics that allocation reads, as of the state's clock."""
        return self.statistics.get_arm_statistics(self.state.clock)

    def select_fallback_arm(self, eligible_arms: Collection[int] | None = None) -> int | None:
        """Return the arm for units that are not enrolled; None if no eligible arm can be served.

        `eligible_arms` holds arm indices, and None allows every arm. If `Serving` designates no
        arm, it is the leader of the active arms, or else of the eliminated ones.
        """
        designated_arm = self.serving.select_designated_arm(eligible_arms)
        if designated_arm != NO_ARM:
            return designated_arm
        is_active = self.get_arm_mask(ArmState.ACTIVE, eligible_arms=eligible_arms)
        is_servable = self.get_arm_mask(
            ArmState.ACTIVE, ArmState.ELIMINATED, eligible_arms=eligible_arms
        )
        if not is_servable.any():
            return None
        statistics = self.get_arm_statistics()
        return int(find_fallback_leader(self.design, statistics, is_active, is_servable))
