"""The rows that a user names, as `--row RUN[=LABEL]`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchkit.errors import BenchkitError, UsageError
from benchkit.records.lookup import find_runs, named_runs
from benchkit.records.runs import Evaluation, read_evaluations
from benchkit.reporting.rows import label_of


class Choice(NamedTuple):
    label: str  # Plain text, whatever it holds.
    evaluations: list[Evaluation]  # Of every seed, on every dataset and split that it was scored on. Never empty.


def split_row(runs: Path, option: str) -> tuple[str, str]:
    """Its RUN, and its LABEL or nothing. Either may hold an equals sign, as in `lr=0.1`."""
    ends = [at for at, character in enumerate(f"{option}=") if character == "="]
    end = next((at for at in ends[:0:-1] if named_runs(runs, option[:at])), ends[0])
    word, has_label, label = option[:end], option[end:], option[end + 1 :]
    if not word or (has_label and not label.strip()):
        raise UsageError(f"--row {option!r} is incomplete; write RUN or RUN=LABEL")
    return word, label


def choose_rows(runs: Path, options: Sequence[str]) -> list[Choice]:
    """In the order given. Runs that are given one label are one row, as for a method trained on each dataset."""
    if not options:
        raise UsageError("no rows are chosen; give --row RUN or --row RUN=LABEL for each, from `benchkit list runs`")
    chosen: dict[str, list[Evaluation]] = {}
    for option in options:
        word, label = split_row(runs, option)
        folders = find_runs(runs, word)
        if not (evaluations := read_evaluations(folders)):
            raise BenchkitError(f"{word} has no scores; repeat the `benchkit run` that made it, to finish it")
        if not label:
            is_folder = Path(word).name in {folder.name for folder in folders}
            label = _own_name(evaluations[0]) if is_folder else word
            if label in chosen:
                raise UsageError(f"two rows would be called {label!r}; label one, as in --row {word}=LABEL")
        chosen.setdefault(" ".join(label.split()), []).extend(evaluations)
    return [Choice(*each) for each in chosen.items()]


def _own_name(run: Evaluation) -> str:
    return " ".join(f"{run.method} {label_of(run)}".split())
