"""The limits on live arms and on the total, and the evidence without the retired arms' pairs."""

import numpy as np
import pytest

from policies.core.evidence import Evidence
from policies.core.plan import Plan
from policies.experiment.arm_limits import (
    ArmStorage,
    validate_live_arm_count,
    validate_total_arm_count,
)
from policies.experiment.design import Design
from policies.experiment.options import Options
from policies.inference.missing_outcomes import get_block_layout, match_exposures
from policies.reporting.gaps import compute_gap_bounds, estimate_gaps
from policies.reporting.lifts import estimate_lifts, estimate_relative_lifts

FIXED_BASELINE = {"type": "thompson", "baseline": "fixed"}
TWENTY_METRICS = {f"m{index}": "bernoulli" for index in range(20)}
TWENTY_FEATURES = {f"x{index}": "number" for index in range(20)}
MEANS = np.array([0.9, 0.3, 0.1, 0.9, 0.6, 0.62])
CONTROL_INDEX = 1


@pytest.mark.parametrize(
    ("fields", "max_live_count", "max_total_count"),
    [
        ({"policy": FIXED_BASELINE}, 2_000, 5_000),
        ({"policy": "thompson"}, 100, 2_000),
        ({"policy": {"type": "kl_ucb", "half_life": 100}}, 100, 2_000),
        ({"policy": "track_and_stop"}, 200, 2_000),
        ({"policy": FIXED_BASELINE | {"min_share": 0.25}}, 4, 2_000),
        ({"policy": FIXED_BASELINE, "metrics": TWENTY_METRICS}, 200, 800),
        ({"features": TWENTY_FEATURES}, 148, 594),
    ],
)
def test_live_and_total_limits(fields, max_live_count, max_total_count):
    options = Options.model_validate(fields)
    options.resolve_defaults(["a", "b"])
    storage = ArmStorage(keeps_period_sums=max_live_count <= 100)
    validate_live_arm_count(options, max_live_count)
    validate_total_arm_count(options, max_total_count, storage)
    with pytest.raises(ValueError, match=rf"\b{max_live_count + 1}\b"):
        validate_live_arm_count(options, max_live_count + 1)
    with pytest.raises(ValueError, match=rf"\b{max_total_count}\b.*\b{max_total_count + 1}\b"):
        validate_total_arm_count(options, max_total_count + 1, storage)


def build_retired_design(fields, retired_arms, unpaired_arms):
    options = Options.model_validate({"policy": "uniform"} | fields)
    is_retired = np.isin(np.arange(len(MEANS)), retired_arms)
    storage = ArmStorage(unpaired_arms=frozenset(unpaired_arms))
    return Design(options, list("abcdef"), CONTROL_INDEX, is_retired, storage)


def sum_outcomes(design, plans, plan_indices, arm_indices, values):
    block = Evidence.create_empty(get_block_layout(design.evidence_layout))
    design.add_outcomes_from_plans(block, plans, plan_indices, arm_indices, values)
    return match_exposures(block)


@pytest.mark.parametrize(
    ("fields", "retired_arms"),
    [
        ({}, [0, 3]),
        ({"stopping": {"tolerance": 0.2}}, [0, 1, 3]),
        ({"stopping": {"relative_tolerance": 0.5}}, [0, 3]),
        ({"reward": {"default": None}}, [0, 3]),
        ({"reward": "gaussian"}, [0, 1, 3]),
    ],
)
def test_omitting_retired_pairs_changes_no_verdict_or_lift(fields, retired_arms):
    rng = np.random.default_rng(1)
    dense = build_retired_design(fields, retired_arms, ())
    compact = build_retired_design(fields, retired_arms, retired_arms)
    probabilities = rng.dirichlet(np.full(len(MEANS), 20), 3)
    plans = [Plan(row, np.array([0.5, 2])) for row in probabilities]
    plan_indices = np.arange(3).repeat(1_500)
    arm_indices = np.concatenate([rng.choice(len(MEANS), 1_500, p=row) for row in probabilities])
    values = rng.binomial(1, MEANS[arm_indices]).astype(float)
    if dense.matches_exposures:
        values[::7] = np.nan
    outcomes, skipped = (plans, plan_indices, arm_indices, values), [(plans[0], 4), (plans[1], 3)]
    dense_evidence, evidence = (sum_outcomes(design, *outcomes) for design in (dense, compact))

    live_arms = np.flatnonzero(~dense.is_retired)
    assert evidence.parts["pairs"].shape[:2] == (len(live_arms), len(live_arms))
    converted = compact.convert_evidence(dense_evidence, dense)
    for name, part in compact.load_evidence(evidence.to_bytes()).parts.items():
        np.testing.assert_allclose(converted.parts[name], part, atol=1e-9)

    def list_results(design, sums):
        verdict = design.evaluate_stopping(sums, ~design.is_retired, skipped)
        assert not verdict.active[2]
        return (
            verdict.active,
            verdict.winner,
            verdict.reason,
            verdict.verdict_deficit,
            design.find_favoured_arms(sums, ~design.is_retired),
            verdict.evidence_deficit[live_arms],
            estimate_lifts(design, sums, skipped),
            estimate_relative_lifts(design, sums, skipped),
            estimate_gaps(design, sums, skipped, live_arms[::-1]).estimate,
            compute_gap_bounds(design, sums, skipped, live_arms[::-1]),
        )

    results = list_results(compact, evidence), list_results(dense, dense_evidence)
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_stake_is_split_over_every_arm_ever_present():
    rule = build_retired_design({}, [1, 3], [1, 3]).stopping_rule
    np.testing.assert_allclose(rule.pair_weights, (1 - np.eye(4)) / 5)
