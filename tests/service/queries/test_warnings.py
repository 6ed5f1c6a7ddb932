"""Warnings in the status document."""

import itertools
import re

import numpy as np
import pytest

from policies.reporting.diagnostics import find_outlier_arm
from tests.support.client import make_bernoulli_sampler
from tests.support.markers import sqlite_only


def test_sample_ratio_check_flags_empty_arm_and_no_multinomial_sample():
    assert find_outlier_arm(np.array([0, 500, 500]), 1_000, 1 / 3) == 0
    samples = np.random.default_rng(0).multinomial(1_000, [1 / 3] * 3, 2_000)
    assert {find_outlier_arm(counts, 1_000, 1 / 3) for counts in samples} == {None}


@sqlite_only
def test_voiding_units_of_one_arm_raises_sample_ratio_warning(api):
    api.create_experiment(arms="abc", policy="uniform")
    choices = api.enrol_units(range(900))
    assert "sample_ratio" not in api.get_warnings()
    arm_a_units = [unit for unit, choice in enumerate(choices) if choice["arm"] == "a"]
    api.post_action("voids", units=arm_a_units, reason="bots")
    assert "'a'" in api.get_warnings()["sample_ratio"]


def test_absent_and_unmatched_rewards_raise_warnings(server):
    api = server.api
    api.create_experiment()
    api.choose_arms(100)
    assert api.get_warnings() == {}
    server.advance_clock(3_600)
    requests = [{"experiment": "e", "unit": unit, "value": 1} for unit in range(20)]
    api.post_batch("/reward/batch", requests)
    assert api.get_warnings().keys() == {"no_rewards", "unmatched_rewards"}


@sqlite_only
@pytest.mark.parametrize(
    ("default", "reports_zeros", "expects_warning"),
    [(None, True, True), (0, True, True), (0, False, False)],
)
def test_lost_reports_of_one_arm_raise_reporting_rates_warning(
    server, rng, default, reports_zeros, expects_warning
):
    api, reward = server.api, {"default": default, "window_seconds": 9}
    api.create_experiment(policy="uniform", stopping=None, reward=reward)
    choices = api.choose_arms(1_000)
    reported_choices = [choice for choice in choices if choice["arm"] == "a" or rng.random() < 0.6]
    outcome = make_bernoulli_sampler(rng, a=0.3, b=0.3) if reports_zeros else 1
    api.send_rewards(reported_choices, outcome)
    server.advance_clock(20)
    assert ("reporting_rates" in api.get_warnings()) == expects_warning


@pytest.mark.usefixtures("coarse_steps")
def test_tie_warning_suggests_tolerance_that_stops_experiment(shared_api):
    def run_tied_traffic(key):
        outcomes = {arm: itertools.cycle([0, 1]) for arm in "ab"}
        return shared_api.run_until_stopped(
            lambda arm: next(outcomes[arm]), key, batch_size=1_000, max_decisions=12_000
        )

    shared_api.create_experiment(policy="uniform")
    run_tied_traffic("e")
    tolerance = float(re.search(r"tolerance\D*(\d+\.\d+)", shared_api.get_warnings()["tie"])[1])
    assert '"superiority"' in shared_api.get_warnings()["tie"]
    shared_api.create_experiment("f", policy="uniform", stopping={"tolerance": tolerance})
    assert 6_000 < run_tied_traffic("f")["result"]["samples"] <= 12_000


@pytest.mark.parametrize(
    ("unit", "request_count", "is_placeholder"),
    [("undefined", 100, True), ("${userId}", 100, True), ("kiosk-7", 2_000, False)],
)
def test_repeated_unit_warning_includes_only_placeholder_units(
    server, unit, request_count, is_placeholder
):
    api = server.api
    api.create_experiment()
    api.choose_arms(200, unit="user-1")
    assert api.get_warnings() == {}
    api.choose_arms(request_count, unit=unit)
    assert (unit in api.get_warnings()["repeated_unit"]) == is_placeholder
    server.advance_clock(2 * 86_400)
    assert "repeated_unit" not in api.get_warnings()
