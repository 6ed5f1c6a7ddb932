"""`armwise events import`."""

from functools import partial
from typing import Annotated

import typer

from service.cli.connection import open_client
from service.cli.importing.event_report import EventReport
from service.cli.importing.import_file import ImportFile, Json
from service.cli.importing.options import (
    DecimalOption,
    FileArgument,
    TimeFormatOption,
    TimezoneOption,
)

app = typer.Typer(help="Import events.", no_args_is_help=True, rich_markup_mode=None)

EVENT_COLUMNS = ("unit", "event", "value", "event_id", "occurred_at")


@app.command("import")
def import_events(
    file: FileArgument,
    default_event: Annotated[
        str | None, typer.Option("--event", help="The event of rows that name none.")
    ] = None,
    decimal_mark: DecimalOption = None,
    timezone_name: TimezoneOption = None,
    time_format: TimeFormatOption = None,
) -> None:
    """Send each row as an event. Idempotent. Exits with 1 if a row or a target was refused.

    Columns: unit; event, unless --event is set; and optionally value (default 1), event_id and
    occurred_at.

    Rows are sent in file order. An outcome that keeps its first event keeps the first row,
    whatever its occurred_at, so sort the file by time if the earliest value should count.
    """
    report = EventReport()
    with open_client() as client:
        event_file = ImportFile(
            file,
            EVENT_COLUMNS,
            decimal_mark=decimal_mark,
            timezone_name=timezone_name,
            time_format=time_format,
        )
        if "unit" not in event_file.columns:
            raise event_file.build_header_error("the column unit")
        if "event" not in event_file.columns and not default_event:
            raise event_file.build_header_error("the column event, unless --event is set")
        build_request = partial(_build_request, default_event)
        for row in event_file.send_rows(client, "/events/batch", build_request):
            report.add_row(row)
    report.print_summary()
    raise typer.Exit(report.has_refusals)


def _build_request(default_event: str | None, fields: Json) -> Json:
    request = {"event": default_event} | fields
    for name in ("unit", "event"):
        if not request.get(name):
            raise ValueError(f"the row has no {name}")
    return request
