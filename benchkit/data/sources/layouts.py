"""Finding a card's folders among source files, and the pairs in them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from benchkit.data.cards import Card, Folders
from benchkit.data.masks import match_masks
from benchkit.data.matching import Matches, match
from benchkit.data.sources.files import SourceFile
from benchkit.errors import BenchkitError
from benchkit.imaging.formats import SUFFIXES, is_picture
from benchkit.progress import printable
from benchkit.storage import name_key

_TAIL = re.compile(r"[-_/][^-_/]+$")

ByName = dict[str, SourceFile]
Named = list[tuple[str, SourceFile]]  # Each name is the path from the card's folder, without its suffix.


class Paired(NamedTuple):
    """What an input and a target folder hold, by the keys of names."""

    inputs: ByName
    targets: ByName
    pairs: dict[str, tuple[str, SourceFile, SourceFile]]  # Its name, input and target.
    lonely: ByName
    by_target: dict[str, list[str]]  # The pairs that have each target.
    matches: Matches  # Of the keys in `pairs`.
    masks: ByName = {}  # By those keys too.
    variants: dict[str, Named] = {}


class Layout(NamedTuple):
    folders: Mapping[str, Folders]  # By split, or under "all".
    splits: dict[str, Paired]
    unused: dict[str, list[SourceFile]]  # In those folders, by the reason.

    @property
    def has_pairs(self) -> bool:
        return any(found.pairs for found in self.splits.values())

    @property
    def absent(self) -> list[str]:
        """The folders for masks or augmented inputs, where none of that kind was found."""
        return [
            folder
            for split, found in self.splits.items()
            for folder in self.folders[split].mask * (not found.masks)
            + self.folders[split].augmented * (not found.variants)
        ]

    def notes(self) -> Iterator[str]:
        for split, found in self.splits.items():
            if found.matches.how:
                yield found.matches.how
            if not found.inputs and not found.targets:
                yield f"There are no pictures in {self.folders[split].input} and {self.folders[split].target}"
        for reason, files in self.unused.items():
            yield f"Passing over {len(files):,} {reason}, such as {printable(files[0].label)}"


def find_layout(card: Card, files: Sequence[SourceFile], is_ours: bool) -> Layout:
    """The first of the card's layouts that has any pair, or else the one that comes nearest.

    A published dataset is known to have no subfolders and a target for each input, so strays never join it.
    """
    tried = []
    for layout in (dict[str, Folders]([*each.items()]) for each in card.layouts):
        endings = [ending for f in layout.values() for ending in (f.input, f.target, *f.mask, *f.augmented)]
        inside, unused = _sort_into(endings, files, not is_ours, card.names)
        splits = {split: _in_folders(card, folders, inside, unused, is_ours) for split, folders in layout.items()}
        tried.append(Layout(layout, splits, unused))
        if tried[-1].has_pairs:
            return tried[-1]
    return max(tried, key=lambda each: max(bool(found.inputs) + bool(found.targets) for found in each.splits.values()))


def _in_folders(
    card: Card, folders: Folders, inside: Mapping[str, Named], unused: dict[str, list[SourceFile]], is_ours: bool
) -> Paired:
    def first_of(alternatives: Sequence[str]) -> Named:
        taken, *others = [inside[each] for each in alternatives if inside[each]] or [[]]
        for _, file in chain(*others):
            unused.setdefault(f"for which {taken[0][1].label.parent} stands", []).append(file)
        return taken

    before, after, more = inside[folders.input], inside[folders.target], first_of(folders.augmented)
    # A folder of augmented inputs may hold the plain ones too, and be the only one that does.
    have, originals = {name_key(name) for name, _ in before}, {name_key(name) for name, _ in before + after}
    before = before + [
        (name, file) for name, file in more if name_key(name) in originals and name_key(name) not in have
    ]
    found = _pair(card, before, after, may_share=not is_ours)
    variants: dict[str, Named] = {}
    more = [(_spelt(name), file) for name, file in sorted(more, key=itemgetter(0)) if name_key(name) not in originals]
    _unique(more)
    for name, file in more:
        if (key := name_key(_TAIL.sub("", name))) in found.pairs:
            variants.setdefault(key, []).append((name, file))
        else:
            unused.setdefault("augmented inputs of no pair", []).append(file)
    masks = _unique((_shared_name(card, name), file) for name, file in first_of(folders.mask))
    owners = match_masks(found.matches.target_of, masks) if masks else {}
    for key in sorted(masks.keys() - owners.values()):
        unused.setdefault("masks of no pair", []).append(masks[key])
    return found._replace(masks={key: masks[mask] for key, mask in owners.items()}, variants=variants)


def find_photos(card: Card, files: Sequence[SourceFile], is_ours: bool) -> tuple[Named, Layout]:
    """Those of a card that has no targets, and a layout that tells of the rest."""
    inside, unused = _sort_into([str(card.photos)], files, not is_ours, card.names)
    named = [(_spelt(name), file) for name, file in sorted(inside[str(card.photos)], key=itemgetter(0))]
    _unique(named)
    return named, Layout({}, {}, unused)


def pictures_in(folder: str, files: Iterable[SourceFile]) -> list[SourceFile]:
    """The pictures directly in any folder whose path ends with `folder`."""
    return [file for _, file in _sort_into([folder], files, nested=False)[0][folder]]


def by_key(card: Card, files: Iterable[SourceFile]) -> ByName:
    return _unique((_shared_name(card, file.path.stem), file) for file in files)


def ends_with(path: PurePosixPath, ending: str) -> bool:
    parts = PurePosixPath(name_key(ending).replace("\\", "/").strip("/")).parts
    return tuple(map(name_key, path.parts[-len(parts) :])) == parts


def _sort_into(
    endings: Sequence[str], files: Iterable[SourceFile], nested: bool, names: re.Pattern[str] | None = None
) -> tuple[dict[str, Named], dict[str, list[SourceFile]]]:
    """The pictures in each folder, and the other files there. A file belongs to the nearest folder around it."""

    @cache
    def around(parent: PurePosixPath, top: int) -> tuple[int, list[str]]:
        for folder in (parent, *parent.parents):
            if len(folder.parts) >= top and (found := [each for each in {*endings} if ends_with(folder, each)]):
                return len(folder.parts), found
        return 0, []

    inside: dict[str, Named] = {ending: [] for ending in endings}
    unused: dict[str, list[SourceFile]] = {}
    for file in files:
        depth, found = around(file.path.parent, file.top)
        if not found:
            continue
        if not _is_picture(file):
            unused.setdefault("not named as pictures", []).append(file)
        elif file.path.name.startswith("."):
            unused.setdefault("hidden", []).append(file)
        elif not nested and depth < len(file.path.parts) - 1:
            unused.setdefault("in subfolders, which this dataset does not have", []).append(file)
        elif names and not names.search(name_key(file.path.stem)):
            unused.setdefault("not named as this dataset's are", []).append(file)
        else:
            stem = file.path.stem if file.path.suffix.lower() in SUFFIXES else file.path.name
            for ending in found:
                inside[ending].append(("/".join([*file.path.parts[depth:-1], stem]), file))
    return inside, unused


def _is_picture(file: SourceFile) -> bool:
    """Only a file on this disk is worth opening to see."""
    return is_picture(file.content) if isinstance(file.content, Path) else file.path.suffix.lower() in SUFFIXES


def _pair(card: Card, before: Named, after: Named, may_share: bool) -> Paired:
    """A pair is named by what `pair_by` takes of its input's name or, if other inputs have that too, by all of it."""
    shared = {name: _shared_name(card, name) for name, _ in before}
    uses = Counter(map(name_key, shared.values()))
    own = {name: _shared_name(card, name, whole=True) for name in shared}
    named = [
        (_spelt(name) if may_share and uses[name_key(shared[name])] > 1 else own[name], name_key(shared[name]), file)
        for name, file in before
    ]
    inputs = _unique((name, file) for name, _, file in named)
    targets = _unique((_shared_name(card, name), file) for name, file in after)
    matched = match(sorted(uses), sorted(targets)).target_of
    claims = Counter(matched.values())
    pairs, target_of, guessed, by_target = {}, {}, [], dict[str, list[str]]()
    for name, shared_key, file in named:
        key, target = name_key(name), matched.get(shared_key)
        if target and (may_share or shared_key == target or claims[target] == 1) and key not in pairs:
            pairs[key], target_of[key] = (name, file, targets[target]), target
            by_target.setdefault(target, []).append(key)
            guessed += [key] * (shared_key != target)
    lonely = {key: file for key, file in targets.items() if key not in by_target} | inputs
    lonely = {key: file for key, file in lonely.items() if key not in pairs}
    return Paired(inputs, targets, pairs, lonely, by_target, Matches(target_of, [], [], guessed))


def _shared_name(card: Card, name: str, whole: bool = False) -> str:
    """What a file has in common with its partner. Of the `whole` match, `pair_by` may mark a part as that `key`."""
    folders, slash, stem = name.rpartition("/")
    found = card.pair_by.search(stem) if card.pair_by else None
    part = found and found[0 if whole or "key" not in found.re.groupindex else "key"]
    return _spelt(folders + slash + (part or stem))


def _spelt(name: str) -> str:
    return unicodedata.normalize("NFC", printable(name))


def _unique(named: Iterable[tuple[str, SourceFile]]) -> ByName:
    found: ByName = {}
    for name, file in named:
        twin = found.setdefault(name_key(name), file)
        if twin.stamp != file.stamp:
            raise BenchkitError(
                f"{twin.label} and {file.label} have the same name; leave only one of them among the files"
            )
    return found
