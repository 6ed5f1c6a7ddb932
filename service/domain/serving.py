"""Which arms an experiment serves without a draw: to its enrolled units, and after its stop."""

from collections.abc import Collection

from policies.experiment.fallback import NO_ARM, select_designated_arm
from service.domain.compiled_config import CompiledConfig
from service.domain.decision import Decision
from service.domain.state import UNSERVED_ARM_STATES, ExperimentState
from service.schemas.enums import ArmState, ExperimentStatus, ResultReason


class Serving:
    """The serving rules of `config`, as of `state`. An arm is given by its index."""

    def __init__(self, config: CompiledConfig, state: ExperimentState) -> None:
        self._config, self._state = config, state

    @property
    def winner_index(self) -> int | None:
        """The arm that the result names, if any."""
        result = self._state.stopping.result
        if result is None or result.winner is None:
            return None
        return self._config.arm_indices[result.winner]

    @property
    def is_awaiting_serve(self) -> bool:
        """Whether an automatic stop leaves the switch to an admin, who has yet to set `serve`."""
        stopping = self._state.stopping
        if not self._config.notifies or stopping.result is None or stopping.served_arm is not None:
            return False
        return stopping.result.reason is not ResultReason.MANUAL

    @property
    def keeps_enrolled_units(self) -> bool:
        """Whether the experiment has stopped, and its units keep their arms until `serve`."""
        return self.is_awaiting_serve and self._state.status is not ExperimentStatus.ARCHIVED

    @property
    def shipped_arm(self) -> int | None:
        """The arm for all units, also those outside the traffic: the admin's, or the winner."""
        served_arm = self._state.stopping.served_arm
        return self.shipped_winner if served_arm is None else served_arm

    @property
    def has_holdback(self) -> bool:
        """Whether a holdback is enrolling units."""
        holdback = self._state.rollout.holdback
        return holdback is not None and holdback.is_active

    def keeps_arm(self, decision: Decision) -> bool:
        """Whether the unit of `decision` is still served the arm that it drew."""
        state = self._state
        if state.arms[decision.arm] in UNSERVED_ARM_STATES:
            return False
        if state.stopping.result is None or self.keeps_enrolled_units:
            return True
        return self.has_holdback and state.settlement.is_in_holdback(decision.seq)

    def can_serve_arm(self, arm: int, eligible_arms: Collection[int] | None = None) -> bool:
        """Whether `arm` is in a state that is served, and in `eligible_arms` if given."""
        if self._state.arms[arm] in UNSERVED_ARM_STATES:
            return False
        return eligible_arms is None or arm in eligible_arms

    def select_designated_arm(self, eligible_arms: Collection[int] | None) -> int:
        """Return the first in `eligible_arms` of the admin's choice, the winner and the control.

        An eliminated control counts only under `notify`. The result is `NO_ARM` if there is none.
        """
        state, control = self._state, self._config.design.control_index
        is_control_preferred = self._config.notifies or state.arms[control] is ArmState.ACTIVE
        arm: int = select_designated_arm(
            self._get_arm_if_servable(state.stopping.served_arm, eligible_arms),
            self._get_arm_if_servable(self.shipped_winner, eligible_arms),
            control,
            is_control_preferred and self.can_serve_arm(control, eligible_arms),
        )
        return arm

    @property
    def shipped_winner(self) -> int | None:
        """The result's winner, unless the switch to it waits for an admin."""
        return None if self.is_awaiting_serve else self.winner_index

    def _get_arm_if_servable(self, arm: int | None, eligible_arms: Collection[int] | None) -> int:
        return arm if arm is not None and self.can_serve_arm(arm, eligible_arms) else NO_ARM
