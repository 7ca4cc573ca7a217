"""Pairs in a dataset on the Hugging Face Hub, or in a copy of one."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import fsspec

import datasets
from benchkit.data.dataset import Role
from benchkit.data.sources.pairs import ConvertedPair, PendingPair, convert_files
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.imaging.input_kind import Encoding
from benchkit.progress import note
from benchkit.storage import digest

_SUFFIXES = {b"\xff\xd8": ".jpg", b"\x89P": ".png", b"II": ".tif", b"MM": ".tif", b"RI": ".webp"}  # By first bytes.


class Repository(NamedTuple):
    name: str  # Or a folder.
    config: str | None
    revision: str | None
    columns: dict[Role, str]

    def load(self) -> datasets.DatasetDict:
        try:
            return datasets.load_dataset(self.name, self.config, revision=self.revision)
        except Exception as error:  # It raises many kinds, its HTTP library's among them.
            cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            remedy = "check --repo, --config and the connection, or give a downloaded copy's folder as --repo"
            raise BenchkitError(f"could not load {self.name} ({cause}); {remedy}") from None


def choose_splits(repo: str, theirs: list[str], test: str | None, fraction: float | None) -> dict[str, str]:
    """Which of their splits becomes each of ours."""
    if test and test not in theirs:
        raise unknown("split", test, theirs)
    test = test or "test"
    used = {ours: split for ours, split in (("train", "train"), ("test", test)) if split in theirs}
    if test == "train":
        del used["train" if fraction is None else "test"]
    if not used:
        raise UsageError(f"{repo} has no train or test split; choose one of {', '.join(theirs)} with --test-split")
    if "test" in used and fraction is not None:
        raise UsageError(f"{repo} has its own test split; leave out --test-fraction, or add --test-split train")
    if others := [split for split in theirs if split not in used.values()]:
        note(f"Leaving out {', '.join(others)}. --test-split chooses the split to score on.")
    return used


def pending_pairs(
    table: datasets.Dataset, split: str, prefix: str, columns: dict[Role, str], declared: Encoding | None
) -> Iterator[PendingPair]:
    pictures = [column for column, feature in table.features.items() if isinstance(feature, datasets.Image)]
    for column in columns.values():
        if column not in pictures:
            raise unknown("image column", column, pictures, "" if pictures else "choose a dataset that has images")
    rows = table.select_columns([*columns.values()]).with_format("arrow")  # As stored, so 16 bits are not decoded to 8.

    def files(index: int) -> dict[Role, tuple[bytes, Path]]:
        [row] = rows[index].to_pylist()
        found = {role: _content(row[column]) for role, column in columns.items()}
        return {
            role: (data, Path(f"{prefix}/{columns[role]}/{index}{_SUFFIXES.get(data[:2], '')}"))
            for role, data in found.items()
        }

    def convert(index: int) -> ConvertedPair:
        return convert_files(files(index), declared)

    for index in range(len(rows)):
        contents = [data for data, _ in files(index).values()]
        identity = [declared, [*map(digest, contents)]]
        yield PendingPair(f"{prefix}-{index:06}", split, identity, partial(convert, index), sum(map(len, contents)))


def _content(cell: dict[str, Any] | None) -> bytes:
    """A cell holds a file's bytes or its path, which may lead into an archive."""
    if not cell:
        return b""
    if cell["bytes"] is None and cell["path"]:
        with fsspec.open(cell["path"], "rb") as file:
            return file.read()
    return cell["bytes"] or b""
