"""The assumptions about one guardrail's metric in a sample size plan."""

from dataclasses import dataclass
from math import ceil
from statistics import NormalDist
from typing import Any

import numpy as np

from policies.simulation.scenario import get_mean_bounds
from policies.stopping.guardrail import GuardrailRule


@dataclass(frozen=True)
class PlannedGuardrail:
    """The guardrail `rule` of the metric `name`, and that metric's assumed distribution.

    The arm with the lift has `treatment_mean`, and every other arm has `control_mean`. `sigma` is
    one outcome's standard deviation, for a gaussian or a bounded metric.
    """

    name: str
    rule: GuardrailRule
    control_mean: float
    treatment_mean: float
    sigma: float | None

    def validate_assumptions(self) -> None:
        """Raise ValueError if they do not fit the metric, or if the better arm could never pass."""
        family = self.rule.family
        low, high = get_mean_bounds(family)
        if (self.sigma is None) == (family.type in ("gaussian", "bounded")):
            problem = "does not apply to" if self.sigma is not None else "is required for"
            raise ValueError(f"sigma {problem} a {family.type} metric")
        for label, mean in (("the mean", self.control_mean), ("treatment", self.treatment_mean)):
            if not low < mean < high:
                raise ValueError(
                    f"{label} is {mean:g}; expected a value between {low:g} and {high:g} for a "
                    f"{family.type} metric"
                )
            max_sigma = ((mean - low) * (high - mean)) ** 0.5
            if self.sigma is not None and not 0 < self.sigma < max_sigma:
                raise ValueError(
                    f"sigma is {self.sigma:g}; expected a value between 0 and {max_sigma:g}"
                )
        if self.rule.holds_winner and self._distance_to_margin <= 1e-9 * abs(self.control_mean):
            raise ValueError(
                f"a mean of {self.treatment_mean:g} against the control's {self.control_mean:g} "
                "can never pass; expected a mean within the margin"
            )

    def build_scenario_fields(self, treatment_index: int) -> dict[str, Any]:
        """Return the entry in `Scenario.metrics`, with the lift on arm `treatment_index`."""
        means = [self.control_mean] * self.rule.arm_count
        means[treatment_index] = self.treatment_mean
        return {"means": means, "sigma": self.sigma}

    def compute_fixed_sample_size(self, power: float) -> int:
        """Return the total sample size that gives a one-sided non-inferiority z-test `power`.

        The significance level is the rule's delta, with the Bonferroni correction over the arms.
        """
        rule, normal_quantile = self.rule, NormalDist().inv_cdf
        # With a relative margin r, the statistic is mean_a - (1 ± r) mean_c.
        control_factor = 1 - rule.family.sign * np.sign(self.control_mean) * (
            rule.config.relative_margin or 0
        )
        variance = self._compute_variance(self.treatment_mean)
        variance += control_factor**2 * self._compute_variance(self.control_mean)
        z_sum = normal_quantile(power) - normal_quantile(rule.delta / (rule.arm_count - 1))
        return rule.arm_count * max(1, ceil(variance * (z_sum / self._distance_to_margin) ** 2))

    @property
    def _distance_to_margin(self) -> float:
        improvement = self.rule.family.sign * (self.treatment_mean - self.control_mean)
        return float(improvement + self.rule.config.compute_margin(self.control_mean))

    def _compute_variance(self, mean: float) -> float:
        if self.sigma is not None:
            return self.sigma**2
        return float(self.rule.family.compute_variance(np.array(mean)))
