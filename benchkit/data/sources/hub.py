"""Pairs in a dataset on the Hugging Face Hub, or in a copy of one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
from huggingface_hub import HfApi

import datasets
from benchkit.data.dataset import Kept, Role
from benchkit.data.sources.pairs import ConvertedPair, PendingPair, convert_files
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.imaging.input_kind import Encoding
from benchkit.progress import format_bytes, note
from benchkit.storage import digest

_SUFFIXES = {b"\xff\xd8": ".jpg", b"\x89P": ".png", b"II": ".tif", b"MM": ".tif", b"RI": ".webp"}  # By first bytes.
TRIED_ROWS = 10  # If all of these fail, so would the conversion.
_BYTES = datasets.Value("binary"), datasets.Value("large_binary")


class Repository(NamedTuple):
    name: str  # Or a folder.
    config: str | None
    revision: str | None
    columns: dict[Role, str]

    def load(
        self, test: str | None, fraction: float | None, declared: Encoding | None
    ) -> dict[str, tuple[str, datasets.Dataset]]:
        """For each of our splits, their name for it and its rows. What can be checked before the download is."""
        with self._asking():
            builder = datasets.load_dataset_builder(self.name, self.config, revision=self.revision)
        if builder.info.features:
            self._check_columns(builder.info.features)
        theirs = [*map(str, builder.info.splits or builder.config.data_files or ())]
        used = choose_splits(self.name, theirs, test, fraction)
        if size := builder.info.download_size or self._size(builder):
            note(f"{self.name} has {format_bytes(size)}, which Hugging Face's cache holds twice once it is loaded")
        self._try_rows(builder, next(iter(used.values())), declared)
        with self._asking():
            tables = datasets.load_dataset(self.name, self.config, revision=self.revision)
        for split in used.values():
            self._check_columns(tables[split].features)
        return {ours: (split, tables[split]) for ours, split in used.items()}

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # It raises many kinds, its HTTP library's among them.
            cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            remedy = "check --repo, --config and the connection, or give a downloaded copy's folder as --repo"
            raise BenchkitError(f"could not load {self.name} ({cause}); {remedy}") from None

    def _check_columns(self, features: datasets.Features) -> None:
        pictures = [column for column, feature in features.items() if _holds_files(feature)]
        if pictures == ["image"]:
            raise UsageError(
                f"{self.name} loads as one column of pictures, as a repository with a folder for each side does; "
                "download its folders, and give them to `benchkit prepare pairs` or to a card"
            )
        for column in self.columns.values():
            if column not in pictures:
                raise unknown("image column", column, pictures, "" if pictures else "choose a dataset that has images")

    def _size(self, builder: datasets.DatasetBuilder) -> int:
        """Of the files on the Hub, where the repository's description does not say."""
        listed = (builder.config.data_files or {}).values()
        paths = [re.fullmatch(r"hf://datasets/.+?@\w+/(.+)", path) for path in chain(*listed)]
        if not any(paths):
            return 0
        with self._asking():
            files = HfApi().dataset_info(self.name, revision=self.revision, files_metadata=True).siblings
        wanted = {path[1] for path in paths if path}
        return sum(file.size or 0 for file in files or () if file.rfilename in wanted)

    def _try_rows(self, builder: datasets.DatasetBuilder, split: str, declared: Encoding | None) -> None:
        try:
            [table] = builder.as_streaming_dataset(split).take(TRIED_ROWS).with_format("arrow").iter(TRIED_ROWS)
            features = datasets.Features.from_arrow_schema(table.schema)
            is_named = all(column in features and _holds_files(features[column]) for column in self.columns.values())
            rows = [_files(row, split, n, self.columns) for n, row in enumerate(table.to_pylist())] if is_named else []
        except Exception:  # Not every format can be streamed, and the download will meet any other fault again.
            return
        self._check_columns(features)
        faults = []
        for files in rows:
            try:
                convert_files(files, declared)
            except BenchkitError as error:
                faults.append(error)
        if rows and len(faults) == len(rows):
            raise BenchkitError(f"none of the first {len(rows)} rows of {self.name} makes a pair: {faults[0]}")


def _holds_files(feature: Any) -> bool:
    is_record = isinstance(feature, dict) and feature.get("bytes") in _BYTES
    return isinstance(feature, datasets.Image) or feature in _BYTES or is_record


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
    rows = table.select_columns([*columns.values()]).with_format("arrow")  # As stored, so 16 bits are not decoded to 8.

    def files(index: int) -> dict[Kept, tuple[bytes, Path]]:
        [row] = rows[index].to_pylist()
        return _files(row, prefix, index, columns)

    def convert(index: int) -> ConvertedPair:
        return convert_files(files(index), declared)

    for index in range(len(rows)):
        contents = [data for data, _ in files(index).values()]
        identity = [declared, [*map(digest, contents)]]
        yield PendingPair(f"{prefix}-{index:06}", split, identity, partial(convert, index), sum(map(len, contents)))


def _files(row: dict[str, Any], split: str, index: int, columns: dict[Role, str]) -> dict[Kept, tuple[bytes, Path]]:
    found = {role: _content(row[column]) for role, column in columns.items()}
    return {
        role: (data, Path(f"{split}/{columns[role]}/{index}{_SUFFIXES.get(data[:2], '')}"))
        for role, data in found.items()
    }


def _content(cell: dict[str, Any] | bytes | None) -> bytes:
    """A cell holds a file's bytes, bare or in a record, or its path, which may lead into an archive."""
    if not isinstance(cell, dict):
        return cell or b""
    if cell["bytes"] is None and cell.get("path"):
        with fsspec.open(cell["path"], "rb") as file:
            return file.read()
    return cell["bytes"] or b""
