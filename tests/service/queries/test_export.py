"""Exporting decisions as JSON lines and CSV."""

import csv
import io

import pytest

from service.queries import export

NAMES_NEEDING_ESCAPING = ["a/b", "DOM\\x", "größe", "=1+1", "<b>", '"quoted";-2', "'x"]


def test_export_contains_every_decision_and_escapes_csv_formulas(server, monkeypatch):
    monkeypatch.setattr(export, "CHUNK_CELL_COUNT", 50)
    api, names = server.api, NAMES_NEEDING_ESCAPING
    api.create_experiment(arms=names, reward={"window_seconds": 10})
    choices = [api.choose_arm(unit) for unit in names]
    api.send_reward(choices[0], 1)
    api.post_action("voids", units=[names[1]], reason="a bot")
    server.advance_clock(20)
    api.send_reward(choices[2], 1)
    choices.append(api.choose_arm(eligible=["=1+1"]))

    rows = api.export_rows()
    assert [row["unit"] for row in rows] == [*names, None]
    assert [row["outcome"] for row in rows] == ["reported", "void", *["default"] * 5, "pending"]
    assert [rows[2][field] for field in ("value", "reported", "late")] == [0, 1, 1]
    for row, choice in zip(rows, choices, strict=True):
        assert row["probabilities"][choice["arm"]] == choice["probability"]
        assert sum(row["probabilities"].values()) == pytest.approx(1)

    csv_text = api.get("/experiments/e/export").content.decode("utf-8-sig")
    csv_rows = list(csv.DictReader(io.StringIO(csv_text)))
    assert [row["unit"].removeprefix("'") for row in csv_rows] == [*names, ""]
    assert csv_rows[3]["unit"] == csv_rows[7]["arm"] == "'=1+1"
    assert csv_rows[7]["p:=1+1"] == "1.0"


def test_export_has_each_metric_only_if_there_are_any(server):
    api = server.api
    api.create_experiment("plain")
    api.choose_arm(key="plain")
    assert "metrics" not in api.export_rows("plain")[0]
    metrics = {
        "errors": {"window_seconds": 10},
        "latency": {"type": "gaussian", "window_seconds": 10},
        "revenue": {"type": "bounded", "low": -5, "high": 9, "default": 0, "aggregate": "sum"},
    }
    api.create_experiment(metrics=metrics)
    choices = api.enrol_units(range(3))
    api.send_reward(choices[0], 1, metric="errors")
    api.send_reward(choices[0], -2, metric="revenue", event_id="refund")
    api.post_action("voids", units=[2], reason="a bot")
    server.advance_clock(20)

    expected_outcomes = [
        [("reported", 1), ("missing", None), ("pending", -2)],
        [("default", 0), ("missing", None), ("pending", None)],
        [("void", None)] * 3,
    ]
    csv_text = api.get("/experiments/e/export").content.decode("utf-8-sig")
    rows = zip(api.export_rows(), csv.DictReader(io.StringIO(csv_text)), strict=True)
    for (json_row, csv_row), outcomes in zip(rows, expected_outcomes, strict=True):
        assert float(csv_row["p:a"]) == json_row["probabilities"]["a"]
        for name, (source, value) in zip(metrics, outcomes, strict=True):
            assert json_row["metrics"][name] == {"outcome": source, "value": value}
            assert csv_row[f"outcome:{name}"] == source
            assert csv_row[f"value:{name}"] == ("" if value is None else str(float(value)))
