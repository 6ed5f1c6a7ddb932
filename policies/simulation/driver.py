"""Splits a simulation's runs into groups that fit in memory, and reports the overall progress."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from policies.core.arrays import Array

ProgressCallback = Callable[[float], None]
"""Receives the completed fraction of the work, from 0 to 1."""

Results = TypeVar("Results", bound=Any)


def ignore_progress(_fraction: float) -> None:
    """Discard the completed `_fraction`: the default `ProgressCallback`."""


def run_in_groups(
    run_group: Callable[[Array, ProgressCallback], Results],
    run_count: int,
    cells_per_run: int,
    max_cells_per_group: int,
    progress: ProgressCallback,
) -> Results:
    """Split `run_count` runs into groups, call `run_group` on each, and concatenate the results.

    At `cells_per_run` array elements per run, a group holds at most about `max_cells_per_group`.
    `progress` receives the completed fraction of all groups. `run_group` returns a dataclass of
    arrays whose first axis is the run. The groups share their random generators, so a seeded result
    depends on the group size.
    """
    group_count = min(run_count, -(-run_count * cells_per_run // max_cells_per_group))
    group_results: list[Results] = []

    def report_progress(group_fraction: float) -> None:
        progress((len(group_results) + group_fraction) / group_count)

    for run_indices in np.array_split(np.arange(run_count), group_count):
        group_results.append(run_group(run_indices, report_progress))
    combined: Results = _concatenate_results(group_results)
    return combined


def _concatenate_results(groups: list[Any]) -> Any:
    """Concatenate `groups`: all arrays, all None, or all dataclasses with such fields."""
    first = groups[0]
    if first is None or isinstance(first, np.ndarray):
        return None if first is None else np.concatenate(groups)
    columns = ([getattr(group, field.name) for group in groups] for field in fields(first))
    return type(first)(*map(_concatenate_results, columns))
