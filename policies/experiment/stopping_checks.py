"""Reject an objective, a relative tolerance or a holdback that the other options cannot support."""

from policies.allocation.explore_then_commit import ExploreThenCommit
from policies.allocation.policy_config import PolicyConfig
from policies.allocation.top_two import DEFAULT_BETA, TopTwo
from policies.inference.control_pairs import get_mean_sign_weights
from policies.rewards.family import RewardFamily
from policies.stopping.rule import Stopping


def validate_stopping(
    stopping: Stopping, policy: PolicyConfig, family: RewardFamily, arm_count: int
) -> None:
    """Raise ValueError if `stopping` cannot work with `policy` on `arm_count` arms of `family`.

    `stopping.type` must be resolved.
    """
    is_deterministic = policy.is_deterministic(family, arm_count)
    if stopping.holdback and is_deterministic:
        raise ValueError(
            f"stopping.holdback is {stopping.holdback:g}, but policy {policy.type!r} is "
            "deterministic and keeps no sums for a lift; set policy.min_share above 0"
        )
    if stopping.objective != "best_arm":
        setting = f"stopping.objective {stopping.objective!r}"
        if isinstance(policy, TopTwo) and policy.beta != DEFAULT_BETA:
            raise ValueError(
                f"policy.beta is {policy.beta:g}, but {setting} determines the shares; omit it"
            )
    elif stopping.relative_tolerance:
        setting = "stopping.relative_tolerance"
    else:
        return
    if isinstance(policy, ExploreThenCommit):
        raise ValueError(
            f"{setting} is not supported with policy 'explore_then_commit', which commits to its "
            "leader; expected another policy, such as 'track_and_stop'"
        )
    if is_deterministic:
        raise ValueError(
            f"{setting} needs random draws, but policy {policy.type!r} is deterministic; set "
            "policy.min_share above 0"
        )
    if stopping.type != "betting":
        raise ValueError(f"stopping.type is {stopping.type!r}; expected 'betting' with {setting}")
    _validate_tolerance(stopping, family)


def _validate_tolerance(stopping: Stopping, family: RewardFamily) -> None:
    low, high = family.value_range
    if stopping.tolerance >= high - low:
        raise ValueError(
            f"stopping.tolerance is {stopping.tolerance:g}, which no difference could exceed; "
            f"expected less than the width of the reward's range, {high - low:g}"
        )
    mean_signs = list(get_mean_sign_weights(family))
    if not stopping.relative_tolerance or len(mean_signs) > 1:
        return
    min_magnitude, max_magnitude = sorted((abs(low), abs(high)))
    # The objective tests a change of the mean towards 0, away from 0, or both.
    is_gain_towards_zero = family.sign * mean_signs[0] < 0
    tests_gain = stopping.objective == "superiority"
    if stopping.objective == "best_arm" or tests_gain == is_gain_towards_zero:
        limit = 1 - min_magnitude / max_magnitude
    else:
        limit = max_magnitude / min_magnitude - 1 if min_magnitude else float("inf")
    if stopping.relative_tolerance >= limit:
        raise ValueError(
            f"stopping.relative_tolerance is {stopping.relative_tolerance:g}, which no mean could "
            f"reach in a direction that objective {stopping.objective!r} tests; expected less than "
            f"{limit:g}, where 0.05 is 5%"
        )
