"""From the word that a user gives for a run to its folders."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchkit.errors import BenchkitError, UsageError, nearest
from benchkit.progress import note
from benchkit.records.runs import (
    EVALUATIONS,
    NAME_FILE,
    TRAINING_FILE,
    WEIGHTS_FILE,
    Name,
    read_evaluation,
    read_training,
    run_folders,
)
from benchkit.records.stored import is_stored


class Known(NamedTuple):
    """A run's folder, with what its seeds have in common and what they are called."""

    folder: Path
    configuration: str
    name: str | None = None
    seed: int | None = None
    given: Name | None = None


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


def _recorded(folder: Path) -> Known:
    """By the first record that can be read."""
    for path in evaluation_files(folder):
        with suppress(OSError, BenchkitError):
            scored = read_evaluation(path)
            name = scored.method if scored.origin == "outside outputs" else None
            return Known(folder, scored.configuration, name, scored.seed)
    for each in trainings_of(folder):
        with suppress(OSError, BenchkitError):
            training = read_training(each)
            return Known(folder, training.configuration if each == folder else str(folder), seed=training.seed)
    return Known(folder, str(folder))  # Nothing tells of other seeds.


def _known(folder: Path) -> Known:
    known = _recorded(folder)
    with suppress(OSError, BenchkitError):
        given = Name.of(folder)
        return known._replace(configuration=given.configuration, name=given.name, given=given)
    return known


def known_runs(runs: Path) -> list[Known]:
    """Every run in a folder. A name that was given with one seed is that of them all."""
    found = [_known(folder) for folder in run_folders(runs) if is_run(folder)]
    names = {each.configuration: each.given for each in found if each.given}
    shared = ((each, each.given or names.get(each.configuration)) for each in found)
    return [each._replace(name=given.name, given=given) if given else each for each, given in shared]


def named_runs(runs: Path, name: str) -> list[Known]:
    return [each for each in known_runs(runs) if each.name == name]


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
    """One folder for each seed: a user's copy of a run is not another seed of it."""
    own = _known(folder.resolve() if folder.name in ("", "..") else folder)
    beside = [each for each in known_runs(own.folder.parent) if each.configuration == own.configuration]
    beside.sort(key=lambda each: -len(each.folder.name))
    return sorted({each.seed: each.folder for each in (*beside, own)}.values())


def find_weights(runs: Path, word: str, seed: int | None = None, dataset: str | None = None) -> str:
    """For --weights or --init: the folder that a run's name means. Any other word is returned as it is.

    Of several runs, it is the one that was trained on `dataset`, and with `seed` or else the lowest.
    """
    if Path(word).exists():
        return word
    if not (found := named_runs(runs, word)):
        return str(folder_of(runs, word) or word)
    trained = [(read_training(each.folder), each.folder) for each in found if (each.folder / WEIGHTS_FILE).exists()]
    if not trained:
        raise UsageError(f"the run {word!r} has no weights of its own; `benchkit runs show` tells what it has")
    trained = [each for each in trained if each[0].dataset.name == dataset] or trained
    if len({training.configuration for training, _ in trained}) > 1:
        choices = ", ".join(f"{folder} ({training.dataset.name}, {training.split})" for training, folder in trained)
        raise UsageError(f"{word!r} names trainings on different data; give one of their folders: {choices}")
    seeds = {training.seed: folder for training, folder in trained}
    seed = min(seeds) if seed is None else seed
    if seed not in seeds:
        raise UsageError(f"{word!r} has no finished seed {seed}; choose from {', '.join(map(str, sorted(seeds)))}")
    if len(found) > 1:
        note(f"Of the runs called {word!r}, this takes {seeds[seed]}.")
    return str(seeds[seed])
