"""From the word that a user gives for a run to its folders."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchkit.errors import BenchkitError, UsageError, nearest
from benchkit.records.runs import (
    EVALUATIONS,
    NAME_FILE,
    TRAINING_FILE,
    Name,
    read_evaluation,
    read_training,
    run_folders,
)
from benchkit.records.stored import is_stored
from benchkit.storage import name_key


class Known(NamedTuple):
    """A run's folder, with what its seeds have in common and what they are called."""

    folder: Path
    configuration: str
    name: str | None
    design: str | None  # See `Name`.


def trainings_of(run: Path) -> list[Path]:
    """The folders that hold its trainings: its own, or those of its folds."""
    folds = sorted(run.glob("fold-[0-9]*/"), key=lambda fold: (len(fold.name), fold.name))
    return [each for each in (run, *folds) if (each / TRAINING_FILE).is_file()]


def evaluation_files(run: Path) -> list[Path]:
    return sorted(run.glob(f"{EVALUATIONS}/[!.]*.json"))


def is_run(folder: Path) -> bool:
    """Whether it holds a record of ours, even a damaged one. An empty file shows nothing."""
    records = [folder / NAME_FILE, *(each / TRAINING_FILE for each in trainings_of(folder)), *evaluation_files(folder)]
    return any(path.is_file() and path.stat().st_size and is_stored(path) for path in records)


def _claims(folder: Path) -> Iterator[Known]:
    """What each readable record says, the name first."""
    with suppress(OSError, BenchkitError):
        named = Name.of(folder)
        yield Known(folder, named.configuration, named.name, named.design)
    for path in evaluation_files(folder):
        with suppress(OSError, BenchkitError):
            scored = read_evaluation(path)
            yield Known(
                folder, scored.configuration, scored.method if scored.origin == "outside outputs" else None, None
            )
    with suppress(OSError, BenchkitError):
        yield Known(folder, read_training(folder).configuration, None, None)
    yield Known(folder, str(folder), None, None)  # Nothing tells of other seeds.


def known_runs(runs: Path) -> list[Known]:
    """Every run in a folder. A name that was given with one seed is that of them all."""
    found = [next(_claims(folder)) for folder in run_folders(runs) if is_run(folder)]
    named = {each.configuration: each for each in found if each.name}
    return [each if each.name else named.get(each.configuration, each)._replace(folder=each.folder) for each in found]


def named_runs(runs: Path, name: str) -> list[Known]:
    return [each for each in known_runs(runs) if each.name and name_key(each.name) == name_key(name)]


def folder_of(runs: Path, word: str) -> Path | None:
    """The one run's folder that `word` spells, if it does."""
    return next((path for path in (Path(word), runs / word) if word and is_run(path)), None)


def find_runs(runs: Path, word: str) -> list[Path]:
    """All the seeds of a run, by a folder's path, its name within `runs`, a `--name` or an outside row's name."""
    named = [each.folder for each in named_runs(runs, word)]
    if folder := folder_of(runs, word):
        seeds = _with_its_seeds(folder)
        if named and folder.resolve() not in map(Path.resolve, named):
            raise UsageError(f"{word!r} is the folder {folder} and also the name of {named[0]}; give a full path")
        return named or seeds
    if named:
        return named
    if word and Path(word).exists():
        raise UsageError(f"{word} is not a run; see `benchkit list runs`")
    guess = nearest(word, [name for each in known_runs(runs) for name in (each.name, each.folder.name) if name])
    remedy = f"did you mean {guess!r}?" if guess else "see `benchkit list runs`, or pass --runs"
    raise UsageError(f"there is no run {word!r} in {runs}; {remedy}")


def _with_its_seeds(folder: Path) -> list[Path]:
    folder = folder.resolve() if folder.name in ("", "..") else folder
    beside = known_runs(folder.parent)
    its = {each.configuration for each in beside if each.folder.samefile(folder)}
    return [each.folder for each in beside if each.configuration in its] or [folder]
