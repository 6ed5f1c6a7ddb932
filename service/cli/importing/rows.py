"""Convert CSV rows to the request bodies of POST /reward and POST /events."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from service.cli.importing.csv_reader import CsvRow, parse_csv_number

MAX_CELL_LENGTH = 256
ROUNDED_ID_PATTERN = re.compile(r"\d([.,]\d+)?E\+\d\d")
"""A long numeric ID that a spreadsheet has converted to scientific notation."""


@dataclass(frozen=True, kw_only=True)
class RowParser:
    """Parses the rows of one file, with that file's number and time formats.

    `decimal_mark` and `is_comma_delimited` determine how the `value` column is parsed; see
    `detect_decimal_mark`.
    """

    decimal_mark: str | None
    is_comma_delimited: bool
    timezone: ZoneInfo | None
    """Applies to times that have no UTC offset."""
    time_format: str | None
    """A `strptime` format, or None for ISO 8601."""

    def parse_row(self, row: CsvRow) -> dict[str, Any]:
        """Return the request fields in `row`. Raises `ValueError` if a cell is invalid."""
        _validate_cells(row)
        request: dict[str, Any] = dict(row.cells)
        if "value" in row.cells:
            request["value"] = parse_csv_number(
                row.cells["value"], self.decimal_mark, is_comma_delimited=self.is_comma_delimited
            )
        if "occurred_at" in row.cells:
            request["occurred_at"] = self._parse_time(row.cells["occurred_at"]).isoformat()
        return request

    def _parse_time(self, text: str) -> datetime:
        try:
            if self.time_format:
                parsed_time = datetime.strptime(text, self.time_format)  # noqa: DTZ007
            else:
                parsed_time = datetime.fromisoformat(re.sub(r"\s*UTC$", "Z", text.upper()))
        except (ValueError, re.error):
            parsed_time = None
        if parsed_time is None or ":" not in text:
            expected_format = self.time_format or "2027-01-31 14:05:00, or set --time-format"
            raise ValueError(
                f"occurred_at {text!r} must be a date and time, as in {expected_format}"
            )
        if parsed_time.tzinfo is not None:
            return parsed_time
        if self.timezone is None:
            raise ValueError(f"occurred_at {text!r} has no UTC offset; add one, or set --timezone")
        local_time = parsed_time.replace(tzinfo=self.timezone)
        if local_time.utcoffset() != local_time.replace(fold=1).utcoffset():
            raise ValueError(
                f"occurred_at {text!r} falls in a UTC offset transition of {self.timezone}; "
                "add its offset"
            )
        return local_time


def _validate_cells(row: CsvRow) -> None:
    if row.has_extra_cells:
        raise ValueError("the row has more cells than the header; check for unquoted commas")
    for name, text in row.cells.items():
        if len(text) > MAX_CELL_LENGTH:
            raise ValueError(
                f"{name} has {len(text):,} characters; expected at most {MAX_CELL_LENGTH}"
            )
        if name in ("unit", "event_id") and ROUNDED_ID_PATTERN.fullmatch(text):
            raise ValueError(f"a spreadsheet has rounded the {name} to {text}; format it as text")
