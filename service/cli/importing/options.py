"""The arguments and options that the import commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

FileArgument = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="CSV, in UTF-8.")]
DecimalOption = Annotated[
    Literal[".", ","] | None,
    typer.Option("--decimal", help="The decimal mark, if the file is ambiguous."),
]
TimezoneOption = Annotated[
    str | None,
    typer.Option("--timezone", help="For times with no UTC offset, such as Europe/Berlin or UTC."),
]
TimeFormatOption = Annotated[
    str | None,
    typer.Option(
        "--time-format", help="For times that are not ISO 8601, such as '%d.%m.%Y %H:%M'."
    ),
]
