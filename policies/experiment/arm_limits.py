"""The limits on the number of arms. An arm is live until it is retired.

A retired arm keeps its counts, its period sums and its Gram matrix, so the total has limits too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from policies.context.features import FeatureEncoder
from policies.core.periods import MAX_ARMS_WITH_PERIODS
from policies.experiment.options import Options

MAX_LIVE_ARMS = 2_000
MAX_LIVE_ARMS_WITH_STOPPING = 200
"""A stopping rule stores sums for every pair of live arms."""
MAX_LIVE_METRIC_ARM_PAIRS = 4_000
MAX_LIVE_GRAM_CELLS = 250_000

MAX_TOTAL_ARMS = 5_000
MAX_TOTAL_ARMS_WITH_PERIODS_OR_STOPPING = 2_000
TOTAL_SIZE_FACTOR = 4
"""With the retired arms, metric-arm pairs and Gram cells may reach this multiple of their limit."""


@dataclass(frozen=True)
class ArmStorage:
    """How the sums of a stored experiment differ from those of a new one with the same arms."""

    keeps_period_sums: bool = False
    """Whether period sums are kept even if the total exceeds `MAX_ARMS_WITH_PERIODS`."""
    unpaired_arms: frozenset[int] = frozenset()
    """The indices of the retired arms that the "pairs" part of the evidence omits."""


class _ArmLimit(NamedTuple):
    subject: str
    max_count: int
    remedy: str


def validate_live_arm_count(options: Options, live_count: int) -> None:
    """Raise ValueError if `options`, with defaults resolved, do not support `live_count` arms."""
    for subject, max_count, remedy in _list_live_limits(options):
        if live_count > max_count:
            raise ValueError(
                f"{subject} supports at most {max_count} arms, not counting retired ones; got "
                f"{live_count}: use fewer{remedy}"
            )
    if (min_share := options.policy.min_share) * live_count > 1:
        raise ValueError(
            f"policy.min_share is {min_share:g}, which sums to more than 1 over {live_count} arms, "
            f"not counting retired ones; expected at most {1 / live_count:g}"
        )


def validate_total_arm_count(options: Options, total_count: int, storage: ArmStorage) -> None:
    """Raise ValueError if `total_count` arms, retired ones included, are too many for `options`.

    `storage` says whether the experiment keeps period sums.
    """
    limits = [_ArmLimit("an experiment", MAX_TOTAL_ARMS, "")]
    if options.stopping or storage.keeps_period_sums:
        subject = "a stopping rule" if options.stopping else "an experiment with period sums"
        limits.append(_ArmLimit(subject, MAX_TOTAL_ARMS_WITH_PERIODS_OR_STOPPING, ""))
    for subject, max_count, _ in (*limits, *_list_size_limits(options, TOTAL_SIZE_FACTOR)):
        if total_count > max_count:
            raise ValueError(
                f"{subject} supports at most {max_count} arms in total, including retired ones; "
                f"got {total_count}: clone the experiment, which omits the retired arms"
            )


def _list_live_limits(options: Options) -> Iterator[_ArmLimit]:
    policy = options.policy
    yield from _list_size_limits(options, 1)
    if policy.half_life:
        yield _ArmLimit("policy.half_life", MAX_ARMS_WITH_PERIODS, "")
    if policy.adjusts_baseline:
        yield _ArmLimit("policy.baseline 'moving'", MAX_ARMS_WITH_PERIODS, ", or set it to 'fixed'")
    if options.stopping:
        yield _ArmLimit("a stopping rule", MAX_LIVE_ARMS_WITH_STOPPING, ', or set "stopping": null')
    yield _ArmLimit("an experiment", MAX_LIVE_ARMS, "")


def _list_size_limits(options: Options, factor: int) -> Iterator[_ArmLimit]:
    """The limits that depend on the size of one arm's sums, multiplied by `factor`."""
    if metric_count := len(options.metrics or ()):
        max_size = factor * MAX_LIVE_METRIC_ARM_PAIRS
        subject = f"metrics has {metric_count} entries, and metrics × arms is limited to {max_size}"
        yield _ArmLimit(f"{subject}, so it", max_size // metric_count, ", or fewer metrics")
    if options.features:
        column_count = len(FeatureEncoder(options.features).column_names)
        max_size = factor * MAX_LIVE_GRAM_CELLS
        subject = (
            f"features encodes to {column_count} columns (two per number and one per category), "
            f"and arms × columns² is limited to {max_size}"
        )
        yield _ArmLimit(f"{subject}, so it", max_size // column_count**2, ", or fewer features")
