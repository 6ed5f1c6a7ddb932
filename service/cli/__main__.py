"""The entry point of `python -m service.cli`."""

from service.cli.main import app

app(prog_name="armwise")
