"""Open a file for import, and send its rows to a batch route."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from zoneinfo import ZoneInfo

import typer

from service.cli.importing.csv_reader import CsvReader, CsvRow, detect_decimal_mark
from service.cli.importing.rows import RowParser
from service.common.errors import ServiceUnreachableError, SetupError

if TYPE_CHECKING:
    from service.cli.http_client import ServiceClient

Json = dict[str, Any]

BATCH_SIZE = 400
REFUSED = "refused"
IMPORT_OUTCOMES = ("recorded", "duplicate", "late", "ignored", REFUSED)


class RowResult(NamedTuple):
    """The `request` made from the row at `line_number`, and the service's `result` for it.

    For a row that could not be parsed, `request` is empty and `result` has an `error`.
    """

    line_number: int
    request: Json
    result: Json


class ImportFile:
    """The `known_columns` of the CSV file at `path`. Raises `SetupError` if it is malformed.

    `decimal_mark`, `timezone_name` and `time_format` are the command's options, or None.
    """

    def __init__(
        self,
        path: Path,
        known_columns: Collection[str],
        *,
        decimal_mark: str | None,
        timezone_name: str | None,
        time_format: str | None,
    ) -> None:
        if not path.is_file():
            raise SetupError(f"{path} is read twice, so it must be a regular file, not a pipe.")
        timezone = _load_timezone(timezone_name)
        self._reader = reader = CsvReader(path, known_columns)
        self.columns = reader.column_indices.keys()
        # This reads the whole file, so a malformed file fails before any row is sent.
        detected_mark = detect_decimal_mark(row.cells.get("value", "") for row in reader)
        self._parser = RowParser(
            decimal_mark=decimal_mark or detected_mark,
            is_comma_delimited=reader.delimiter == ",",
            timezone=timezone,
            time_format=time_format,
        )

    def build_header_error(self, expected_columns: str) -> SetupError:
        """Build the error for a header that lacks what `expected_columns` describes."""
        return SetupError(
            f"The header of {self._reader.path} must name {expected_columns}. "
            f"It has: {', '.join(self._reader.header)[:200]!r}."
        )

    def send_rows(
        self, client: "ServiceClient", route: str, build_request: Callable[[Json], Json]
    ) -> Iterator[RowResult]:
        """Post the rows to the batch `route` through `client`, and yield each result, in order.

        `build_request` converts a row's fields to its request, or raises `ValueError`.
        """
        if unused := [name for name in self._reader.header if name and name not in self.columns]:
            typer.echo(f"Columns that are not used: {', '.join(unused)[:200]!r}", err=True)
        rows = iter(self._reader)
        while batch := list(islice(rows, BATCH_SIZE)):
            requests, results = self._parse_rows(batch, build_request)
            try:
                batch_results = client.send_idempotent_batch(route, list(requests.values()))
            except ServiceUnreachableError as error:
                raise ServiceUnreachableError(
                    f"{error} The import is incomplete from line {batch[0].line_number}, and is "
                    "safe to run again."
                ) from None
            results.update(zip(requests, batch_results, strict=True))
            for line_number, result in sorted(results.items()):
                yield RowResult(line_number, requests.get(line_number, {}), result)

    def _parse_rows(
        self, rows: list[CsvRow], build_request: Callable[[Json], Json]
    ) -> tuple[dict[int, Json], dict[int, Json]]:
        """Return the requests of the valid `rows` and the results of the others, by line number."""
        requests, results = {}, {}
        for row in rows:
            try:
                requests[row.line_number] = build_request(self._parser.parse_row(row))
            except ValueError as error:
                results[row.line_number] = {"error": {"detail": str(error)}}
        return requests, results


def parse_outcome(result: Json) -> tuple[str, str | None]:
    """Return the outcome in `result`, which is `REFUSED` for an error, and its detail if any."""
    return result.get("outcome", REFUSED), result.get("error", result).get("detail")


def format_outcome_counts(outcome_counts: Counter[str]) -> str:
    """Format `outcome_counts` as one line that names every outcome."""
    return ", ".join(f"{outcome_counts[outcome]:,} {outcome}" for outcome in IMPORT_OUTCOMES)


def _load_timezone(name: str | None) -> ZoneInfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError):
        raise SetupError(
            f"--timezone is {name!r}; expected an IANA time zone such as Europe/Berlin or UTC."
        ) from None
