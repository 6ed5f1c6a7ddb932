"""Encode the decision log as CSV or JSON Lines, in chunks."""

import codecs
import csv
import re
from collections.abc import Iterable
from itertools import chain
from types import SimpleNamespace
from typing import Any, Literal

import orjson
from sqlalchemy import Connection

from service.common.errors import build_unknown_experiment_error
from service.common.timestamps import to_datetime
from service.domain.decision import Decision
from service.domain.experiment import Experiment
from service.queries.records import DescribedOutcome, describe_metric_outcomes, describe_outcome
from service.queries.shipping import load_holdback_ranges
from service.store import experiments
from service.store.database_log import DatabaseLog

ExportFormat = Literal["csv", "jsonl"]
CHUNK_CELL_COUNT = 20_000
COLUMNS = (
    *("number", "decision_id", "unit", "decided_at", "arm", "probability"),
    *("outcome", "value", "reported", "late", "context"),
)
HOLDBACK_COLUMN = "holdback"
"""It comes last and only where it applies, so that no other column moves."""
METRIC_FIELDS = ("outcome", "value")
FORMULA_PATTERN = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|'")


def encode_csv_header(experiment: Experiment) -> bytes:
    """Return the first line, after a byte order mark, without which Excel does not assume UTF-8."""
    metric_columns = [
        f"{field}:{metric.name}" for metric in experiment.design.metrics for field in METRIC_FIELDS
    ]
    names = [*COLUMNS, *metric_columns, *(f"p:{name}" for name in experiment.arm_names)]
    names += [HOLDBACK_COLUMN] * _has_holdback_column(experiment)
    return codecs.BOM_UTF8 + _encode_csv_rows([(names, b"")])


def list_export_chunks(experiment: Experiment) -> list[range]:
    """Split the sequence numbers of `experiment` into chunks of about `CHUNK_CELL_COUNT` cells."""
    seqs = range(1, experiment.state.seq + 1)
    cell_count = len(COLUMNS) + len(METRIC_FIELDS) * len(experiment.design.metrics)
    size = max(1, CHUNK_CELL_COUNT // (cell_count + len(experiment.arm_names)))
    return [seqs[start : start + size] for start in range(0, len(seqs), size)]


def read_export_chunk(
    connection: Connection, experiment: Experiment, seqs: range, export_format: ExportFormat
) -> bytes:
    """Encode the decisions `seqs` in `export_format`.

    `experiment` is a private copy from an earlier transaction.
    """
    if not experiments.load_states(connection, [experiment.id]):
        raise build_unknown_experiment_error(experiment.key)
    log = experiment.log
    log.source = DatabaseLog(connection)
    log.samplers.clear()
    decisions = log.scan_decisions(seqs.start - 1, len(seqs))
    log.prefetch_plans(decision.plan_id for decision in decisions)
    rows = [_build_row(experiment, decision) for decision in decisions]
    metric_rows = describe_metric_outcomes(experiment, seqs)
    extra_rows = _list_holdback_fields(connection, experiment, seqs)
    entries = zip(rows, metric_rows, extra_rows, strict=True)
    if export_format == "csv":
        # orjson formats floats ten times as fast as the csv module.
        return _encode_csv_rows(
            [
                (
                    chain(map(_escape_formula, cells), *outcomes.values()),
                    b"," + orjson.dumps([*probabilities, *extra_fields.values()])[1:-1],
                )
                for (cells, probabilities), outcomes, extra_fields in entries
            ]
        )
    return b"".join(
        _encode_json_line(experiment, *row, outcomes, extra_fields)
        for row, outcomes, extra_fields in entries
    )


def _has_holdback_column(experiment: Experiment) -> bool:
    return bool(experiment.config.holdback or experiment.state.rollout.holdback)


def _list_holdback_fields(
    connection: Connection, experiment: Experiment, seqs: range
) -> list[dict[str, int]]:
    """For each of `seqs`: the number of the holdback that enrolled it, from 1, or else 0."""
    if not _has_holdback_column(experiment):
        return [{}] * len(seqs)
    ranges = list(enumerate(load_holdback_ranges(connection, experiment), 1))
    return [
        {HOLDBACK_COLUMN: next((number for number, enrolled in ranges if seq in enrolled), 0)}
        for seq in seqs
    ]


def _encode_json_line(
    experiment: Experiment,
    cells: tuple[Any, ...],
    probabilities: list[float],
    outcomes: dict[str, DescribedOutcome],
    extra_fields: dict[str, int],
) -> bytes:
    fields = dict(zip(COLUMNS, cells, strict=True))
    if outcomes:
        fields["metrics"] = {
            name: {"outcome": source, "value": value} for name, (source, value) in outcomes.items()
        }
    fields["probabilities"] = dict(zip(experiment.arm_names, probabilities, strict=True))
    return orjson.dumps(fields | extra_fields, option=orjson.OPT_APPEND_NEWLINE)


def _build_row(experiment: Experiment, decision: Decision) -> tuple[tuple[Any, ...], list[float]]:
    """The cells of `COLUMNS`, and every arm's probability."""
    names, arm = experiment.arm_names, decision.arm
    if decision.plan_id is None:
        probabilities = [float(index == arm) for index in range(len(names))]
    else:
        probabilities = experiment.log.samplers[decision.plan_id].probabilities
    reported_value = decision.reported_value
    if decision.amounts:
        reported_value = sum(amount for amount, _ in decision.amounts.values())
    cells = (
        decision.seq,
        experiment.crypto.issue_token(decision.seq, decision.decided_at),
        decision.unit,
        to_datetime(decision.decided_at).isoformat(),
        names[arm],
        probabilities[arm],
        *describe_outcome(experiment, decision),
        reported_value,
        decision.late_count,
        decision.context,
    )
    return cells, probabilities


def _escape_formula(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from evaluating `cell`. Removing it restores it."""
    return f"'{cell}" if type(cell) is str and FORMULA_PATTERN.match(cell) else cell


def _encode_csv_rows(rows: list[tuple[Iterable[Any], bytes]]) -> bytes:
    """Each row is some cells, followed by the already encoded rest of its line."""
    lines: list[str] = []
    file = SimpleNamespace(write=lines.append)
    # All text is quoted, or a spreadsheet that splits at semicolons would find cells within it.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="")
    writer.writerows(cells for cells, _ in rows)
    return b"".join(
        line.encode() + suffix + b"\r\n" for line, (_, suffix) in zip(lines, rows, strict=True)
    )
