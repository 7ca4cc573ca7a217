"""Progress and notes, on standard error."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich import progress
from rich.console import Console

from benchkit.errors import BenchkitError

T = TypeVar("T")

console = Console(stderr=True, markup=False, emoji=False, highlight=False)
SECONDS_BETWEEN_LOG_LINES = 20


def note(message: str) -> None:
    console.print(message, soft_wrap=True)


@contextmanager
def skipping() -> Iterator[None]:
    """Report a fault in one of many items, and go on to the next."""
    try:
        yield
    except BenchkitError as error:
        note(f"Skipped: {error}")


def track(items: Iterable[T], label: str, total: int, done: int = 0) -> Iterator[T]:
    """Show a bar with the time left or, in a log file, a line now and then."""
    if console.is_terminal:
        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
        )
        with progress.Progress(*columns, console=console, transient=True, refresh_per_second=2) as bar:
            task = bar.add_task(label, total=total, completed=done)
            for item in items:
                yield item
                bar.advance(task)
        return
    started = logged = time.monotonic()
    for count, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - logged > SECONDS_BETWEEN_LOG_LINES:
            left = timedelta(seconds=round((now - started) / count * (total - done - count)))
            note(f"{label}: {done + count}/{total}, {left} left")
            logged = now
