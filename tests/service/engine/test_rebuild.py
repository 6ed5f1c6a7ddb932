"""Rebuilding statistics from the log."""

import re

import pytest
from sqlalchemy import delete, update

from service.engine import rebuild
from service.engine.repairs.dry_run import DryRun
from service.engine.repository import load_experiment
from service.queries.verification import find_log_mismatches
from service.store.tables import decisions, events
from tests.support.client import (
    ApiClient,
    assert_state_matches_log,
)


@pytest.mark.parametrize(
    ("corrupting_statement", "expected_pattern"),
    [
        pytest.param(
            update(events).where(events.c.seq == 5).values(value=0), "total", id="changed_reward"
        ),
        pytest.param(
            update(decisions).where(decisions.c.seq == 7).values(arm=1 - decisions.c.arm),
            r"[Dd]ecision 7\b",
            id="changed_arm",
        ),
        pytest.param(
            delete(decisions).where(decisions.c.seq == 9), r"\b49\b", id="deleted_decision"
        ),
    ],
)
def test_rebuild_detects_modified_log(server, corrupting_statement, expected_pattern):
    server.api.create_experiment(policy="uniform")
    server.api.send_rewards(server.api.choose_arms(50), 1)
    with server.database.begin_write() as (connection, _):
        connection.execute(corrupting_statement)
        mismatches = find_log_mismatches(load_experiment(connection, "e"))
    assert re.search(expected_pattern, " ".join(mismatches))


@pytest.mark.parametrize("has_concurrent_change", [False, True])
def test_outlier_correction_rebuilds_settled_prefix_outside_write_lock(
    server, rng, monkeypatch, has_concurrent_change
):
    rebuild_settled_prefix, count_decision = (
        DryRun.rebuild_settled_prefix,
        rebuild._summarize_decision,
    )
    calls_under_lock = []

    def sample_outcome(_arm):
        return rng.gauss(5, 1)

    def count_and_record_call(*arguments):
        calls_under_lock.append(count_decision(*arguments))

    def rebuild_with_concurrent_traffic(*arguments, **options):
        partial_rebuild = rebuild_settled_prefix(*arguments, **options)
        with ApiClient(server.address) as client:
            client.send_rewards(other_choices[-50:] + client.choose_arms(20), sample_outcome)
            if has_concurrent_change:
                client.set_arm_state("a", "paused")
        monkeypatch.setattr(rebuild, "_summarize_decision", count_and_record_call)
        return partial_rebuild

    api = server.api
    monkeypatch.setattr(rebuild, "REBUILD_CHUNK_SIZE", 250)
    api.create_experiment(policy="uniform", reward="gaussian")
    outlier_choice, *other_choices = api.enrol_units(f"u{index}" for index in range(600))
    api.send_reward(outlier_choice, 1e25)
    api.send_rewards(other_choices[:-50], sample_outcome)
    monkeypatch.setattr(DryRun, "rebuild_settled_prefix", rebuild_with_concurrent_traffic)
    api.post_action("corrections", unit="u0", value=5, reason="a test")
    assert len(calls_under_lock) == (620 if has_concurrent_change else 120)
    assert_state_matches_log(server.url)
