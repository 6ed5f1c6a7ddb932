"""Compare two arms on the decisions where both could have been drawn, so that drift cancels.

A decision that drew arm a from probabilities p, with a standardised outcome y, gives the pair
(a, b) the term z = y p_b / max(p_a, p_b), and the pair (b, a) the term -z. Given that one of the
two was drawn, z has mean w (mean_a - mean_b), with w = min(p_a, p_b) / (p_a + p_b) / spread.

A pair's sums are on the last axis, at these indices:

    W         the sum of w
    S1 to S4  the sums of z to the powers 1 to 4
    V         unbounded rewards only: the sum of min(p_a, p_b) / max(p_a, p_b), the expected z**2
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from policies.core.arrays import EPSILON, Array
from policies.core.evidence import PAIRWISE_PARTS, Evidence, OutcomeGroups
from policies.core.paired_arms import PairedArms
from policies.core.plan import Plan
from policies.inference.evidence_terms import EvidenceTerms
from policies.rewards.family import RewardFamily

SkippedDecisions = Sequence[tuple[Plan | None, int]]
"""The plan and the arm index of each pending decision that settlement has skipped."""

W, S1, S2, S3, S4, V = range(6)
_SWAP_SIGNS = np.array([1.0, -1, 1, -1, 1, 1])
"""Swapping the two arms of a pair negates the odd powers of z."""

MAX_STACKED_SUMS = 100_000
EXPOSURE_PARTS = {"pairs": "pair_exposure", "control": "control_exposure"}
"""The parts that `missing_outcomes` adds to a block, by the part whose exposures they hold."""


@dataclass(frozen=True)
class PairSums:
    """For each pair, the sums over both arms' outcomes, and the number of skipped decisions."""

    sums: Array
    skipped_counts: Array | None = None

    def swap_arms(self) -> "PairSums":
        """Return the sums of (b, a) for each pair (a, b)."""
        return PairSums(self.sums * _SWAP_SIGNS[: self.sums.shape[-1]], self.skipped_counts)


def count_sums_per_pair(family: RewardFamily) -> int:
    """Return the length of the pairwise parts' last axis; only an unbounded `family` has V."""
    return V if family.is_bounded else V + 1


def add_outcomes(
    evidence: Evidence,
    family: RewardFamily,
    control_index: int,
    plan: Plan,
    outcomes: OutcomeGroups,
    paired_arms: PairedArms,
) -> None:
    """Add scaled `outcomes`, all drawn from `plan`, to the pairwise parts of `evidence`.

    `family` gives the outcomes' sign and the number of sums. `control_index` selects the pairs of
    the "control" and "centres" parts, and `paired_arms` those of the "pairs" part.
    """
    p, terms, parts = plan.probabilities, EvidenceTerms(plan.evidence_terms), evidence.parts
    inverse_spread = terms.inverse_spread
    row_index = outcomes.cell_index // p.shape[-1]
    centred_value = outcomes.value - terms.centre.ravel()[row_index]
    y = centred_value * (family.sign * inverse_spread.ravel()[row_index])
    power_sums = np.empty((*p.shape, count_sums_per_pair(family)))
    count, weighted_power = outcomes.sum_by_cell(outcomes.count), outcomes.count
    power_sums[..., W] = count * inverse_spread
    for sum_index in (S1, S2, S3, S4):
        weighted_power = weighted_power * y
        power_sums[..., sum_index] = outcomes.sum_by_cell(weighted_power)
    if not family.is_bounded:
        power_sums[..., V] = count * (inverse_spread > 0)

    def add_contributions(name: str, part: Array, arm_sums: Array) -> None:
        if name == "pairs":
            p_paired, sums = paired_arms.select_values(p), paired_arms.select_values(arm_sums, -2)
            part += _compute_contribution(
                p_paired[..., None], p_paired[..., None, :], sums[..., None, :]
            )
        else:
            p_control = p[..., control_index, None]
            control_sums = arm_sums[..., control_index, None, :]
            part[..., 0, :, :] += _compute_contribution(p, p_control, arm_sums)
            part[..., 1, :, :] += _compute_contribution(p_control, p, control_sums)

    for name, exposure_name in EXPOSURE_PARTS.items():
        if name in parts:
            add_contributions(name, parts[name], power_sums)
        if exposure_name in parts:
            exposure_sums = power_sums[..., W, None].repeat(power_sums.shape[-1], axis=-1)
            add_contributions(name, parts[exposure_name], exposure_sums)
    if "centres" in parts:
        _add_centres(parts, control_index, p, terms.centre, power_sums[..., W])
    if "rivals" in parts:
        row_offsets = np.arange(0, p.size, p.shape[-1]).reshape(inverse_spread.shape)
        rival_cells = terms.rival_indices + row_offsets
        p_rival, rival_sums = p.ravel()[rival_cells], power_sums.reshape(p.size, -1)[rival_cells]
        parts["rivals"] += (
            _compute_contribution(p_rival, p, rival_sums)
            + _compute_contribution(p, p_rival, power_sums) * _SWAP_SIGNS[:V]
        )


def _add_centres(
    parts: dict[str, Array], control_index: int, p: Array, centre: Array, arm_weights: Array
) -> None:
    """Add w * `centre` to each arm's pair with the control. `arm_weights` is count / spread."""
    p_control, control_weight = p[..., control_index, None], arm_weights[..., control_index, None]
    p_treatment = p.copy()
    p_treatment[..., control_index] = 0
    weight = np.minimum(p_treatment, p_control) / (p + p_control + EPSILON)
    parts["centres"] += weight * (arm_weights + control_weight) * centre
    if "centre_exposure" in parts:
        p_max = np.maximum(p, p_control) + EPSILON
        control_exposure = control_weight * (p_treatment / p_max)
        parts["centre_exposure"] += np.stack(
            (arm_weights * (p_control / p_max), control_exposure, control_exposure * centre),
            axis=-2,
        )


def add_outcomes_from_plans(
    evidence: Evidence,
    family: RewardFamily,
    control_index: int,
    plans: Sequence[Plan | None],
    plan_indices: Array,
    outcomes: OutcomeGroups,
    paired_arms: PairedArms,
) -> None:
    """Add one experiment's scaled `outcomes`, where group i is from `plans[plan_indices[i]]`.

    `evidence`, `family`, `control_index` and `paired_arms` are as in `add_outcomes`. Outcomes whose
    plan is None are ignored. The plans are stacked on a leading axis, as the overhead of calling
    `add_outcomes` once per plan would dominate the cost.
    """
    if len(plans) == 1 and plans[0] is not None:
        add_outcomes(evidence, family, control_index, plans[0], outcomes, paired_arms)
        return
    part_names = (*PAIRWISE_PARTS, *EXPOSURE_PARTS.values(), "centres", "centre_exposure")
    layout = {name: part.shape for name, part in evidence.parts.items() if name in part_names}
    indexed_plans = [(index, plan) for index, plan in enumerate(plans) if plan is not None]
    chunk_size = max(1, MAX_STACKED_SUMS // sum(map(prod, layout.values())))
    # Plans from before an arm was added also have rivals, which the layout no longer includes.
    term_count = None if "rivals" in layout else 2
    for start in range(0, len(indexed_plans), chunk_size):
        chunk_indices, chunk_plans = zip(*indexed_plans[start : start + chunk_size], strict=True)
        stacked_plan = Plan(
            np.array([plan.probabilities for plan in chunk_plans]),
            np.array([plan.evidence_terms[:term_count] for plan in chunk_plans]),
        )
        row_index_by_plan = np.full(len(plans), -1)
        row_index_by_plan[list(chunk_indices)] = np.arange(len(chunk_plans))
        row_index, shape = row_index_by_plan[plan_indices], stacked_plan.probabilities.shape
        cell_index, is_in_chunk = row_index * shape[-1] + outcomes.cell_index, row_index >= 0
        chunk_outcomes = OutcomeGroups(
            shape, cell_index[is_in_chunk], outcomes.value[is_in_chunk], outcomes.count[is_in_chunk]
        )
        chunk_evidence = Evidence.create_empty(layout, (len(chunk_plans),))
        add_outcomes(
            chunk_evidence, family, control_index, stacked_plan, chunk_outcomes, paired_arms
        )
        for name, part in chunk_evidence.parts.items():
            evidence.parts[name] += part.sum(axis=0)


def _compute_contribution(p_drawn: Array, p_other: Array, power_sums: Array) -> Array:
    """Return what the drawn arm's outcomes, given as `power_sums` of y, add to a pair's sums."""
    p_max, p_min = np.maximum(p_drawn, p_other) + EPSILON, np.minimum(p_drawn, p_other)
    factors = np.empty((*p_max.shape, power_sums.shape[-1]))
    factors[..., W] = p_min / (p_max + p_min)
    factors[..., S1] = ratio = p_other / p_max
    factors[..., S2] = ratio_squared = ratio * ratio
    factors[..., S3] = ratio_squared * ratio
    factors[..., S4] = ratio_squared * ratio_squared
    if power_sums.shape[-1] > V:
        factors[..., V] = p_min / p_max
    factors *= power_sums
    return factors


def compute_all_pair_sums(
    evidence: Evidence, skipped_decisions: SkippedDecisions, paired_arms: PairedArms
) -> PairSums:
    """Return the evidence that arm a is better than arm b, by (..., a, b) among `paired_arms`.

    The sums include the weight and the count of the `skipped_decisions`, for bounded rewards.
    """
    contributions, arm_indices = evidence.parts["pairs"], paired_arms.indices
    sums = _combine_contributions(contributions, contributions.swapaxes(-2, -3))
    pair_indices = (arm_indices[:, None], arm_indices[None, :])
    return _add_skipped_decisions(sums, skipped_decisions, pair_indices)


def compute_control_pair_sums(
    evidence: Evidence, control_index: int, skipped_decisions: SkippedDecisions
) -> PairSums:
    """Return the evidence that arm a is better than arm `control_index`, indexed by (..., a).

    The sums include the weight and the count of the `skipped_decisions`, for bounded rewards.
    """
    arm_indices = np.arange(evidence.reported_counts.shape[-1])
    sums = _combine_contributions(*get_control_contributions(evidence, control_index))
    return _add_skipped_decisions(sums, skipped_decisions, (arm_indices, np.array([control_index])))


def get_control_contributions(evidence: Evidence, control_index: int) -> tuple[Array, Array]:
    """Return what each arm, and what arm `control_index`, adds to their pair in `evidence`.

    Both are views of shape (..., arms, sums).
    """
    if (contributions := evidence.parts.get("control")) is not None:
        return contributions[..., 0, :, :], contributions[..., 1, :, :]
    contributions = evidence.parts["pairs"]
    return contributions[..., :, control_index, :], contributions[..., control_index, :, :]


def compute_skipped_weights(plan: Plan, arm_index: int, a: Array, b: Array) -> Array:
    """Return the w of each pair of indices (`a`, `b`), for a draw of `arm_index` from `plan`."""
    p_a, p_b = plan.probabilities[a], plan.probabilities[b]
    is_in_pair = (a == arm_index) | (b == arm_index)
    weight = np.minimum(p_a, p_b) / (p_a + p_b + EPSILON) * is_in_pair
    return np.asarray(weight * EvidenceTerms(plan.evidence_terms).inverse_spread)


def compute_rival_pair_sums(evidence: Evidence, skipped_decisions: SkippedDecisions) -> PairSums:
    """Return the evidence that arm b's rivals were better than b, indexed by (..., b).

    The sums include the weight and the count of the `skipped_decisions`.
    """
    return _add_skipped_decisions(evidence.parts["rivals"].copy(), skipped_decisions, None)


def _combine_contributions(from_first_arm: Array, from_second_arm: Array) -> Array:
    return np.asarray(from_first_arm + from_second_arm * _SWAP_SIGNS[: from_first_arm.shape[-1]])


def _add_skipped_decisions(
    sums: Array, skipped_decisions: SkippedDecisions, pair_indices: tuple[Array, Array] | None
) -> PairSums:
    """Add each skipped decision's w to `sums`, in place, and count the decisions in each pair.

    If `pair_indices` is None, the pairs are (rival, arm) under each decision's plan. An unbounded
    reward has no worst case, so its skipped decisions are ignored.
    """
    if not skipped_decisions or sums.shape[-1] > V:
        return PairSums(sums)
    skipped_counts = np.zeros(sums.shape[:-1])
    for plan, arm_index in skipped_decisions:
        if plan is not None:
            terms = EvidenceTerms(plan.evidence_terms)
            a, b = pair_indices or (terms.rival_indices, np.arange(len(skipped_counts)))
            weight = compute_skipped_weights(plan, arm_index, a, b)
            sums[..., W] += weight
            skipped_counts += weight > 0
    return PairSums(sums, skipped_counts)
