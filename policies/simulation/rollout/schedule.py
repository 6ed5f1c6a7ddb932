"""The fields of a scenario that are measured in days."""

from math import ceil
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import Field

from policies.core.arrays import Array
from policies.core.config_model import ConfigModel, Share

SECONDS_PER_DAY = 86_400
DAYS_PER_WEEK = 7
MAX_LISTED_DAYS = 366
MAX_WEEKDAY_LIFT_DAYS = 3_660
"""With `lifts_by_weekday`, every day of the horizon is at least one simulation step."""

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WEEKDAYS: tuple[str, ...] = get_args(Weekday)
Lift = Annotated[float, Field(strict=True, ge=-1, le=1000)]
DailyLifts = Annotated[list[Lift], Field(max_length=MAX_LISTED_DAYS)]


class DailySchedule(ConfigModel):
    """The arrival rate, and the lifts and the traffic share of each day."""

    decisions_per_day: Annotated[float, Field(strict=True, ge=0.001, le=1e12)] | None = Field(
        None,
        description="The requests that arrive each day, evenly, inside the traffic or not. "
        "Required for a duration, and for any field that is in days.",
    )
    lifts_by_day: list[DailyLifts] | None = Field(
        None,
        description="For each arm, the relative change of its mean on day 1, day 2 and so on. The "
        "last value persists, and an empty list is no change.",
    )
    lifts_by_weekday: list[DailyLifts] | None = Field(
        None,
        description="For each arm, seven relative changes of its mean, from Monday to Sunday, "
        "which repeat. An empty list is no change.",
    )
    start_weekday: Weekday = Field("monday", description="The weekday of day 1.")
    traffic_by_day: list[Share] | None = Field(
        None,
        min_length=1,
        max_length=MAX_LISTED_DAYS,
        description="The share of requests that may enrol on day 1, day 2 and so on. The last "
        "value persists. Default: the experiment's traffic.",
    )
    serve_after_days: Annotated[float, Field(strict=True, ge=0, le=10**6)] | None = Field(
        None,
        description="Under notify: the days from the stop until an admin serves the winner. "
        "Default: never.",
    )

    @property
    def has_daily_lifts(self) -> bool:
        """Whether the mean of any arm depends on the day."""
        return any(self.lifts_by_day or ()) or any(self.lifts_by_weekday or ())

    @property
    def restricts_traffic(self) -> bool:
        """Whether any request is outside the traffic."""
        return min(self.traffic_by_day or [1]) < 1

    def count_requests(self, days: float) -> int:
        """Return the number of requests that arrive in the first `days` days."""
        # The factor keeps a rounding error from raising a whole number to the next one.
        return ceil(days * (self.decisions_per_day or 0) * (1 - 1e-14))

    def find_day_index(self, time: Array | int) -> Array:
        """Return the day, from 0, of the request that follows `time` requests."""
        days = np.floor(time) / (self.decisions_per_day or np.inf)
        return np.asarray(days * (1 + 2e-14)).astype(np.int64)

    def find_next_daily_change(self, time: int) -> int | None:
        """Return the end of the day that is in progress at `time`, if the next day can differ."""
        next_day_index = int(self.find_day_index(time)) + 1
        sequences = (self.traffic_by_day or [], *(self.lifts_by_day or ()))
        if any(self.lifts_by_weekday or ()) or next_day_index < max(map(len, sequences)):
            return max(time + 1, self.count_requests(next_day_index))
        return None

    def compute_daily_factors(self, day_index: Array) -> Array:
        """Return (..., arms): the factor on each arm's mean on `day_index`, shaped (..., 1)."""
        factors, weekday_index = np.ones(1), day_index + WEEKDAYS.index(self.start_weekday)
        for lifts_by_arm, indices in (
            (self.lifts_by_day, day_index),
            (self.lifts_by_weekday, weekday_index % DAYS_PER_WEEK),
        ):
            if lifts_by_arm:
                columns = [np.take(lifts or [0], indices, mode="clip") for lifts in lifts_by_arm]
                factors = factors * (1 + np.concatenate(columns, axis=-1))
        return factors

    def compute_long_run_factors(self) -> Array:
        """Return (7, arms): the factors of one week after `lifts_by_day` has ended."""
        return self.compute_daily_factors(MAX_LISTED_DAYS + np.arange(DAYS_PER_WEEK)[:, None])

    def validate_schedule(self, horizon: int) -> None:
        """Raise ValueError if the fields conflict with each other or with `horizon`."""
        for index, lifts in enumerate(self.lifts_by_weekday or ()):
            if len(lifts) not in (0, DAYS_PER_WEEK):
                raise ValueError(
                    f"lifts_by_weekday[{index}] has {len(lifts)} entries; expected 7, from Monday "
                    "to Sunday, or none"
                )
        for field_name, is_set in (
            ("lifts_by_day", self.lifts_by_day),
            ("lifts_by_weekday", self.lifts_by_weekday),
            ("traffic_by_day", len(self.traffic_by_day or ()) > 1),
            ("serve_after_days", self.serve_after_days),
        ):
            if is_set:
                self.require_daily_rate(f"{field_name} is set")
        max_horizon = self.count_requests(MAX_WEEKDAY_LIFT_DAYS)
        if self.lifts_by_weekday and horizon > max_horizon:
            raise ValueError(
                f"horizon is {horizon}; expected at most {max_horizon} with lifts_by_weekday, "
                f"which is {MAX_WEEKDAY_LIFT_DAYS} days"
            )

    def require_daily_rate(self, cause: str) -> None:
        """Raise ValueError if `decisions_per_day` is None. `cause` says what requires it."""
        if self.decisions_per_day is None:
            raise ValueError(
                f"decisions_per_day is required, because {cause}; expected the number of requests "
                "that arrive each day"
            )
