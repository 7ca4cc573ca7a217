"""Removing runs: only the files that a run is made of, and only if they show that benchkit wrote them."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from benchkit.errors import BenchkitError, UsageError
from benchkit.ownership import LEDGER, Ledger, Proof, head_of, is_ledger
from benchkit.records.lookup import find_runs, is_run, trainings_of
from benchkit.records.runs import EVALUATIONS, NAME_FILE, STATE_FILE, TRAINING_FILE, WEIGHTS_FILE
from benchkit.records.stored import has_our_header, is_stored
from benchkit.storage import Fields, exclusive, lock_file


class Removed(Fields):
    path: Path
    files: list[str]
    bytes: int
    left: list[str]


def _is_state(path: Path) -> bool:
    return bool(re.match(rb"(?s)PK.*data\.pkl.*format_version.{1,16}(model|progress)", head_of(path, 1024)))


def _parts() -> dict[str, Proof]:
    """By their place in a run or a fold. Records go last, so that an interrupted removal can be repeated."""
    return {
        rf"(source|outputs)/(.*/)?(?!{LEDGER}$)[^/]+": Ledger().wrote,
        rf"(source|outputs)/(.*/)?{LEDGER}": is_ledger,
        r"tensorboard/events\.out\.tfevents\.[^/]+": lambda path: b"brain.Event" in head_of(path),
        r"(.*/)?\.[0-9a-f]{32}\.partial": Path.is_file,  # What a killed process was writing.
        WEIGHTS_FILE: has_our_header,
        STATE_FILE: _is_state,
        rf"{EVALUATIONS}/[^/]+\.json|{TRAINING_FILE}|{NAME_FILE}": is_stored,
    }


def _files(folder: Path) -> Iterator[str]:
    """With links to folders, which are not followed."""
    for root, folders, files in os.walk(folder):
        links = [name for name in folders if Path(root, name).is_symlink()]
        yield from (Path(root, name).relative_to(folder).as_posix() for name in (*files, *links))


def _own_files(run: Path) -> list[str]:
    files = sorted(name for name in _files(run) if (run / name).is_file() and not (run / name).is_symlink())
    own = (
        name
        for place, proof in _parts().items()
        for name in files
        if re.fullmatch(rf"(fold-\d+/)?({place})", name) and proof(run / name)
    )
    return [*dict.fromkeys(own)]


def _remove(run: Path, own: list[str]) -> Removed:
    size = sum((run / name).stat().st_size for name in own)
    for name in own:
        (run / name).unlink()
    return Removed(path=run, files=sorted(own), bytes=size, left=[])


def _tidy(removed: Removed, locked: Sequence[Path]) -> Removed:
    """Its locks, now that they are free, and the folders that it emptied."""
    run = removed.path
    for lock in (lock_file(each) for each in locked if each.is_relative_to(run)):
        with suppress(OSError):
            if not lock.stat().st_size:
                lock.unlink()
    for parent in sorted({parent for name in removed.files for parent in Path(name).parents}, reverse=True):
        with suppress(OSError):
            (run / parent).rmdir()
    return removed.model_copy(update={"left": sorted(_files(run))})


def remove_runs(runs: Path, words: Sequence[str]) -> list[Removed]:
    """Each with all its seeds. Nothing is removed unless every word is a run, and none is in training."""
    found = [folder for word in words for folder in find_runs(runs, word)]
    for folder in found:
        if folder.is_symlink():
            raise UsageError(f"{folder} is a link; delete it yourself, or name the run itself, {folder.resolve()}")
        if re.fullmatch(r"fold-\d+", folder.name) and is_run(folder.parent):
            raise UsageError(f"{folder} is one fold of a run; name the whole run, {folder.parent}")
    folders = [*{folder.resolve(): folder for folder in found}.values()]
    locked = [*dict.fromkeys(each for run in folders for each in (run, *trainings_of(run)) if not each.is_symlink())]
    with ExitStack() as locks:
        for folder in locked:
            try:
                locks.enter_context(exclusive(folder))
            except BenchkitError:
                raise BenchkitError(f"{folder} is in training, so nothing was removed; stop it first") from None
        own = [_own_files(folder) for folder in folders]
        removed = [*map(_remove, folders, own)]
    return [_tidy(each, locked) for each in removed]
