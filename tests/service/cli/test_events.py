"""`armwise events import`."""

import json
from types import SimpleNamespace

import pytest

from service.cli import http_client
from service.common.errors import build_unavailable_error
from tests.support.mock_server import MockReply, run_mock_server
from tests.support.process import invoke_cli
from tests.support.server import InProcessServer
from tests.support.shop import ERRORS, REVENUE, get_outcomes

UNAVAILABLE = build_unavailable_error().to_document()


@pytest.fixture
def import_csv(tmp_path):
    """A function that imports CSV content through `api`, and returns the command's result."""

    def run_import(api, content, *flags):
        path = tmp_path / "events.csv"
        path.write_text(content, "utf-8")
        return invoke_cli(api, "events", "import", path, *flags)

    return run_import


@pytest.fixture
def api(sqlite_url):
    """A service whose experiment "e" has the units 007 and größe."""
    basket = {"type": "gaussian", "event": "basket"}
    with InProcessServer(sqlite_url) as server:
        metrics = {"revenue": REVENUE, "errors": ERRORS, "basket": basket}
        server.api.create_experiment(reward={"event": "purchase"}, metrics=metrics)
        server.api.enrol_units(["007", "größe"])
        yield server.api


def test_import_is_idempotent_and_summarises_each_target(api, import_csv):
    content = (
        "\ufeffShop events\nUnit;Event;Value;Event ID\n007;;1,5;a\n007;purchase;20;b\n"
        "größe;error;;\nunenrolled;purchase;3;c\n007;Purchase;3;d\n"
    )
    for counts in ("2 recorded, 0 duplicate", "0 recorded, 2 duplicate"):
        result = import_csv(api, content, "--event", "purchase")
        assert result.exit_code == 0, result.stderr
        assert result.stdout.startswith("Rows: 3 matched, 2 matched no experiment, 0 refused\n")
        assert f"e, metric revenue: {counts}" in result.stdout
        assert "Line 5: 'error' has no value" in result.stderr
        assert "events: 'Purchase' (1)." in result.stderr
        assert (get_outcomes(api, "revenue")[0], get_outcomes(api, "errors")[1]) == (21.5, 1)


def test_refused_rows_and_targets_are_reported_by_line(api, import_csv):
    content = "unit,event,value\n007,purchase,5\n\n,error,\n007,,\n007,error,$5\na\tb,error,\n"
    result = import_csv(api, content)
    refusals = [line.split(": refused: ") for line in result.stderr.splitlines()]
    assert [line for line, _ in refusals] == [f"Line {number}" for number in (2, 4, 5, 6, 7)]
    assert refusals[0][1].startswith("e, metric revenue: event_id")
    assert result.stdout.startswith("Rows: 1 matched, 0 matched no experiment, 4 refused\n")
    assert (result.exit_code, get_outcomes(api)[0]) == (1, 1)
    assert import_csv(api, "unit,event\n007,purchase\n").exit_code == 1


def test_first_row_is_kept_and_ignored_rows_are_reported_once(api, import_csv):
    content = "unit,value,occurred_at\n" + "".join(
        f"007,{value},{time}\n"
        for value, time in enumerate(
            ["2020-01-01 11:00", "2020-01-02 11:00", "2027-01-01 11:01", "2027-01-01 11:00"]
        )
    )
    result = import_csv(api, content, "--event", "basket", "--timezone", "Europe/Berlin")
    (notice,) = result.stderr.splitlines()
    assert notice.startswith("Line 2 and 1 more: ignored: e, metric basket")
    assert (result.exit_code, get_outcomes(api, "basket")[0]) == (0, 2)


@pytest.mark.parametrize(
    ("content", "expected_term"),
    [
        ("user,event\n007,error\n", "column unit"),
        ("unit,value\n007,1\n", "--event"),
        ('unit,event\n007,error\n"007,error\n', "line 3"),
    ],
)
def test_malformed_file_sends_no_request(import_csv, content, expected_term):
    with run_mock_server(None) as server:
        result = import_csv(SimpleNamespace(base_url=server.url), content)
    assert (result.exit_code, server.requests) == (1, [])
    assert expected_term in result.stderr


@pytest.mark.parametrize(("failure_count", "expected_exit_code"), [(3, 0), (4, 3)])
def test_status_503_is_retried_until_the_limit(
    import_csv, monkeypatch, failure_count, expected_exit_code
):
    def build_reply(request):
        units = [item["unit"] for item in json.loads(request.body)["requests"]]
        sent_units.append(units)
        is_failing = len(sent_units) <= failure_count
        if is_failing and units == ["b"]:
            return MockReply(503, UNAVAILABLE, {"Content-Type": "application/problem+json"})
        results = [
            {"error": UNAVAILABLE} if is_failing and unit == "b" else {"results": []}
            for unit in units
        ]
        return MockReply(200, {"results": results}, {"Content-Type": "application/json"})

    sent_units = []
    monkeypatch.setattr(http_client, "RETRY_DELAYS_SECONDS", (0, 0, 0))
    with run_mock_server(build_reply) as server:
        result = import_csv(SimpleNamespace(base_url=server.url), "unit\na\nb\nc\n", "--event", "x")
    assert sent_units == [["a", "b", "c"], ["b"], ["b"], ["b"]]
    assert result.exit_code == expected_exit_code
    assert ("line 2" if expected_exit_code else "3 matched no experiment") in result.output
