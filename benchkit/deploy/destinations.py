"""Which photos a command names, and a file of its own for each result."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchkit.errors import BenchkitError
from benchkit.imaging.photos import PHOTO_SUFFIXES, Format, is_enhanced, usual_format
from benchkit.progress import note
from benchkit.storage import name_key


class Task(NamedTuple):
    source: Path
    kind: Format
    output: Path
    comparison: Path | None
    among_originals: bool  # Whether the output goes where the photos are.


def _files_in(folder: Path, out: Path) -> Iterator[Path]:
    """At any depth, but for hidden files and earlier results."""
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and not path.is_dir():
            yield path
        elif not (path.name.startswith(".") or path.is_symlink() or path.resolve() == out.resolve()):
            yield from _files_in(path, out)


def _photos_in(folder: Path, out: Path) -> list[Path]:
    files = list(_files_in(folder, out))
    if others := [path for path in files if path.suffix.lower() not in PHOTO_SUFFIXES]:
        kinds = ", ".join(sorted({path.suffix.lower() or path.name for path in others})[:8])
        note(f"Passing over {len(others)} other file{'s' * (len(others) > 1)} in {folder}: {kinds}")
    return [path for path in files if path.suffix.lower() in PHOTO_SUFFIXES]


def plan_tasks(paths: Sequence[Path], out: Path, kind: Format | None, compare: bool) -> list[Task]:
    """A result has its photo's name and place in its folder. Namesakes gain what tells them apart."""
    found: dict[Path, tuple[Path, Path]] = {}
    for path in paths:
        for source in _photos_in(path, out) if path.is_dir() else [path]:
            name = source.relative_to(path) if path.is_dir() else Path(source.name)
            found.setdefault(source.resolve(), (source, name.with_suffix(f".{kind or usual_format(source)}")))
    if not found:
        raise BenchkitError(f"there are no photos in {', '.join(map(str, paths))}; check the path")
    namesakes: dict[str, list[Path]] = {}
    for source, name in found.values():
        namesakes.setdefault(name_key(str(name)), []).append(source)
    # A name that is one photo's by right is never another's fallback.
    taken = {key for key, sources in namesakes.items() if len(sources) == 1}

    def unused(name: Path) -> Path:
        names = (name if number == 1 else name.with_stem(f"{name.stem}-{number}") for number in count(1))
        name = next(each for each in names if name_key(str(each)) not in taken)
        taken.add(name_key(str(name)))
        return name

    tasks, folders, homes = [], [path.resolve() for path in paths if path.is_dir()], {source.parent for source in found}
    for source, name in found.values():
        if len(twins := namesakes[name_key(str(name))]) > 1:
            name = unused(_told_apart(source, name, twins))
        comparison = out / unused(name.with_name(f"{name.stem}-compare.jpg")) if compare else None
        place = (out / name).parent.resolve()
        among_originals = place in homes or any(map(place.is_relative_to, folders))
        tasks.append(Task(source, kind or usual_format(source), out / name, comparison, among_originals))
    return tasks


def _told_apart(source: Path, name: Path, twins: Sequence[Path]) -> Path:
    folders = Counter(twin.parent.resolve() for twin in twins)
    if folders[source.parent.resolve()] > 1:
        name = name.with_stem(f"{name.stem}-{source.suffix[1:].lower()}")
    if len(folders) > 1 and len({folder.anchor for folder in folders}) == 1:
        name = source.parent.resolve().relative_to(os.path.commonpath(list(folders))) / name.name
    return name


def identity(path: Path) -> tuple[int, int]:
    """Equal for every link to a file, and every spelling of its name."""
    status = path.stat()
    return status.st_dev, status.st_ino


def check_writable(path: Path, originals: set[tuple[int, int]], overwrite: bool, among_originals: bool = False) -> None:
    """Among originals, a file that benchkit did not write is taken for one, though it was not named."""
    if path.is_dir():
        raise BenchkitError(f"{path} is a folder, where a file is to go; choose another --out")
    if path.exists() and (identity(path) in originals or (among_originals and not is_enhanced(path))):
        raise BenchkitError(f"{path} is an original, which is never overwritten; choose another --out")
    if path.exists() and not overwrite:
        raise BenchkitError(f"{path} exists; choose another --out, or --overwrite it")
