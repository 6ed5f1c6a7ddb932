"""Read the CSV dialects and number formats that spreadsheets and data warehouses export."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from service.common.errors import SetupError

DELIMITERS = ",;\t|"
MAX_HEADER_LINE_NUMBER = 30
AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
"""In 1,234 and 1.234, the separator may be a decimal mark or a thousands separator."""


@dataclass(frozen=True)
class CsvRow:
    """A non-empty data row, and the 1-based number of the line on which it starts."""

    line_number: int
    cells: dict[str, str]
    """The non-empty cells of known columns, by column name."""
    has_extra_cells: bool
    """Whether the row has a non-empty cell beyond the header's last column."""


class CsvReader:
    """Detects the header and delimiter of the file at `path`, and iterates over its rows.

    Only `known_columns` are read. Header names are lowercased, and their spaces and hyphens become
    underscores. Raises `SetupError` for a malformed file.
    """

    def __init__(self, path: Path, known_columns: Collection[str]) -> None:
        self.path = path
        # A title may precede the header, so pick the line and delimiter with the most known names.
        candidates = [
            (line_number, delimiter, _parse_header(line, delimiter))
            for line_number, line in enumerate(
                islice(self._read_lines(), MAX_HEADER_LINE_NUMBER), 1
            )
            for delimiter in DELIMITERS
            if line.strip()
        ]
        if not candidates:
            raise SetupError(f"{path} is empty.")
        self._header_line_number, self.delimiter, self.header = max(
            candidates, key=lambda candidate: sum(name in known_columns for name in candidate[2])
        )
        self.column_indices = {
            name: index for index, name in enumerate(self.header) if name in known_columns
        }
        for name in self.column_indices:
            if self.header.count(name) > 1:
                raise SetupError(f"{path} has two columns named {name}.")

    def __iter__(self) -> Iterator[CsvRow]:
        lines = islice(self._read_lines(), self._header_line_number, None)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line_number = self._header_line_number + 1
        try:
            for raw_cells in reader:
                if any(cells := [cell.strip() for cell in raw_cells]):
                    known_cells = {
                        name: cells[index]
                        for name, index in self.column_indices.items()
                        if index < len(cells) and cells[index]
                    }
                    yield CsvRow(line_number, known_cells, any(cells[len(self.header) :]))
                line_number = self._header_line_number + reader.line_num + 1
        except csv.Error as error:
            raise SetupError(
                f"{self.path}, line {line_number}: {error}. Check its quotes."
            ) from None

    def _read_lines(self) -> Iterator[str]:
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                for line in file:
                    if "\0" in line:
                        raise UnicodeError
                    yield line
        except UnicodeError:
            raise SetupError(f"{self.path} is not UTF-8 text. Save it as CSV UTF-8.") from None


def _parse_header(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]


def detect_decimal_mark(number_texts: Iterable[str]) -> str | None:
    """Return the decimal mark, "." or ",", that `number_texts` imply.

    Returns "" if no text implies a mark, and None if the texts imply both.
    """
    implied_marks = set()
    for text in number_texts:
        valid_marks = [mark for mark in ".," if _compile_number_pattern(mark).fullmatch(text)]
        if len(valid_marks) == 1:
            implied_marks.add(valid_marks[0])
    return None if len(implied_marks) > 1 else "".join(implied_marks)


@cache
def _compile_number_pattern(decimal_mark: str) -> re.Pattern[str]:
    thousands_separators = rf"[{'.,'.replace(decimal_mark, '')}\s']"
    integer = rf"(?:\d*|[1-9]\d{{0,2}}(?:{thousands_separators}\d{{3}})+)"
    return re.compile(rf"[+−-]?(?=[.,]?\d){integer}(?:[{decimal_mark}]\d*)?(?:[eE][+-]?\d{{1,2}})?")


def parse_csv_number(
    text: str, decimal_mark: str | None, *, is_comma_delimited: bool = False
) -> float:
    """Parse a number or a boolean. Raises `ValueError` if `text` is invalid or ambiguous.

    `decimal_mark` is the result of `detect_decimal_mark` for the file. If that is "" and the file
    `is_comma_delimited`, a point is a decimal mark.
    """
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    normalized = text.replace("−", "-")
    defaults_to_point = is_comma_delimited and decimal_mark == "" and "," not in normalized
    if not (decimal_mark or defaults_to_point) and AMBIGUOUS_NUMBER_PATTERN.fullmatch(normalized):
        raise ValueError(
            f"{text!r} has either a decimal mark or a thousands separator; set --decimal"
        )
    mark = decimal_mark or detect_decimal_mark([normalized]) or "."
    if not _compile_number_pattern(mark).fullmatch(normalized):
        raise ValueError(f"{text[:40]!r} is not a plain number, such as 12{mark}5")
    return float(re.sub(rf"[^\deE+{mark}-]", "", normalized).replace(",", "."))
