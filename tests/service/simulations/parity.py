"""Gives a simulator and the real service the same random numbers and the same outcomes."""

from dataclasses import dataclass

import numpy as np

from policies.core.arrays import draw_arm_indices
from policies.core.evidence import OutcomeGroups
from policies.simulation.outcomes import OutcomeGenerator

ARM_NAMES = ["a", "b", "c"]
CATEGORIES = ["x", "y"]


@dataclass(frozen=True)
class RecordedBlock:
    """Consecutive decisions that the simulator made before it observed any of their rewards."""

    decision_indices: np.ndarray
    arm_indices: np.ndarray
    probabilities: np.ndarray
    """Of the drawn arms."""


class DecisionScript(OutcomeGenerator):
    """For each decision: a uniform number, a category, and the outcome that each arm would have.

    Pass it to a runner of one run as both `rng` and `outcome_generator`. It records the runner's
    decisions in `blocks`, which `replay_blocks` then requires of the service.
    """

    def __init__(self, scenario, family, means):
        """`means` is shaped (arms) or (decisions, arms)."""
        rng, shape = np.random.default_rng(scenario.seed), (scenario.horizon, len(ARM_NAMES))
        super().__init__(scenario, family, rng, needs_individual_values=True)
        arm_indices = np.broadcast_to(np.arange(len(ARM_NAMES)), shape).ravel()
        means = np.broadcast_to(np.array(means, dtype=float), shape).ravel()
        outcomes = super().draw_values(means, arm_indices).reshape(shape)
        # Only the service limits outliers, so the tail is cut off.
        self.outcomes = np.minimum(outcomes, np.quantile(outcomes, 0.95, method="higher"))
        self.uniforms = rng.random(scenario.horizon)
        self.category_indices = rng.integers(len(CATEGORIES), size=scenario.horizon)
        self.blocks = []
        self._decision_count = 0

    def get_service_uniform(self, seq, _purpose=b""):
        """Replaces `ExperimentCrypto.draw_uniform`."""
        return float(self.uniforms[seq - 1])

    def random(self, size):
        return self.uniforms[self._get_next_indices(size)]

    def integers(self, high, size):
        return self.category_indices[self._get_next_indices(size)] % high

    def multinomial(self, counts, probabilities):
        arm_indices = self.draw_arm_indices(probabilities, self.random(counts[0]))
        return np.bincount(arm_indices, minlength=len(ARM_NAMES))[None]

    def draw_arm_indices(self, probabilities, uniforms):
        """Replaces the function of the same name in a runner's module, and records a block."""
        arm_indices = draw_arm_indices(probabilities, uniforms)
        drawn_arms = arm_indices.ravel()
        rows = np.broadcast_to(probabilities, (*uniforms.shape, len(ARM_NAMES)))
        rows = rows.reshape(-1, len(ARM_NAMES))
        drawn_probabilities = rows[np.arange(uniforms.size), drawn_arms]
        decision_indices = self._get_next_indices(uniforms.size)
        self.blocks.append(RecordedBlock(decision_indices, drawn_arms, drawn_probabilities))
        self._decision_count += uniforms.size
        return arm_indices

    def draw_values(self, _means, arm_indices):
        return self.outcomes[self.blocks[-1].decision_indices, arm_indices]

    def draw_groups(self, counts, means):
        arm_indices = self.blocks[-1].arm_indices
        values = self.draw_values(means, arm_indices)
        return OutcomeGroups(counts.shape, arm_indices, values, np.ones(len(values)))

    def replay_blocks(
        self,
        api,
        key,
        build_fields=lambda _index: {},
        max_decision_count=None,
        metric_scripts=None,
        after_block=lambda _block: None,
    ):
        """Requests each block's decisions, asserts their arms, and then sends their rewards.

        `build_fields` returns further request fields for a decision index. `metric_scripts` has a
        `MetricScript` by metric name, whose outcomes are sent too. `after_block` is called once a
        block's rewards are sent. Returns the replies.
        """
        all_choices = []
        for block in self.blocks:
            if len(all_choices) == max_decision_count:
                break
            indices = block.decision_indices.tolist()
            requests = [{"experiment": key} | build_fields(index) for index in indices]
            choices = api.post_batch("/choose/batch", requests)
            expected_arms = [ARM_NAMES[arm_index] for arm_index in block.arm_indices]
            assert [choice["arm"] for choice in choices] == expected_arms, indices
            scripts = (metric_scripts or {}) | {None: self}
            rewards = [
                {"decision_id": choice["decision_id"], "value": value, "metric": name}
                for name, script in scripts.items()
                for choice, value in zip(
                    choices, script.outcomes[indices, block.arm_indices].tolist(), strict=True
                )
            ]
            api.post_batch("/reward/batch", rewards)
            after_block(block)
            all_choices += choices
        return all_choices

    def get_drawn_probabilities(self):
        return np.concatenate([block.probabilities for block in self.blocks])

    def _get_next_indices(self, size):
        return self._decision_count + np.arange(np.prod(size)).reshape(size)


class MetricScript(DecisionScript):
    """The outcomes of a named metric for the decisions of `decision_script`."""

    def __init__(self, decision_script, scenario, family, means):
        super().__init__(scenario.model_copy(update={"seed": scenario.seed + 1}), family, means)
        self.blocks = decision_script.blocks
