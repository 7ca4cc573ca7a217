"""What every source hands over: pairs that are still to be converted."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchkit.data.dataset import ROLES, Role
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
    pictures: dict[Role, Converted]
    facts: dict[str, Any] = {}  # Fields of its `Pair` that only its files tell.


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
    name: str, split: str, files: dict[Role, SourceFile], declared: Encoding | None, ignore_target_profile: bool = False
) -> PendingPair:
    """Store files as they are, or as PNG where they need converting."""
    identity = [declared, ignore_target_profile, {role: file.stamp for role, file in files.items()}]

    def convert() -> ConvertedPair:
        contents = {role: (file.read(), file.label) for role, file in files.items()}
        with discarding(files.values()):
            return convert_files(contents, declared, ignore_target_profile)

    return PendingPair(name, split, identity, convert, sum(file.size for file in files.values()), [*files.values()])


def storing_only(role: Role, pair: PendingPair) -> PendingPair:
    """Both pictures are checked against each other, and one is stored."""

    def convert() -> ConvertedPair:
        pictures, facts = pair.convert()
        return ConvertedPair({role: pictures[role]}, facts)

    return pair._replace(identity=[role, pair.identity], convert=convert, size=pair.originals[ROLES.index(role)].size)


def convert_files(
    files: dict[Role, tuple[bytes, Path]], declared: Encoding | None, ignore_target_profile: bool = False
) -> ConvertedPair:
    read_as: dict[Role, Encoding | None] = {"input": declared, "target": "srgb" if ignore_target_profile else None}
    pictures = {role: convert_file(*file, read_as[role], only_srgb=role == "target") for role, file in files.items()}
    if len(pictures) == len(ROLES):
        before, after = (pictures[role].picture.pixels for role in ROLES)
        check_same_size(before, after, files["input"][1], files["target"][1])
    if ignore_target_profile and pictures["target"].data is not files["target"][0]:
        # The stored PNG has lost the profile, and scoring must still know it and the file that had it.
        facts = {"ignored_profile": profile_of(*files["target"]), "originals": {"target": digest(files["target"][0])}}
        return ConvertedPair(pictures, facts)
    return ConvertedPair(pictures)
