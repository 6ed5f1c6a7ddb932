"""`armwise db copy` and `armwise db backup`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from service.cli.error_handling import handle_cli_errors

app = typer.Typer(help="Copy or back up the database.", no_args_is_help=True)

DATABASE_HELP = "A SQLite file, or a URL such as postgresql://USER:PASSWORD@HOST/DATABASE."


@app.command("copy")
def copy_database(
    source: Annotated[str, typer.Argument(help=DATABASE_HELP)],
    target: Annotated[str, typer.Argument(help=f"{DATABASE_HELP} It must be empty.")],
) -> None:
    """Copy a whole installation to another database. Stop the service first."""
    from service.store.database import Database
    from service.store.maintenance import transfer

    with (
        handle_cli_errors(),
        closing(Database(_to_database_url(source))) as source_database,
        closing(Database(_to_database_url(target))) as target_database,
    ):
        row_counts = transfer.copy_database(source_database, target_database)
        typer.echo(
            f"Copied {row_counts['experiments']:,} experiments, {row_counts['decisions']:,} "
            f"decisions and {row_counts['events']:,} rewards to {target_database}."
        )


@app.command("backup")
def back_up_database(
    file: Annotated[Path, typer.Argument(help="The output file, which must not exist.")],
) -> None:
    """Save a snapshot of the SQLite database, also while the service runs."""
    from service.common.settings import load_settings
    from service.store.database import Database
    from service.store.maintenance import transfer

    with handle_cli_errors(), closing(Database(load_settings().resolved_database_url)) as database:
        transfer.back_up_database(database, file)
        typer.echo(f"Saved {database} to {file}.")


def _to_database_url(path_or_url: str) -> str:
    return path_or_url if "://" in path_or_url else f"sqlite:///{path_or_url}"
