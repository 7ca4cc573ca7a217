"""Mistakes that a user can mend. Each message is one line: the cause, then the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class BenchkitError(Exception):
    exit_status = 1


class UsageError(BenchkitError):
    exit_status = 2


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The likeliest intended name. A dotted name is also found by its last part."""
    names = {spelling.lower(): full for full in known for spelling in (full.rpartition(".")[2], full)}
    matches = get_close_matches(name.lower(), names, n=1)
    return names[matches[0]] if matches else None


def unknown(kind: str, name: str, known: Iterable[str], otherwise: str = "") -> UsageError:
    known = sorted(known)
    if guess := nearest(name, known):
        return UsageError(f"unknown {kind} {name!r}; did you mean {guess!r}?")
    choices = [f"choose from {', '.join(known)}"] if known else []
    remedy = ", or ".join([*choices, otherwise] if otherwise else choices)
    return UsageError(f"unknown {kind} {name!r}; {remedy or 'there are none, so leave it out'}")
