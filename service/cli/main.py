"""The Typer application, and the name of each command."""

import os
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from service.cli.commands import (
    apply,
    db,
    demo,
    events,
    experiments,
    keys,
    plan,
    rewards,
    serve,
    simulate,
    verify,
)

# The arrays are small, so additional BLAS threads would only busy-wait. This must run before numpy
# is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

app = typer.Typer(
    help="Live A/B allocation, with a verdict that holds.",
    epilog="Exit codes: 0 success, 1 failure, 2 usage error, 3 service unavailable.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(version("armwise"))
        raise typer.Exit


@app.callback()
def configure_output(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Escape characters that stdout cannot encode. Runs before every command.

    `version` only declares the `--version` option, which its own callback handles.
    """
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


app.command("serve")(serve.start_server)
app.command("demo")(demo.run_demo)
app.command("open")(experiments.open_dashboard)
app.command("create")(experiments.create_experiment)
app.command("apply")(apply.apply_files)
app.command("list")(experiments.list_experiments)
app.command("status")(experiments.show_status)
app.command("edit")(experiments.edit_experiment)
app.command("pause")(experiments.pause_experiment)
app.command("resume")(experiments.resume_experiment)
app.command("stop")(experiments.stop_experiment)
app.command("export")(experiments.export_decisions)
app.command("simulate")(simulate.run_simulation)
app.command("plan")(plan.plan_sample_size)
app.command("verify")(verify.verify_target)
app.add_typer(rewards.app, name="rewards")
app.add_typer(events.app, name="events")
app.add_typer(keys.app, name="keys")
app.add_typer(db.app, name="db")
