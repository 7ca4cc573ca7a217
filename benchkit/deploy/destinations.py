"""Which photos and clips a command names, and a file of its own for each result."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchkit.errors import BenchkitError
from benchkit.imaging.containers import is_clip, result_suffix
from benchkit.imaging.folders import pictures_in
from benchkit.imaging.formats import is_picture
from benchkit.imaging.photos import Format, usual_format
from benchkit.ownership import Ledger
from benchkit.progress import note
from benchkit.storage import name_key


class Task(NamedTuple):
    source: Path
    kind: Format | None  # None for a clip.
    output: Path
    comparison: Path | None


def find_photos(paths: Sequence[Path], out: Path, ledger: Ledger) -> tuple[dict[Path, Path], dict[Path, str]]:
    """Each photo or clip with its name from its folder down, and what could not be read, with the reason."""
    names: dict[Path, Path] = {}
    unreadable: dict[Path, str] = {}
    for path in paths:
        if path.is_dir():
            found = pictures_in(path, [out], lambda each: is_picture(each) or is_clip(each))
            names |= {source: source.relative_to(path) for source in found.pictures if source not in names}
            unreadable |= found.unreadable
        else:
            names.setdefault(path, Path(path.name))
    results = {source for source in names if ledger.wrote(source)}
    # Results that were named one by one, or are all that there is, are meant, unless they lie where these will go.
    meant = results if results == names.keys() else results & {*paths}
    if passed := results - {source for source in meant if not source.resolve().is_relative_to(out.resolve())}:
        note(f"Passing over {len(passed):,} that benchkit made earlier, such as {min(passed)}")
    if not names.keys() - passed and not unreadable:
        raise BenchkitError(f"there are no photos or clips in {', '.join(map(str, paths))}; check the path")
    return {source: name for source, name in names.items() if source not in passed}, unreadable


def plan_tasks(photos: Mapping[Path, Path], out: Path, kind: Format | None, compare: bool) -> list[Task]:
    """A result has its photo's name and place in its folder. Namesakes gain what tells them apart."""
    kinds = {source: None if is_clip(source) else kind or usual_format(source) for source in photos}
    found: dict[Path, tuple[Path, Path]] = {}
    for source, name in photos.items():
        suffix = f".{kinds[source]}" if kinds[source] else result_suffix(source)
        found.setdefault(source.resolve(), (source, name.with_suffix(suffix)))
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

    tasks = []
    for source, name in found.values():
        if len(twins := namesakes[name_key(str(name))]) > 1:
            name = unused(_told_apart(source, name, twins))
        comparison = out / unused(name.with_name(f"{name.stem}-compare.jpg")) if compare else None
        tasks.append(Task(source, kinds[source], out / name, comparison))
    return tasks


def _told_apart(source: Path, name: Path, twins: Sequence[Path]) -> Path:
    folders = Counter(twin.parent.resolve() for twin in twins)
    if folders[source.parent.resolve()] > 1:
        name = name.with_stem(f"{name.stem}-{source.suffix[1:].lower()}")
    if len(folders) > 1 and len({folder.anchor for folder in folders}) == 1:
        name = source.parent.resolve().relative_to(os.path.commonpath(list(folders))) / name.name
    return name


def check_writable(path: Path, ledger: Ledger, overwrite: bool) -> None:
    ledger.check(path)
    if path.exists() and not overwrite:
        raise BenchkitError(f"{path} is an earlier result; choose another --out, or --overwrite it")
