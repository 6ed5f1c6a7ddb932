"""Events, aliases, metrics and assignments through the Python client."""

import pickle
from datetime import UTC, datetime
from decimal import Decimal
from uuid import uuid4

import pytest
from armwise_client import EventResult, MetricOutcome, Refused, TargetRefused

from tests.support.shop import ERRORS, REVENUE


@pytest.fixture
def client(shared_api, make_client):
    return make_client(shared_api.base_url, timeout=10)


@pytest.fixture
def key(shared_api):
    """The key of a new experiment, which is also the name of its only unit."""
    key, metrics = uuid4().hex, {"revenue": REVENUE, "errors": ERRORS}
    shared_api.create_experiment(key, reward={"event": "purchase"}, metrics=metrics)
    shared_api.choose_arm(key, key)
    return key


def test_event_under_an_alias_appears_in_the_assignment(client, key):
    alias = f"größe &{key}+#?"
    assert client.track(alias, "purchase") == client.list_assignments(alias) == []
    assert [client.alias(key, alias), client.alias(alias, key)] == ["recorded", "duplicate"]
    (decision,) = client.list_assignments(alias)
    options = {"event_id": uuid4(), "occurred_at": decision.decided_at}
    for outcome in ("recorded", "duplicate"):
        assert client.track(alias, "purchase", Decimal("49.90"), **options) == [
            EventResult(key, None, outcome),
            EventResult(key, "revenue", outcome),
        ]
    assert client.reward(decision.decision_id, 1, metric="errors") == "recorded"

    (assignment,) = client.list_assignments(alias)
    assert (assignment.experiment, assignment.outcome, assignment.value) == (key, "reported", 1)
    assert assignment.arm == client.choose(key, alias).arm
    assert assignment.metrics["revenue"].value == 49.9
    assert assignment.metrics["errors"] == MetricOutcome("reported", 1)


def test_target_error_raises_with_the_result_of_every_target(client, key):
    with pytest.raises(TargetRefused, match=f"'revenue' of '{key}'") as raised:
        client.track(key, "purchase", value=5)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.status, error.code) == (422, "invalid_request")
    reward, revenue = error.results
    assert (reward.outcome, reward.error) == ("recorded", None)
    assert (revenue.outcome, revenue.error.code) == ("refused", "invalid_request")


def test_batch_returns_results_or_an_error_for_each_event(client, key):
    recorded, unmatched, target_error, item_error = client.track_many(
        [
            {"unit": key, "event": "error"},
            {"unit": uuid4(), "event": "error", "occurred_at": datetime.now(UTC)},
            {"unit": key, "event": "purchase"},
            {"unit": key},
        ]
    )
    assert (recorded, unmatched) == ([EventResult(key, "errors", "recorded")], [])
    assert (type(target_error), type(item_error)) == (TargetRefused, Refused)


def test_invalid_arguments_raise_refused(client, key):
    for call in (
        lambda: client.alias(key, "undefined"),
        lambda: client.list_assignments(None),
        lambda: client.reward(experiment=key, unit=key, value=1, metric="absent"),
    ):
        with pytest.raises(Refused) as raised:
            call()
        assert raised.value.status == 422
