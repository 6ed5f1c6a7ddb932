"""A trial's configuration, which is immutable once the trial is created."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field

from policies.allocation.policy_config import PolicyConfig
from policies.allocation.thompson import Thompson
from policies.allocation.uniform import Uniform
from policies.core.config_model import ConfigModel, FiniteNumber, PositiveNumber
from policies.rewards.family import RewardFamily

MAX_TRIAL_ARMS = 20
MAX_BLOCK_WEIGHT = 20
DEFAULT_SUPERIORITY = 0.99

ParticipantCount = Annotated[int, Field(strict=True, ge=2, le=100_000)]
Share = Annotated[float, Field(strict=True, ge=0.001, le=1)]
ProbabilityThreshold = Annotated[float, Field(strict=True, gt=0.5, le=1)]
StratumName = Annotated[str, Field(strict=True, max_length=256, pattern=r"^[^\x00-\x1f]+$")]


class Equivalence(ConfigModel):
    """Stop when every non-futile arm is within `margin` of the control with this `probability`."""

    margin: PositiveNumber = Field(description="In the outcome's units.")
    probability: ProbabilityThreshold = 0.95


class Calibration(ConfigModel):
    """Written by `armwise simulate --calibrate`, and valid only for this design."""

    alpha: Annotated[float, Field(strict=True, gt=0, lt=0.5)]
    null_mean: FiniteNumber
    trend_factor: FiniteNumber
    trend_shift: FiniteNumber
    lag: int = Field(strict=True, ge=0)
    runs: int = Field(strict=True, ge=1)
    digest: str = Field(max_length=64)


class Trial(ConfigModel):
    """A clinical trial's protocol. Only `max_participants` is required."""

    max_participants: ParticipantCount
    blinded: bool = Field(True, strict=True)
    strata: list[StratumName] = Field([], max_length=1_000)
    burn_in: Annotated[int, Field(strict=True, ge=0, le=100_000)] | None = Field(
        None, description="Participants in permuted blocks. Default: a quarter; for uniform, all."
    )
    block_sizes: list[Annotated[ParticipantCount, Field(le=1_000)]] | None = Field(
        None, min_length=1, max_length=20, description="Default: 2, 3 and 4 rounds of the arms."
    )
    looks: list[ParticipantCount] | None = Field(
        None, max_length=100, description="Outcomes at each interim look. Default: each quarter."
    )
    tempering: Annotated[float, Field(strict=True, ge=0, le=1)] | Literal["n/2N"] = "n/2N"
    floor: Share | None = Field(None, description="Default: a fifth of an equal share.")
    cap: Share = 1
    control_share: Annotated[Share, Field(lt=1)] | None = None

    superiority: ProbabilityThreshold = Field(
        DEFAULT_SUPERIORITY,
        description="Stop when an arm's probability of being better than the control exceeds this.",
    )
    futility: Annotated[float, Field(strict=True, ge=0, le=0.5)] = Field(
        0,
        description="Stop when every arm's probability of being better than the control is lower.",
    )
    drop_arms: bool = Field(True, strict=True, description="Drop each arm that is futile.")
    equivalence: Equivalence | None = None
    calibration: Calibration | None = None

    def resolve_defaults(self, policy: PolicyConfig, family: RewardFamily, arm_count: int) -> None:
        """Set the defaults that depend on other settings; raise ValueError if settings conflict.

        The defaults depend on `policy` and `arm_count`. Both, and the reward `family`, must be
        valid for a trial.
        """
        _validate_policy(policy)
        _validate_reward(family)
        if arm_count > MAX_TRIAL_ARMS:
            raise ValueError(f"a trial supports at most {MAX_TRIAL_ARMS} arms; got {arm_count}")
        if len(set(self.strata)) < len(self.strata):
            raise ValueError("trial.strata contains a duplicate; expected unique names")
        self._resolve_schedule(policy)
        self._resolve_blocks(policy, arm_count)
        self._resolve_shares(arm_count)

    def _resolve_schedule(self, policy: PolicyConfig) -> None:
        sample_size = self.max_participants
        if self.burn_in is None:
            self.burn_in = sample_size if isinstance(policy, Uniform) else sample_size // 4
        if self.looks is None:
            self.looks = sorted({sample_size * quarter // 4 for quarter in (1, 2, 3)} - {0, 1})
        if any(earlier >= later for earlier, later in pairwise([*self.looks, sample_size])):
            raise ValueError(
                f"trial.looks is {self.looks}; expected strictly increasing counts below "
                f"trial.max_participants ({sample_size}), which is the final look"
            )

    def _resolve_blocks(self, policy: PolicyConfig, arm_count: int) -> None:
        block_ratio = get_block_ratio(policy, arm_count)
        if any(weight % 1 or weight > MAX_BLOCK_WEIGHT for weight in block_ratio):
            raise ValueError(
                f"policy.weights is {block_ratio}; a trial expects integers up to "
                f"{MAX_BLOCK_WEIGHT}, such as [2, 1]"
            )
        round_size = int(sum(block_ratio))
        self.block_sizes = self.block_sizes or [count * round_size for count in (2, 3, 4)]
        if any(block_size % round_size for block_size in self.block_sizes):
            raise ValueError(
                f"trial.block_sizes is {self.block_sizes}; each must be a multiple of {round_size}"
            )
        if len(set(self.block_sizes)) == 1 and not self.blinded:
            raise ValueError(
                f"trial.block_sizes is {self.block_sizes}, which makes allocations predictable "
                "when trial.blinded is false; expected at least two different sizes"
            )

    def _resolve_shares(self, arm_count: int) -> None:
        floor = self.floor = self.floor or 0.2 / arm_count
        cap, control_share = self.cap, self.control_share
        if floor * arm_count > 1:
            raise ValueError(f"trial.floor is {floor:g}; expected at most 1/{arm_count}")
        if cap < 0.5:
            raise ValueError(
                f"trial.cap is {cap:g}; expected at least 0.5, because only two arms may remain"
            )
        min_treatment_share = floor * (arm_count - 1)
        if control_share and not (
            floor <= control_share <= cap and min_treatment_share <= 1 - control_share <= cap
        ):
            raise ValueError(
                f"trial.control_share is {control_share:g}; expected it and the remaining share to "
                f"satisfy trial.floor ({floor:g}) and trial.cap ({cap:g})"
            )


def get_block_ratio(policy: PolicyConfig, arm_count: int) -> list[float]:
    """Return the number of slots that each arm has in one round of a block.

    These are the weights of a uniform `policy` that has any, and otherwise 1 for each of
    `arm_count` arms.
    """
    return policy.weights if isinstance(policy, Uniform) and policy.weights else [1.0] * arm_count


def _validate_policy(policy: PolicyConfig) -> None:
    if not isinstance(policy, Thompson | Uniform):
        raise ValueError(
            f"policy.type is {policy.type!r}; expected 'thompson' or 'uniform' in a trial. Other "
            "policies are deterministic, and so predictable, or do not follow scheduled looks"
        )
    if policy.half_life:
        raise ValueError("policy.half_life is not supported in a trial; omit it")
    if policy.adjusts_baseline:
        raise ValueError("policy.baseline is 'moving'; expected 'fixed' in a trial")
    if policy.burn_in:
        raise ValueError("policy.burn_in is not supported in a trial; use trial.burn_in")
    if policy.min_share:
        raise ValueError("policy.min_share is not supported in a trial; use trial.floor")


def _validate_reward(family: RewardFamily) -> None:
    if family.default is not None:
        raise ValueError(
            f"reward.default is {family.default:g}; expected null in a trial, where an unreported "
            "outcome is missing"
        )
    if family.aggregate != "once":
        raise ValueError(
            f"reward.aggregate is {family.aggregate!r}; expected 'once' in a trial, where each "
            "participant has one outcome"
        )
