"""Progress and notes, on standard error."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich import filesize, progress
from rich.console import Console

from benchkit.errors import BenchkitError

T = TypeVar("T")

console = Console(stderr=True, markup=False, emoji=False, highlight=False)
SECONDS_BETWEEN_LOG_LINES = 20

_headings: dict[object, str] = {}  # Yet to be shown, by stream, as a rehearsal's notes go to another.
_may_draw = True


def note(message: str) -> None:
    _show_heading()
    console.print(message, soft_wrap=True)


@contextmanager
def headed(line: str) -> Iterator[None]:
    """Say this before the block's first note or bar, or else once it succeeds. So a prompt refusal stays one line."""
    _headings[console.file] = line
    try:
        yield
        _show_heading()
    finally:
        _headings.clear()


def _show_heading() -> None:
    if line := _headings.pop(console.file, None):
        console.print(line, soft_wrap=True)


def stop_drawing_bars() -> None:
    """For processes that share a terminal, whose bars would overwrite each other."""
    global _may_draw
    _may_draw = False


@contextmanager
def skipping() -> Iterator[None]:
    """Report a fault in one of many items, and go on to the next."""
    try:
        yield
    except BenchkitError as error:
        note(f"Skipped: {error}")


def format_bytes(count: int) -> str:
    return filesize.decimal(count)


def track(
    items: Iterable[T], label: str, total: int | None, done: int = 0, size: Callable[[T], int] | None = None
) -> Iterator[T]:
    """Show a bar with the time left or, in a log file, a line now and then. Given `size`, it counts bytes."""
    if console.is_terminal and _may_draw:
        _show_heading()
        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn() if size else progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
        )
        with progress.Progress(*columns, console=console, transient=True, refresh_per_second=2) as bar:
            task = bar.add_task(label, total=total, completed=done)
            for item in items:
                yield item
                bar.advance(task, size(item) if size else 1)
        return
    started = logged = time.monotonic()
    count, show = 0, format_bytes if size else str
    for item in items:
        yield item
        count += size(item) if size else 1
        if (now := time.monotonic()) - logged > SECONDS_BETWEEN_LOG_LINES:
            left = timedelta(seconds=round((now - started) / count * max(0, (total or 0) - done - count)))
            note(f"{label}: {show(done + count)}" + (f"/{show(total)}, {left} left" if total else ""))
            logged = now


def printable(path: object) -> str:
    """Text that JSON and a console can hold: each byte of a file's name that is not UTF-8 is written like %E9."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", str(path))


def without_folders(settings: str) -> str:
    """Text such as `a=1 b=/home/me/x`, less the folders of absolute paths, which tell of their owner."""
    start, until_the_next_setting = r"""(?:^|(?<=[=\["',]))\s*(?:file:|~\w*|[A-Za-z]:)?[/\\]""", r"(?:(?! [\w.]+ ?=).)*"
    return re.sub(rf"{start}{until_the_next_setting}[/\\]", "…/", settings)
