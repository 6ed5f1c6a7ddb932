"""`armwise rewards import`."""

from collections import Counter
from functools import partial
from typing import Annotated

import typer

from service.cli.connection import open_client
from service.cli.importing.import_file import (
    REFUSED,
    ImportFile,
    Json,
    format_outcome_counts,
    parse_outcome,
)
from service.cli.importing.options import (
    DecimalOption,
    FileArgument,
    TimeFormatOption,
    TimezoneOption,
)
from service.common.errors import SetupError

app = typer.Typer(help="Import rewards.", no_args_is_help=True, rich_markup_mode=None)

REWARD_COLUMNS = ("decision_id", "experiment", "unit", "metric", "value", "occurred_at", "event_id")


@app.command("import")
def import_rewards(
    file: FileArgument,
    default_experiment: Annotated[
        str | None, typer.Option("--experiment", help="The experiment of rows that name none.")
    ] = None,
    default_metric: Annotated[
        str | None,
        typer.Option("--metric", help="The metric of rows that name none. Default: the reward."),
    ] = None,
    decimal_mark: DecimalOption = None,
    timezone_name: TimezoneOption = None,
    time_format: TimeFormatOption = None,
) -> None:
    """Send each row as a reward. Idempotent. Exits with 1 if a row was refused.

    Columns: value; decision_id or unit; and optionally experiment, metric, occurred_at and
    event_id.
    """
    outcome_counts: Counter[str] = Counter()
    with open_client() as client:
        reward_file = ImportFile(
            file,
            REWARD_COLUMNS,
            decimal_mark=decimal_mark,
            timezone_name=timezone_name,
            time_format=time_format,
        )
        _validate_columns(reward_file, default_experiment)
        build_request = partial(_build_request, default_experiment, default_metric)
        for line_number, _, result in reward_file.send_rows(client, "/reward/batch", build_request):
            outcome, detail = parse_outcome(result)
            outcome_counts[outcome] += 1
            if detail:
                typer.echo(f"Line {line_number}: {outcome}: {detail}", err=True)
    typer.echo(format_outcome_counts(outcome_counts))
    raise typer.Exit(bool(outcome_counts[REFUSED]))


def _validate_columns(reward_file: ImportFile, default_experiment: str | None) -> None:
    columns = reward_file.columns
    if "value" not in columns or not columns & {"decision_id", "unit"}:
        raise reward_file.build_header_error("the columns value, and decision_id or unit")
    if not default_experiment and not columns & {"decision_id", "experiment"}:
        raise SetupError(
            "The unit column requires an experiment: add an experiment column, or set --experiment."
        )


def _build_request(
    default_experiment: str | None, default_metric: str | None, fields: Json
) -> Json:
    if "value" not in fields:
        raise ValueError("the row has no value")
    request = {"experiment": default_experiment, "metric": default_metric} | fields
    if "decision_id" in fields:
        request |= {"experiment": None, "unit": None}
    return {name: value for name, value in request.items() if value is not None}
