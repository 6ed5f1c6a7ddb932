"""The fitted linear model of a contextual experiment."""

from typing import Any

import numpy as np

from policies.context.features import FeatureBounds
from policies.context.model import (
    LinearModel,
    compute_feature_bounds,
    fit_linear_model,
    get_next_fit_count,
)
from policies.core.arrays import Array
from policies.experiment.design import Design
from service.domain.state import ExperimentState
from service.domain.statistics.contexts import REWARD_ORIGIN_KEY
from service.domain.statistics.metric import MetricStatistics


class ContextModel:
    """Caches the model of a contextual `design`, and refits it to `statistics` as they grow."""

    def __init__(
        self, design: Design, state: ExperimentState, statistics: MetricStatistics
    ) -> None:
        assert design.feature_encoder is not None
        assert design.contextual_policy is not None
        self.bind_state(state, statistics)
        self._encoder, self._policy = design.feature_encoder, design.contextual_policy
        self._sign = design.reward.sign
        self._model: LinearModel | None = None
        self._next_fit_count = 0
        self._feature_bounds: FeatureBounds = {}

    def bind_state(self, state: ExperimentState, statistics: MetricStatistics) -> None:
        """Read from `state` and `statistics` from now on. The fitted model is kept."""
        self._state, self._statistics = state, statistics

    def invalidate(self) -> None:
        """Refit the model at its next use."""
        self._model = None

    def clip_outliers(self, context: dict[str, Any]) -> dict[str, Any]:
        """Return `context` as it is logged: with replacements for its outlying numbers."""
        self._get_model()
        origins, samples = self._state.statistics.origins, self._state.allocation.feature_samples
        return self._encoder.clip_outliers(context, origins, self._feature_bounds, samples)

    def compute_probabilities(self, context: dict[str, Any], is_active: Array) -> Array:
        """Return each arm's probability for `context`, an output of `clip_outliers`.

        Only the arms in the mask `is_active` are allocated.
        """
        # A copy: only a counted outcome may set an origin, or a repair could not reverse it.
        row = self._encoder.encode_context(context, self._state.statistics.origins.copy())
        return self._allocate_row(np.array(row), is_active)

    def compute_mean_probabilities(self, is_active: Array) -> Array:
        """Return each arm's probability for the mean context, within the mask `is_active`."""
        mean_row = self._get_model().get_mean_row(len(self._encoder.column_names))
        return self._allocate_row(mean_row, is_active)

    def get_coefficients(self) -> list[dict[str, float]]:
        """Return each arm's coefficients by column name, in the units of features and rewards."""
        names = self._encoder.column_names
        origin = self._state.statistics.origins.get(REWARD_ORIGIN_KEY, 0)
        coefficients = self._get_model().get_unscaled_coefficients(len(names), origin)
        return [dict(zip(names, row, strict=True)) for row in coefficients.tolist()]

    def _allocate_row(self, row: Array, is_active: Array) -> Array:
        probabilities = self._policy.allocate_for_contexts(
            self._get_model(), row[None], is_active, self._sign, self._state.seq
        )
        return np.asarray(probabilities[0])

    def _get_model(self) -> LinearModel:
        observation_count = self._state.seq + self._state.allocation.observed_outcome_count
        if self._model is None or observation_count >= self._next_fit_count:
            self._statistics.flush_updates()
            gram = self._statistics.evidence.get_scope().parts["gram"]
            self._model = fit_linear_model(gram)
            self._feature_bounds = compute_feature_bounds(
                gram, self._encoder.numeric_column_indices
            )
            self._next_fit_count = get_next_fit_count(observation_count)
        return self._model
