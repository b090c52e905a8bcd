"""Progress on stderr: a bar on a terminal, an occasional line elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_SECONDS_BETWEEN_LINES = 15


def _status(done: int, total: int, unit: str, seconds: float) -> str:
    rate = done / max(seconds, 1e-9)
    left = timedelta(seconds=round((total - done) / rate)) if done else "?"
    return f"{done:,}/{total:,} {unit}, {rate:,.1f}/s, {left} left"


@contextmanager
def progress(description: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number of items just finished."""
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("  {task.description}"),
        BarColumn(),
        TextColumn("{task.fields[status]}"),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task = bar.add_task(description, total=total, status="")
    started = last_line = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        now = time.monotonic()
        status = _status(done, total, unit, now - started)
        bar.update(task, completed=done, status=status)
        if bar.disable and now - last_line > _SECONDS_BETWEEN_LINES:
            last_line = now
            print(f"  {description}: {status}", file=sys.stderr, flush=True)

    with bar:
        console.show_cursor()  # a process that is killed could not bring it back
        yield advance
