"""The split that a card's lists give each name."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from benchkit.data.cards import Card, NameList
from benchkit.data.dataset import Role
from benchkit.data.name_lists import known_names, listed_keys, unpadded
from benchkit.data.sources.files import SourceFile, remote_file
from benchkit.data.sources.layouts import ends_with
from benchkit.data.sources.listings import Remote
from benchkit.data.sources.request import Assignment, WrongSource
from benchkit.errors import BenchkitError
from benchkit.progress import note
from benchkit.storage import digest


def listed_splits(
    card: Card, files: Sequence[SourceFile], keys: Collection[str], by_target: Mapping[str, list[str]] = {}
) -> list[Assignment]:
    """What the card's lists name, be it among `keys` or not. With no training list, the other keys train.

    A list may name a target in place of its pairs.
    """
    halves: dict[tuple[str, str], Role | None] = {}
    lists_training = any(each.split == "train" for each in card.lists)
    # A target "7" is no second name beside its one input "007", for then "07" could be either.
    by_target = {name: its for name, its in by_target.items() if [*map(unpadded, its)] != [unpadded(name)]}
    keys, known = {*keys}, {*keys, *by_target}
    for each in sorted(card.lists, key=lambda each: bool(each.rest)):
        if each.rest:
            source, names = each.file, each.rest.keys() - {name for name, _ in halves}
            for copy in _copies(each, files):
                if {*_names(copy.read()).decode().splitlines()} != names:
                    note(f"Passing over {copy.label}, which is not what the card's other lists leave")
        else:
            file = find_list(each, files)
            source = str(file.label)
            if lists_training:  # The files at hand may be a part of the dataset.
                names = {key for key, _, _ in listed_keys(file.read(), source, known, card.pair_by)}
            else:
                names = known_names(file.read(), source, [*known], card.pair_by)
        # Unlisted variants of a test pair's input would be trained on, with its very target.
        of_targets = [name for name in names if name in by_target and not (lists_training and name in keys)]
        names = names - ({*of_targets} - keys) | {key for name in of_targets for key in by_target[name]}
        for name in sorted(names):
            earlier = halves.get((name, each.split))
            if earlier and each.half not in (None, earlier):
                raise BenchkitError(f"{source} lists {name!r}, which is in the other half too; remove it from one")
            halves[name, each.split] = each.half or earlier
    unlisted = keys - {name for name, _ in halves}
    if not lists_training:
        halves |= {(name, "train"): None for name in unlisted}
    elif unlisted:
        note(f"Leaving out {len(unlisted):,} that no list names, such as {min(unlisted)!r}")
    return [Assignment(name, split, half) for (name, split), half in sorted(halves.items())]


def _copies(wanted: NameList, files: Sequence[SourceFile]) -> list[SourceFile]:
    return [file for file in files if ends_with(file.path, wanted.file)]


def find_list(wanted: NameList, files: Sequence[SourceFile]) -> SourceFile:
    copies = _copies(wanted, files)
    if wanted.url:
        if same := next((file for file in copies if _is_pinned(wanted, file.read())), None):
            return same
        if copies:
            note(f"{copies[0].label} is not the list that the card pins, so the pinned one is taken")
        checksum = f"sha256:{wanted.sha256}" if wanted.sha256 else None
        return remote_file(Remote(PurePosixPath(wanted.file), wanted.url, checksum=checksum))
    if not copies:
        raise WrongSource(f"the list {wanted.file} is not among the files; give --from the folder that holds it too")
    if len({_names(file.read()) or file.read() for file in copies}) > 1:
        raise BenchkitError(f"{copies[0].label} and {copies[-1].label} differ; give --from only the dataset's folder")
    return copies[0]


def _is_pinned(wanted: NameList, data: bytes) -> bool:
    lines = b"".join(line.strip() + b"\n" for line in data.splitlines() if line.strip())
    pins = {pin.lower() for pin in (wanted.sha256, wanted.names_sha256) if pin}
    return not pins.isdisjoint(map(digest, (data, lines, _names(data))))


def _names(data: bytes) -> bytes:
    """The same for lists of the same names, in whatever order and form."""
    with suppress(BenchkitError):
        return "".join(sorted({f"{key}\n" for key, _, _ in listed_keys(data, "", (), None)})).encode()
    return b""
