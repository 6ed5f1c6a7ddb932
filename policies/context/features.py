"""Validate a request's context and encode it as a row of the design matrix."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import Field

from policies.core.outliers import (
    MIN_SAMPLE_SIZE,
    OUTLIER_SAMPLE_SIZE,
    RELIABLE_SAMPLE_SIZE,
    compute_outlier_bounds,
)

Label = Annotated[str, Field(strict=True, max_length=100, pattern=r"^[^\x00-\x1f]+$")]
Features = dict[Label, Literal["number"] | Annotated[list[Label], Field(min_length=1)]]

FeatureBounds = Mapping[int, tuple[float, float]]
"""By column index, the range of non-outlier values, relative to the feature's origin."""
REPLACEMENTS_KEY = ""
"""In a logged context, the key of the values that replace outliers. No feature has this name."""

MAX_COLUMN_COUNT = 128
MAX_FEATURE_MAGNITUDE = 1e15


class FeatureEncoder:
    """Maps contexts to rows. Raises ValueError if the columns are too many or their names collide.

    The columns are an intercept, a value and a missing indicator for each numeric feature, and a
    one-hot encoding of each categorical feature in `features`.
    """

    def __init__(self, features: Features) -> None:
        self.features = features
        self.column_names = ["intercept"]
        self._column_indices: dict[str, int | dict[str, int]] = {}
        self._empty_row = [1.0]
        for name, definition in features.items():
            first_index = len(self.column_names)
            if isinstance(definition, str):
                self._column_indices[name] = first_index
                self.column_names += [name, f"{name}:missing"]
                self._empty_row += [0.0, 1.0]
            else:
                self._column_indices[name] = {
                    category: index for index, category in enumerate(definition, first_index)
                }
                self.column_names += [f"{name}={category}" for category in definition]
                self._empty_row += [0.0] * len(definition)
        self.numeric_column_indices = [
            index for index in self._column_indices.values() if isinstance(index, int)
        ]
        _validate_columns(self.column_names)

    def validate_context(self, context: Mapping[str, Any]) -> None:
        """Raise ValueError if `context` has an unknown feature or an invalid value.

        A value of None means that the feature is missing.
        """
        for name, value in context.items():
            column = self._column_indices.get(name)
            if column is None:
                hint = _format_hint(name, self._column_indices)
                raise ValueError(f"{name[:100]!r} is not a feature{hint}")
            if value is None:
                continue
            if isinstance(column, int):
                if not isinstance(value, int | float) or not abs(value) <= MAX_FEATURE_MAGNITUDE:
                    raise ValueError(
                        f"{name} must be a number within ±{MAX_FEATURE_MAGNITUDE:g}, without quotes"
                    )
            elif not isinstance(value, str) or value not in column:
                value_text = str(value)[:100]
                hint = _format_hint(value_text, column)
                raise ValueError(f"{value_text!r} is not a category of {name}{hint}")

    def clip_outliers(
        self,
        context: dict[str, Any],
        origins: dict[str, float],
        feature_bounds: FeatureBounds,
        samples: dict[str, list[float]],
    ) -> dict[str, Any]:
        """Return `context`, with replacements for any outliers added under `REPLACEMENTS_KEY`.

        A single outlier would shrink the feature's slope to 0 for every arm. A feature that is not
        yet in `feature_bounds` is tested against its entry in `samples`, which is updated in place.
        The bounds are relative to each feature's entry in `origins`.
        """
        replacements: dict[str, float | None] = {}
        for name, value in context.items():
            column = self._column_indices[name]
            if value is None or not isinstance(column, int):
                continue
            if column in feature_bounds:
                low, high = feature_bounds[column]
                if not low <= (offset := value - origins[name]) <= high:
                    replacements[name] = origins[name] + (low if offset < low else high)
            else:
                limited_value = _limit_early_value(value, samples.setdefault(name, []))
                if limited_value != value:
                    replacements[name] = limited_value
        return context | {REPLACEMENTS_KEY: replacements} if replacements else context

    def encode_context(self, context: Mapping[str, Any], origins: dict[str, float]) -> list[float]:
        """Return the row of a validated `context`, with its replacements applied.

        A numeric feature is encoded relative to its entry in `origins`, which is set to its first
        observed value. That preserves the precision of large values.
        """
        row = self._empty_row.copy()
        for name, value in {**context, **context.get(REPLACEMENTS_KEY, {})}.items():
            if value is not None and name != REPLACEMENTS_KEY:
                column = self._column_indices[name]
                if isinstance(column, int):
                    row[column], row[column + 1] = value - origins.setdefault(name, value), 0.0
                else:
                    row[column[value]] = 1.0
        return row


def is_learnable(context: Mapping[str, Any]) -> bool:
    """Return False if the logged `context` holds a number that could not be tested for outliers."""
    return None not in context.get(REPLACEMENTS_KEY, {}).values()


def _validate_columns(column_names: list[str]) -> None:
    unique_names = set()
    for name in column_names:
        if name in unique_names:
            raise ValueError(
                f"features has the duplicate column name {name!r}; names of features and "
                "categories must be unique, and 'intercept' is reserved"
            )
        unique_names.add(name)
    column_count = len(column_names)
    if column_count > MAX_COLUMN_COUNT:
        raise ValueError(
            f"features encodes to {column_count} columns (two per number and one per category); "
            f"expected at most {MAX_COLUMN_COUNT}"
        )


def _limit_early_value(value: float, sample: list[float]) -> float | None:
    """Add `value` to `sample`, and return it or its replacement.

    Returns None for a new value while `sample` is too small to test it.
    """
    is_new = value not in sample
    if is_new and len(sample) < OUTLIER_SAMPLE_SIZE:
        sample.append(float(value))
    if is_new and len(sample) < RELIABLE_SAMPLE_SIZE:
        return None
    if len(sample) < MIN_SAMPLE_SIZE:
        return value
    return compute_outlier_bounds(sample).limit_value(value)


def _format_hint(invalid_name: str, valid_names: Mapping[str, Any]) -> str:
    if close_matches := get_close_matches(invalid_name[:100], valid_names, 1):
        return f"; did you mean {close_matches[0]!r}?"
    return f"; expected one of: {', '.join(valid_names)[:200]}"
