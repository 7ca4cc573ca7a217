"""Finding a card's pairs among source files, and the split that each belongs to."""

import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from benchkit.data.cards import Card, Folders, NameList
from benchkit.data.dataset import Role
from benchkit.data.name_lists import known_names, listed_keys
from benchkit.data.sources.files import SourceFile, remote_file
from benchkit.data.sources.listings import Remote
from benchkit.errors import BenchkitError
from benchkit.imaging.files import SUFFIXES
from benchkit.progress import note
from benchkit.storage import digest, name_key

ByName = dict[str, SourceFile]
Layout = dict[str, tuple[ByName, ByName]]  # Inputs and targets, by split or under "all".


class WrongSource(BenchkitError):
    """Files that are not the dataset that was asked for."""


class Assignment(NamedTuple):
    key: str
    split: str
    half: Role | None = None


def shared_name(card: Card, stem: str) -> str:
    """What a file has in common with its partner, and with its line in a list."""
    match = card.pair_by.search(stem) if card.pair_by else None
    return unicodedata.normalize("NFC", match[0] if match and match[0] else stem)


def by_key(card: Card, files: Iterable[SourceFile]) -> ByName:
    found: ByName = {}
    for file in files:
        twin = found.setdefault(name_key(shared_name(card, file.path.stem)), file)
        if twin.stamp != file.stamp:
            raise BenchkitError(f"{twin.label} and {file.label} have the same name; give --from one copy only")
    return found


def _ends_with(path: PurePosixPath, ending: str) -> bool:
    parts = PurePosixPath(name_key(ending).replace("\\", "/").strip("/")).parts
    return tuple(map(name_key, path.parts[-len(parts) :])) == parts


def pictures_in(folder: str, files: Iterable[SourceFile]) -> list[SourceFile]:
    """The pictures directly in any folder whose path ends with `folder`."""
    return [e for e in files if e.path.suffix.lower() in SUFFIXES and _ends_with(e.path.parent, folder)]


def find_layout(card: Card, files: Sequence[SourceFile]) -> Layout:
    """The first of the card's layouts that has any pair, or nothing."""

    def sides(folders: Folders) -> tuple[ByName, ByName]:
        return by_key(card, pictures_in(folders.input, files)), by_key(card, pictures_in(folders.target, files))

    for layout in card.layouts:
        found: Layout = {split: sides(folders) for split, folders in layout.items()}
        if any(inputs.keys() & targets.keys() for inputs, targets in found.values()):
            return found
    return {}


def listed_splits(card: Card, files: Sequence[SourceFile], keys: Sequence[str]) -> list[Assignment]:
    """What the card's lists name, be it among `keys` or not. With no training list, the other keys train."""
    halves: dict[tuple[str, str], Role | None] = {}
    lists_training = any(each.split == "train" for each in card.lists)
    for each in card.lists:
        file = _find_list(each, files)
        if lists_training:  # The files at hand may be a part of the dataset.
            names = {*listed_keys(file.read(), file.label, set(keys), card.pair_by)}
        else:
            names = known_names(file.read(), file.label, keys, card.pair_by)
        for name in sorted(names):
            earlier = halves.get((name, each.split))
            if earlier and each.half not in (None, earlier):
                raise BenchkitError(f"{file.label} lists {name!r}, which is in the other half too; remove it from one")
            halves[name, each.split] = each.half or earlier
    unlisted = set(keys) - {name for name, _ in halves}
    if not lists_training:
        halves |= {(name, "train"): None for name in unlisted}
    elif unlisted:
        note(f"Leaving out {len(unlisted):,} that no list names, such as {min(unlisted)!r}")
    return [Assignment(name, split, half) for (name, split), half in sorted(halves.items())]


def _find_list(wanted: NameList, files: Sequence[SourceFile]) -> SourceFile:
    copies = [file for file in files if _ends_with(file.path, wanted.file)]
    if wanted.url:
        for file in copies:
            lines = b"".join(line.strip() + b"\n" for line in file.read().splitlines() if line.strip())
            if digest(lines) == wanted.sha256:
                return file
        checksum = f"sha256:{wanted.sha256}" if wanted.sha256 else None
        return remote_file(Remote(PurePosixPath(wanted.file), wanted.url, checksum=checksum))
    if not copies:
        raise WrongSource(f"the list {wanted.file} is not among the files; give --from the folder that holds it too")
    if len({file.read() for file in copies}) > 1:
        raise BenchkitError(f"{copies[0].label} and {copies[-1].label} differ; give --from only the dataset's folder")
    return copies[0]
