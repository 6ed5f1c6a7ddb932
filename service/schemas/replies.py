"""The replies of /choose and /reward. They are typed dicts, which orjson encodes fastest."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from service.schemas.enums import ChoiceReason, ExperimentStatus, RewardStatus


class Choice(TypedDict):
    """The chosen arm. A trial returns a `kit` and no probability; if blinded, no arm or payload."""

    decision_id: str
    kit: NotRequired[str]
    arm: NotRequired[str]
    payload: NotRequired[Any]
    probability: NotRequired[float]
    reason: ChoiceReason
    status: ExperimentStatus


class Outcome(TypedDict):
    """A `Receipt` without `status`, which is known only at the end of the transaction."""

    outcome: RewardStatus
    detail: NotRequired[str]


class Receipt(Outcome):
    """The result of a reward. `detail` says why it was not counted, or was clipped."""

    status: ExperimentStatus


RECORDED = Outcome(outcome=RewardStatus.RECORDED)
DUPLICATE = Outcome(outcome=RewardStatus.DUPLICATE)
CLIPPED = Outcome(
    outcome=RewardStatus.RECORDED, detail="The outcome was clipped to the reward's range."
)
AFTER_WINDOW = Outcome(
    outcome=RewardStatus.LATE,
    detail="The reward is past the decision's window. If it happened earlier, send occurred_at.",
)
AFTER_MISSING = Outcome(
    outcome=RewardStatus.LATE,
    detail="The reward happened within the window, but the outcome had been marked missing. "
    "An admin can correct it.",
)
NOT_ENROLLED = Outcome(
    outcome=RewardStatus.IGNORED, detail="The unit or the choice was not enrolled."
)
BEFORE_ENROLMENT = Outcome(
    outcome=RewardStatus.IGNORED,
    detail="occurred_at is before the unit was enrolled. If that is wrong, check the UTC offset.",
)
VOIDED = Outcome(outcome=RewardStatus.IGNORED, detail="The decision is void.")
