"""A progress bar on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def show_progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a callback that sets the completed fraction of a bar labelled `title`.

    The bar appears only on a terminal.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        task_id = progress.add_task(title, total=1)
        yield lambda fraction: progress.update(task_id, completed=fraction)
