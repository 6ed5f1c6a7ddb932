"""Builders that only the policy tests use."""

from dataclasses import astuple, replace

import numpy as np

from policies.core.evidence import Evidence, OutcomeGroups
from policies.core.periods import DELAY_BIN_COUNT, EligibleSetStatistics, PeriodStatistics
from policies.core.plan import Plan
from policies.core.statistics import ArmStatistics
from tests.support.policy_helpers import build_statistics


def build_statistics_by_period(counts, rates, eligible_sets=None):
    """Return the statistics of settled Bernoulli decisions.

    `counts` and `rates` have the shape (periods, arms), or (sets, periods, arms) if there are
    `eligible_sets`, each of which is a mask over the arms.
    """
    counts, set_statistics = np.array(counts, dtype=float), None
    excess = counts * rates
    if eligible_sets is not None:
        set_statistics = EligibleSetStatistics(counts, excess, np.array(eligible_sets, dtype=bool))
        counts, excess = counts.sum(axis=0), excess.sum(axis=0)
    ages, delay_histogram = np.zeros((len(counts), 2)), np.zeros(DELAY_BIN_COUNT)
    periods = PeriodStatistics(counts, excess, ages, delay_histogram, False)
    totals = build_statistics(counts.sum(axis=0), excess.sum(axis=0) / counts.sum(axis=0))
    return replace(totals, periods=replace(periods, eligible_sets=set_statistics))


def build_pending_statistics(counts, rates, eligible_sets=None):
    """Return `build_statistics_by_period`, with only the conversions reported and none expired."""
    settled = build_statistics_by_period(counts, rates, eligible_sets)
    conversions = settled.periods.excess.sum(axis=0)
    return replace(
        settled,
        reward_counts=conversions,
        mean=(conversions > 0) * 1.0,
        sum_squared_deviations=0 * conversions,
    )


def build_evidence(design, groups, run_count=None):
    """Return the evidence of `groups`, each the probabilities and (value, counts by arm) pairs.

    Outcomes are standardised by the moments of their own group. With `run_count`, the counts have
    a leading axis of runs. Each arm's rival is the arm before it.
    """
    batch_shape = (run_count,) if run_count else ()
    evidence = Evidence.create_empty(design.evidence_layout, batch_shape)
    for probabilities, outcomes in groups:
        counts = np.array([count for _, count in outcomes], dtype=float)
        cell_count, shape = counts[0].size, counts.shape[1:]
        values = np.repeat([float(value) for value, _ in outcomes], cell_count)
        cell_indices = np.tile(np.arange(cell_count), len(outcomes))
        grouped = OutcomeGroups(shape, cell_indices, values, counts.ravel())
        moments = grouped.compute_moments()
        statistics = ArmStatistics(moments.count, *astuple(moments), 0 * moments.count)
        terms = design.compute_standardisation(statistics)
        if "rivals" in design.evidence_layout:
            rival_indices = np.broadcast_to(np.roll(np.arange(design.arm_count), 1), shape)
            terms = np.concatenate((terms, rival_indices), axis=-1)
        design.add_outcomes(evidence, Plan(np.broadcast_to(probabilities, shape), terms), grouped)
    return evidence


def build_rate_evidence(design, rates, count):
    """Return the evidence of `count` Bernoulli outcomes of each arm, at equal shares.

    `rates` has the shape (arms,) or (runs, arms).
    """
    rates = np.array(rates)
    outcomes = [(1, count * rates), (0, count * (1 - rates))]
    run_count = len(rates) if rates.ndim > 1 else None
    return build_evidence(design, [(1 / design.arm_count, outcomes)], run_count)
