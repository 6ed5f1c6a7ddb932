"""Posterior distributions of an arm's mean.

Each has an integration scale (logit, log or linear) on which its density is smooth and unimodal,
and which increases with the mean. `policies.inference.probability_best` integrates on that scale.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from policies.core.arrays import Array

SPAN_STANDARD_DEVIATIONS = 4.0
"""A span excludes about as much mass as lies beyond this many standard deviations of a normal."""


class Posterior(Protocol):
    """One distribution per arm, with parameters of shape (..., arms)."""

    def compute_quantile(self, probability: Array) -> Array:
        """Return the mean at the cumulative `probability`."""

    def compute_span(self) -> tuple[Array, Array]:
        """Return the interval that holds nearly all the mass, on the integration scale."""

    def compute_log_density(self, points: Array) -> Array:
        """Return the log density, (..., arms, n), at `points` (..., n) of the integration scale."""


def _compute_log_gamma_extent(shape: Array) -> tuple[Array, Array]:
    """Return how far the span of the log of a gamma variable extends below and above its mode."""
    normal_extent = SPAN_STANDARD_DEVIATIONS / np.sqrt(shape)
    skewed_extent = normal_extent + normal_extent * normal_extent / 3
    return skewed_extent, np.log1p(skewed_extent)


def _combine_linearly(weights: tuple[Array, ...], features: tuple[Array, ...]) -> Array:
    """Return the sum of each arm's `weights` times each point's `features`, as a matrix product."""
    return np.asarray(np.stack(weights, axis=-1) @ np.stack(features, axis=-2))


@dataclass(frozen=True)
class Beta:
    """A beta distribution, integrated on the logit scale."""

    alpha: Array
    beta: Array

    def compute_quantile(self, probability: Array) -> Array:
        """Return the mean at the cumulative `probability`."""
        return np.asarray(special.betaincinv(self.alpha, self.beta, probability))

    def compute_span(self) -> tuple[Array, Array]:
        """Return the span of the logit, which is the difference of two log-gamma variables."""
        below, above = _compute_log_gamma_extent(np.array((self.alpha, self.beta)))
        mode = np.log(self.alpha / self.beta)
        return mode - np.hypot(below[0], above[1]), mode + np.hypot(above[0], below[1])

    def compute_log_density(self, points: Array) -> Array:
        """Return the log density of the logit of the mean at `points`."""
        log_mean = special.log_expit(points)
        return _combine_linearly(
            (self.alpha, self.beta, -special.betaln(self.alpha, self.beta)),
            (log_mean, log_mean - points, np.ones_like(points)),
        )


@dataclass(frozen=True)
class Gamma:
    """A gamma distribution, integrated on the log scale."""

    shape: Array
    rate: Array

    def compute_quantile(self, probability: Array) -> Array:
        """Return the mean at the cumulative `probability`."""
        return np.asarray(special.gammaincinv(self.shape, probability) / self.rate)

    def compute_span(self) -> tuple[Array, Array]:
        """Return the span of the log of the mean."""
        below, above = _compute_log_gamma_extent(self.shape)
        mode = np.log(self.shape / self.rate)
        return mode - below, mode + above

    def compute_log_density(self, points: Array) -> Array:
        """Return the log density of the log of the mean at `points`."""
        # The direct formula loses precision at large shapes, so this one is centred on the mode
        # and uses Stirling's series.
        shape = self.shape[..., None]
        offset = np.minimum(points[..., None, :] - np.log(self.shape / self.rate)[..., None], 200)
        log_peak = np.where(
            shape < 1e4,
            shape * (np.log(shape) - 1) - special.gammaln(shape),
            np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape),
        )
        return np.asarray(log_peak + shape * (offset - np.expm1(offset)))


@dataclass(frozen=True)
class Reciprocal:
    """The mean of a duration whose `rate` has a gamma posterior, integrated on the log scale."""

    rate: Gamma

    def compute_quantile(self, probability: Array) -> Array:
        """Return the mean at the cumulative `probability`."""
        return 1 / np.maximum(self.rate.compute_quantile(1 - probability), 1e-200)

    def compute_span(self) -> tuple[Array, Array]:
        """Return the span of the log of the mean, which is the negated span of `rate`."""
        low, high = self.rate.compute_span()
        return -high, -low

    def compute_log_density(self, points: Array) -> Array:
        """Return the log density of the log of the mean at `points`."""
        return self.rate.compute_log_density(-points)


@dataclass(frozen=True)
class Student:
    """A Student's t distribution, integrated on a linear scale whose 0 is the largest centre."""

    centre: Array
    scale: Array
    degrees_of_freedom: Array

    def compute_quantile(self, probability: Array) -> Array:
        """Return the mean at the cumulative `probability`."""
        standard_quantile = special.stdtrit(self.degrees_of_freedom, probability)
        return np.asarray(self.centre + self.scale * standard_quantile)

    def compute_span(self) -> tuple[Array, Array]:
        """Return the span of the mean, relative to the largest centre."""
        degrees = self.degrees_of_freedom
        multiplier = np.sqrt(degrees * np.expm1(SPAN_STANDARD_DEVIATIONS**2 / (degrees + 1)))
        half_width = self._get_resolvable_scale() * multiplier
        return self._get_offset() - half_width, self._get_offset() + half_width

    def compute_log_density(self, points: Array) -> Array:
        """Return the log density at `points`, which are relative to the largest centre."""
        degrees, scale = self.degrees_of_freedom[..., None], self._get_resolvable_scale()[..., None]
        distance = (points[..., None, :] - self._get_offset()[..., None]) / scale
        log_peak = -special.betaln(0.5, degrees / 2) - np.log(scale * np.sqrt(degrees))
        return np.asarray(log_peak - (degrees + 1) / 2 * np.log1p(distance * distance / degrees))

    def _get_offset(self) -> Array:
        """Return the centres relative to the largest, so that rounding preserves a narrow span."""
        return np.asarray(self.centre - self.centre.max(axis=-1, keepdims=True))

    def _get_resolvable_scale(self) -> Array:
        """Return `scale`, increased if necessary to exceed the rounding error of the offset."""
        return np.asarray(np.maximum(self.scale, -1e-12 * self._get_offset()))


@dataclass(frozen=True)
class Normal:
    """A normal distribution, integrated on the linear scale."""

    centre: Array
    scale: Array

    def compute_quantile(self, probability: Array) -> Array:
        """Return the mean at the cumulative `probability`."""
        return np.asarray(self.centre + self.scale * special.ndtri(probability))

    def compute_span(self) -> tuple[Array, Array]:
        """Return the interval within `SPAN_STANDARD_DEVIATIONS` of the centre."""
        half_width = SPAN_STANDARD_DEVIATIONS * self.scale
        return self.centre - half_width, self.centre + half_width

    def compute_log_density(self, points: Array) -> Array:
        """Return the log density of the mean at `points`."""
        scale = self.scale[..., None]
        distance = (points[..., None, :] - self.centre[..., None]) / scale
        return np.asarray(distance * distance / -2 - np.log(scale * np.sqrt(2 * np.pi)))
