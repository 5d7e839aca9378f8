"""Progress bars on standard error, for a terminal that shows axcgen's messages."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share that is done, from 0 to 1."""
    messages = logging.getLogger("axcgen")
    if not (messages.isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        messages.info("%s...", description)
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
        bar = bars.add_task(description, total=1)
        yield lambda share: bars.update(bar, completed=share)
        bars.update(bar, completed=1)
