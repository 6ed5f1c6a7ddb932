"""Add logged contexts and their outcomes to a linear policy's Gram matrices."""

from collections.abc import Iterable

import numpy as np
import orjson

from policies.context.features import FeatureEncoder, is_learnable
from policies.context.gram_update import add_to_gram
from policies.core.arrays import Array
from service.domain.decision import Decision

REWARD_ORIGIN_KEY = ""
"""The reward's key in `StatisticsState.origins`. No feature has this name."""

OutcomeUpdate = tuple[Decision, float | None, int]
"""A decision, its value at the time of the update, and 1 to add it or -1 to remove it."""


def update_gram(
    gram: Array,
    encoder: FeatureEncoder,
    origins: dict[str, float],
    default: float | None,
    updates: Iterable[OutcomeUpdate],
) -> None:
    """Apply `updates` to `gram` in place. A value of None counts as `default`, if there is one.

    `encoder` encodes each context relative to `origins`, to which missing origins are added.
    """
    rows = []
    for decision, value, sign in updates:
        outcome = default if value is None else value
        if outcome is not None and is_learnable(context := orjson.loads(decision.context or "{}")):
            row = encoder.encode_context(context, origins)
            row += (outcome - origins.setdefault(REWARD_ORIGIN_KEY, outcome), sign, decision.arm)
            rows.append(row)
    table = np.array(rows).reshape(-1, gram.shape[-1] + 2)
    for arm in np.unique(table[:, -1]):
        arm_rows = table[table[:, -1] == arm]
        add_to_gram(gram[int(arm)], arm_rows[:, :-2], arm_rows[:, -2])
