"""Mistakes that a user can mend. Each message is one line: the cause, then the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class BenchkitError(Exception):
    exit_status = 1


class UsageError(BenchkitError):
    exit_status = 2


class TooLarge(BenchkitError):
    """A picture beyond the size that a model states."""


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The likeliest intended name. A dotted name is also found by its last part."""
    shortest_last = sorted(known, key=lambda full: (-len(full), full))
    names = {spelling.lower(): full for full in shortest_last for spelling in (full.rpartition(".")[2], full)}
    matches = get_close_matches(name.lower(), names, n=1)
    return names[matches[0]] if matches else None


def unknown(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> UsageError:
    known = sorted(known)
    if guess := nearest(name, known):
        return UsageError(f"unknown {kind} {name!r}; did you mean {guess!r}?")
    choices = [f"choose from {', '.join(known)}"] if known else []
    remedy = ", or ".join([*choices, otherwise] if otherwise else choices)
    return UsageError(f"unknown {kind} {name!r}; {remedy or 'there are none, so leave it out'}")


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an exception class of its own."""
    wordings = ("out of memory", "allocate memory", "enough memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(each in str(error) for each in wordings)
    )


def explain(error: BaseException) -> str | None:
    """The line for a failure that a user can mend. Any other is a fault in some code."""
    if isinstance(error, BenchkitError):
        return " ".join(line.strip() for line in str(error).splitlines())
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}{error.strerror or error}; check the path, its permissions and the free space"
    return (
        "out of memory; use smaller pictures, a smaller batch_size, or another --device"
        if is_out_of_memory(error)
        else None
    )


def describe(error: BaseException) -> str:
    """One line for any failure, where the work goes on."""
    return explain(error) or " ".join(f"{type(error).__name__}: {error}".split())
