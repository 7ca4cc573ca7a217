"""What every source hands over: pairs that are still to be converted."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchkit.data.dataset import ROLES, Kept, Role
from benchkit.data.masks import as_stored, read_mask
from benchkit.data.sources.files import SourceFile
from benchkit.data.sources.listings import Remote
from benchkit.data.stored_pictures import Converted, convert_file
from benchkit.download.files import discard, find_copy
from benchkit.errors import BenchkitError
from benchkit.imaging.files import check_same_size, profile_of
from benchkit.imaging.input_kind import Encoding
from benchkit.storage import digest


class UnfitPair(BenchkitError):
    """Sound files that do not make a pair. Trying again would change nothing, so the verdict is journalled."""


class ConvertedPair(NamedTuple):
    pictures: dict[Kept, Converted]
    facts: dict[str, Any] = {}  # Fields of its `Pair` that only its files tell.
    is_mask_resized: bool = False


class PendingPair(NamedTuple):
    """One pair, or one unpaired picture, still to be converted."""

    name: str
    split: str
    identity: object  # JSON that changes with its settings and its files' stamps.
    convert: Callable[[], ConvertedPair]
    size: int  # About how many bytes it will store.
    originals: Sequence[SourceFile] = ()
    facts: dict[str, Any] = {}  # More fields of its `Pair`.
    leftovers: Sequence[Path] = ()  # Downloads to delete once it is done.


@contextmanager
def discarding(originals: Iterable[SourceFile]) -> Iterator[None]:
    """A download with no checksum shows its damage only when it is decoded. The next run is to fetch it anew."""
    try:
        yield
    except BenchkitError as error:
        for file in originals:
            if isinstance(remote := file.content, Remote) and not remote.checksum and not isinstance(error, UnfitPair):
                discard(find_copy(remote.url))
        raise


def pending_copy(
    name: str, split: str, files: dict[Kept, SourceFile], declared: Encoding | None, ignore_target_profile: bool = False
) -> PendingPair:
    """Store files as they are, or as PNG where they need converting."""
    identity = [declared, ignore_target_profile, {role: file.stamp for role, file in files.items()}]

    def convert() -> ConvertedPair:
        contents = {role: (file.read(), file.label) for role, file in files.items()}
        with discarding(files.values()):
            return convert_files(contents, declared, ignore_target_profile)

    return PendingPair(name, split, identity, convert, sum(file.size for file in files.values()), [*files.values()])


def without_target(pair: PendingPair) -> PendingPair:
    """The input is checked against the target, which is stored for another pair."""

    def convert() -> ConvertedPair:
        whole = pair.convert()
        return whole._replace(pictures={role: each for role, each in whole.pictures.items() if role != "target"})

    return pair._replace(identity=["input", pair.identity], convert=convert, size=pair.size - pair.originals[1].size)


def in_groups(pending: Sequence[PendingPair], groups: Mapping[str, str], remedy: str) -> list[PendingPair]:
    """Each with its group, if there are any. Shots of one group are near copies, so they may not be in both splits."""
    if not groups:
        return [*pending]
    trained = {groups[pair.name]: pair.name for pair in pending if pair.split == "train"}
    if parted := [pair.name for pair in pending if pair.split == "test" and groups[pair.name] in trained]:
        group, count = groups[parted[0]], len({*map(groups.get, parted)})
        more = f" (in all, {count:,} groups are split)" * (count > 1)
        raise BenchkitError(
            f"group {group!r} has the test pair {parted[0]!r} and the training pair {trained[group]!r}{more}; {remedy}"
        )
    return [pair._replace(facts=pair.facts | {"group": groups[pair.name]}) for pair in pending]


def convert_files(
    files: Mapping[Kept, tuple[bytes, Path]], declared: Encoding | None, ignore_target_profile: bool = False
) -> ConvertedPair:
    read_as: dict[Role, Encoding | None] = {"input": declared, "target": "srgb" if ignore_target_profile else None}
    pictures: dict[Kept, Converted] = {
        role: convert_file(*files[role], read_as[role], only_srgb=role == "target") for role in ROLES if role in files
    }
    facts, is_resized = {}, False
    if len(pictures) == len(ROLES):
        before, after = (pictures[role].picture.pixels for role in ROLES)
        check_same_size(before, after, files["input"][1], files["target"][1])
        if "mask" in files:
            mask, is_resized = read_mask(*files["mask"], (after.shape[1], after.shape[2]))
            pictures["mask"] = as_stored(mask)
    if ignore_target_profile and "target" in files and pictures["target"].data is not files["target"][0]:
        # The stored PNG has lost the profile, and scoring must still know it and the file that had it.
        facts = {"ignored_profile": profile_of(*files["target"]), "originals": {"target": digest(files["target"][0])}}
    return ConvertedPair(pictures, facts, is_resized)
