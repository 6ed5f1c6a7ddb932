"""Summarizes a quantity over the runs of a simulation."""

import numpy as np
from pydantic import BaseModel

from policies.core.arrays import Array

PERCENTILES = (1, 10, 50, 80, 90, 99)


class Spread(BaseModel):
    """The distribution of a quantity over the runs."""

    mean: float
    standard_error: float
    quantiles: dict[str, float]


def compute_spread(values: Array) -> Spread:
    """Return the mean, its standard error and the percentiles of `values`, one for each run."""
    values = values.astype(float)
    quantiles = zip(PERCENTILES, np.percentile(values, PERCENTILES), strict=True)
    return Spread(
        mean=values.mean(),
        standard_error=values.std() / np.sqrt(max(len(values) - 1, 1)),
        quantiles={f"p{percentile}": value for percentile, value in quantiles},
    )
