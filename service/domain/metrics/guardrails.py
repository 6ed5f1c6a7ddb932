"""Read the stored states of an experiment's guardrails. No metric is loaded for this."""

from policies.experiment.design import Design
from service.domain.state import ExperimentState
from service.schemas.enums import ArmState, GuardrailState


class Guardrails:
    """The guardrails of `design`, as of `state`. `rules` has each one by its metric index."""

    def __init__(self, design: Design, state: ExperimentState) -> None:
        self.rules = {
            index: metric.guardrail
            for index, metric in enumerate(design.metrics, 1)
            if metric.guardrail
        }
        self._control_index, self._state = design.control_index, state

    def get_state(self, metric_index: int, arm: int) -> GuardrailState:
        """Return the state of the arm at index `arm` on the guardrail at `metric_index`."""
        states = self._state.metrics[metric_index - 1].guardrail_states
        return states.get(arm, GuardrailState.UNDECIDED)

    def list_unpassed(self, arm: int) -> list[int]:
        """Return the metric indices of the guardrails that `arm` has yet to pass to win."""
        return [
            index
            for index, rule in self.rules.items()
            if rule.holds_winner
            and arm != self._control_index
            and self.get_state(index, arm) is not GuardrailState.PASSED
        ]

    def must_block(self, arm: int) -> bool:
        """Whether the arm at index `arm` has breached a guardrail that blocks."""
        return any(
            rule.blocks and self.get_state(index, arm) is GuardrailState.BREACHED
            for index, rule in self.rules.items()
        )

    def rejects_winner(self, arm: int) -> bool:
        """Whether the arm at index `arm` is blocked, or has yet to pass a guardrail."""
        return self.must_block(arm) or bool(self.list_unpassed(arm))

    def needs_control(self) -> bool:
        """Whether an arm that can still win has an undecided guardrail."""
        return any(
            self.get_state(index, arm) is GuardrailState.UNDECIDED
            for index in self.rules
            for arm, arm_state in enumerate(self._state.arms)
            if arm != self._control_index and arm_state in (ArmState.ACTIVE, ArmState.PAUSED)
        )

    def has_unsettled_outcomes(self) -> bool:
        """Whether a guardrail that blocks can still get evidence from the existing decisions."""
        return any(
            not self._state.get_settlement(index).is_complete(self._state.seq)
            for index, rule in self.rules.items()
            if rule.blocks
        )
