"""The progress bar of every long command. It goes to standard error."""

from rich.console import Console
from rich.progress import Progress, TextColumn, TimeElapsedColumn


def progress_bar() -> Progress:
    """Return a bar whose descriptions are plain text, never markup."""
    _, *columns = Progress.get_default_columns()
    description = TextColumn("{task.description}", markup=False)
    return Progress(description, *columns, TimeElapsedColumn(), console=Console(stderr=True))
