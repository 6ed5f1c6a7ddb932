"""Plain tables for the listing commands."""

from collections.abc import Sequence


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]], empty_message: str) -> None:
    """Print `rows` under the column `headers`, or `empty_message` if there are no rows.

    Markup in the cells is not interpreted.
    """
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(header, overflow="fold") for header in headers), box=None)
    for row in rows:
        table.add_row(*map(Text, row))
    Console().print(table if rows else empty_message)
