"""Allocation and interim analyses of a trial, for the service and the simulator."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from policies.allocation.policy_config import PolicyConfig
from policies.allocation.uniform import Uniform
from policies.core.arrays import Array, get_argmax_mask, normalize_weights, sum_over_arms
from policies.core.stopping_result import StoppingResult, StopReason
from policies.inference.policy_inputs import PolicyInputs
from policies.trial.config import Equivalence, Trial, get_block_ratio

QUADRATURE_POINT_COUNT = 64
Z_95 = 1.959964
"""The half-width of a 95% normal interval, in standard deviations."""
MIN_OUTCOMES_PER_ARM = 2
"""With fewer, the prior would decide the comparison, and a variance cannot be estimated."""
BISECTION_STEP_COUNT = 60


@dataclass(frozen=True)
class InterimAnalysis:
    """The result of one look. `reason` and `winner` have shape (...), the rest (..., arms)."""

    probability_better: Array
    """The posterior probability that the arm is better than the control."""
    mean_difference: Array
    """The posterior mean of the arm's mean minus the control's, in the user's units."""
    difference_deviation: Array
    """The posterior standard deviation of that difference."""
    active: Array
    """The arms that remain after the look."""
    reason: Array
    """A `StopReason` value."""
    winner: Array
    """An arm index, which is defined only if `reason` is SUPERIORITY."""
    superiority_statistic: Array
    """`probability_better` for the arms that can be declared superior, and 0 for the others."""


class TrialProcedure:
    """The randomization and the analyses that a resolved `Trial` specifies.

    `config` must have its defaults resolved. `policy` sets the block ratio and, unless it is
    uniform, makes the allocation adaptive. `control_index` is the control's index among `arm_count`
    arms.
    """

    def __init__(
        self, config: Trial, policy: PolicyConfig, arm_count: int, control_index: int
    ) -> None:
        self.config = config
        self.burn_in = config.burn_in or 0
        self.look_outcome_counts = config.looks or []
        self.is_control = np.arange(arm_count) == control_index
        self.block_ratio = np.array(get_block_ratio(policy, arm_count))
        self.is_adaptive = not isinstance(policy, Uniform)
        self._round_counts = np.array(config.block_sizes) // self.block_ratio.sum()

    def get_open_slots(self, slots: Array, active: Array, uniform: Array | float) -> Array:
        """Return the `active` arms' remaining `slots` in a block, or a new block if none remain.

        `uniform`, in [0, 1), selects the size of a new block. Drawing arms in proportion to the
        open slots, and removing each drawn slot, gives a random permutation of the block.
        """
        slots = slots * active
        size_index = np.asarray(uniform * len(self._round_counts), dtype=np.intp)
        new_block = self._round_counts[size_index][..., None] * self.block_ratio * active
        return np.where(sum_over_arms(slots) > 0, slots, new_block)

    def compute_allocation(self, inputs: PolicyInputs, outcome_count: int) -> Array:
        """Return the probabilities outside blocks, from a look at `outcome_count` to the next.

        `inputs` gives the active arms and, for an adaptive policy, their posteriors at that look.
        """
        config, active = self.config, inputs.active
        control_share = config.control_share or 0.0
        is_variable = active & ~self.is_control if control_share else active
        weights = self.block_ratio * is_variable
        if self.is_adaptive and outcome_count:
            if config.tempering == "n/2N":
                exponent = outcome_count / (2 * config.max_participants)
            else:
                exponent = float(config.tempering)
            weights = np.maximum(_compute_probability_best(inputs, is_variable), 1e-12) ** exponent
        shares = _scale_within_limits(
            normalize_weights(weights * is_variable),
            is_variable,
            floor=config.floor or 0,
            cap=config.cap,
            total_share=1 - control_share,
        )
        return np.asarray(shares + control_share * self.is_control)

    def run_interim_analysis(self, inputs: PolicyInputs) -> InterimAnalysis:
        """Compare each arm in `inputs` with the control, and apply the posterior thresholds.

        Superiority takes precedence over futility, and futility over equivalence.
        """
        config, active = self.config, inputs.active
        probability_better = self._compute_probability_better(inputs)
        difference, deviation = self._estimate_differences(inputs)
        outcome_counts = inputs.moments.count
        control_count = sum_over_arms(outcome_counts * self.is_control)
        has_enough_outcomes = np.minimum(outcome_counts, control_count) >= MIN_OUTCOMES_PER_ARM

        is_treatment = active & ~self.is_control
        is_futile = is_treatment & has_enough_outcomes & (probability_better < config.futility)
        stops_for_futility = (is_futile == is_treatment).all(axis=-1)
        reason = np.where(stops_for_futility, StopReason.FUTILITY.value, StopReason.CONTINUE.value)
        if config.equivalence:
            is_equivalent = _is_within_margin(config.equivalence, difference, deviation)
            is_resolved = (has_enough_outcomes & is_equivalent) | is_futile | ~is_treatment
            stops_for_equivalence = ~stops_for_futility & is_resolved.all(axis=-1)
            reason = np.where(stops_for_equivalence, StopReason.EQUIVALENCE.value, reason)
        superiority_statistic = probability_better * (is_treatment & has_enough_outcomes)
        stops_for_superiority = superiority_statistic.max(axis=-1) > config.superiority
        reason = np.where(stops_for_superiority, StopReason.SUPERIORITY.value, reason)

        is_superior = superiority_statistic > config.superiority
        is_dropped = is_futile & config.drop_arms & (reason == StopReason.CONTINUE.value)[..., None]
        return InterimAnalysis(
            probability_better=probability_better,
            mean_difference=difference,
            difference_deviation=deviation,
            active=active & ~is_dropped,
            reason=reason,
            winner=get_argmax_mask(inputs.posterior_score, is_superior).argmax(axis=-1),
            superiority_statistic=superiority_statistic,
        )

    def apply_stopping_result(
        self, analysis: InterimAnalysis, result: StoppingResult, active: Array
    ) -> InterimAnalysis:
        """Return `analysis` with the decision of a stopping rule, `result`, in place of its own.

        `active` marks the arms before the look. The control is never dropped: to win, an arm must
        beat the control and every other arm.
        """
        has_stopped = result.reason != StopReason.CONTINUE.value
        reason = np.where(has_stopped, StopReason.SUPERIORITY.value, StopReason.CONTINUE.value)
        has_treatment_arm = (result.active & ~self.is_control).any(axis=-1)
        reason = np.where(has_treatment_arm, reason, StopReason.FUTILITY.value)
        is_retained = (result.active | self.is_control) if self.config.drop_arms else active
        active = np.where((reason == StopReason.CONTINUE.value)[..., None], is_retained, active)
        return replace(analysis, active=active, reason=reason, winner=result.winner)

    def _compute_probability_better(self, inputs: PolicyInputs) -> Array:
        shape, arm_indices = inputs.active.shape, np.arange(len(self.is_control))
        probability_better = np.zeros(shape)
        for arm in (~self.is_control).nonzero()[0]:
            is_in_pair = np.broadcast_to(self.is_control | (arm_indices == arm), shape)
            probability_better[..., arm] = _compute_probability_best(inputs, is_in_pair)[..., arm]
        return probability_better

    def _estimate_differences(self, inputs: PolicyInputs) -> tuple[Array, Array]:
        """Return the posterior mean and deviation of each arm's mean minus the control's."""
        family, fit = inputs.family, inputs.posterior_fit
        variance = family.compute_variance(fit.mean) * fit.dispersion / (fit.weight + 1)
        if family.type == "gaussian":
            # Use Student's t, or the interval would be narrower than `probability_better` implies.
            variance = ((fit.posterior.compute_quantile(np.array(0.975)) - fit.mean) / Z_95) ** 2
        difference = fit.mean - sum_over_arms(fit.mean * self.is_control)
        deviation = np.sqrt(variance + sum_over_arms(variance * self.is_control))
        return difference * family.scale, deviation * family.scale


def _compute_probability_best(inputs: PolicyInputs, arm_mask: Array) -> Array:
    return inputs.restrict_to_arms(arm_mask).compute_probability_best(QUADRATURE_POINT_COUNT)


def _is_within_margin(equivalence: Equivalence, difference: Array, deviation: Array) -> Array:
    """Return whether a normal posterior has the required mass within the margin of 0."""
    margin = equivalence.margin
    probability = ndtr((margin - difference) / deviation) - ndtr((-margin - difference) / deviation)
    return np.asarray(probability >= equivalence.probability)


def _scale_within_limits(
    weights: Array, arm_mask: Array, *, floor: float, cap: float, total_share: float
) -> Array:
    """Return shares that sum to `total_share`, proportional to `weights` within [floor, cap].

    Rescaling after clipping would violate both limits, so bisection finds the logarithm of the
    scale at which the clipped shares have that sum.
    """
    low = np.full((*weights.shape[:-1], 1), -30.0)
    high = -low
    for _ in range(BISECTION_STEP_COUNT):
        log_scale = (low + high) / 2
        shares = np.clip(weights * np.exp(log_scale), floor, cap) * arm_mask
        is_too_large = sum_over_arms(shares) > total_share
        low, high = np.where(is_too_large, low, log_scale), np.where(is_too_large, log_scale, high)
    return np.asarray(shares)
