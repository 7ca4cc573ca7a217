"""Datasets in from Hugging Face, and out as its `DatasetDict`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import fsspec

import datasets
from benchkit.data.dataset import ROLES, Dataset, Manifest, Role, fingerprint, open_dataset
from benchkit.data.prepare import DEFAULT_TEST_FRACTION, convert_files
from benchkit.data.staging import Job, Made, run_jobs, staging
from benchkit.data.stored_pictures import File, read_picture
from benchkit.data.writing import finish, input_kind, metadata_rows, split_pairs, stored_files
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.imaging.input_kind import Encoding
from benchkit.progress import note
from benchkit.storage import digest

_PICTURE_COLUMNS = {"input_file_name": "input", "target_file_name": "target", "file_name": "image"}
_SUFFIXES = {b"\xff\xd8": ".jpg", b"\x89P": ".png", b"II": ".tif", b"MM": ".tif", b"RI": ".webp"}  # By first bytes.


def load_dataset(name: str) -> datasets.DatasetDict:
    """A prepared dataset. `input` and `target` are read on access, as (H, W, 3) arrays of uint8 or uint16.

    Hugging Face's own `Image` feature would reduce 16 bits to 8, so the columns hold paths and a transform reads them.
    """
    folder, manifest = open_dataset(name)
    read = partial(_read_pictures, folder, {str(folder / file.path): file for file in stored_files(manifest)})
    splits = datasets.DatasetDict()
    for split in manifest.splits:
        rows = [
            {
                _PICTURE_COLUMNS.get(key, key): str(folder / split / v) if key in _PICTURE_COLUMNS else v
                for key, v in row.items()
            }
            for row in metadata_rows(manifest, split)
        ]
        if rows:
            splits[split] = datasets.Dataset.from_list(rows).with_transform(read)
    return splits


def _read_pictures(folder: Path, files: dict[str, File], batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
    def read(cell: Any) -> Any:
        # `map` may have put arrays in place of the paths.
        return read_picture(folder, files[cell]).permute(1, 2, 0).numpy() if isinstance(cell, str) else cell

    return batch | {column: [*map(read, batch[column])] for column in _PICTURE_COLUMNS.values() if column in batch}


def prepare_hf(
    name: str,
    repo: str,
    input_column: str,
    target_column: str,
    *,
    config: str | None = None,
    revision: str | None = None,
    test_split: str | None = None,
    test_fraction: float | None = None,
    encoding: Encoding | None = None,
    exposure: float = 0.0,
    overwrite: bool = False,
) -> Dataset:
    """Two image columns of a dataset on the Hub or in a folder. Without a test split, one is drawn from `train`."""
    if input_column == target_column:
        raise UsageError(f"both columns are {input_column!r}; name the edited photos with --target-column")
    columns = dict(zip(ROLES, (input_column, target_column), strict=True))
    with staging(name, overwrite) as stage:
        source = _load(repo, config, revision)
        used = _choose_splits(repo, [*map(str, source)], test_split, test_fraction)
        jobs = [
            job for split, theirs in used.items() for job in _jobs(source[theirs], split, theirs, columns, encoding)
        ]
        done, rejected = run_jobs(stage, jobs, skip_bad=True)
        fraction = 0 if "test" in used else DEFAULT_TEST_FRACTION if test_fraction is None else test_fraction
        kind, splits = input_kind(done, exposure), split_pairs(stage, done, fraction)
        manifest = Manifest(
            name=name,
            input=kind,
            partial=bool(rejected),
            sources={"repo": repo},
            settings={"config": config, "revision": revision, "splits": used, "test_fraction": fraction} | columns,
            splits=splits,
            rejected=rejected,
            fingerprint=fingerprint(kind, *splits.values()),
        )
        return finish(stage, manifest)


def _load(repo: str, config: str | None, revision: str | None) -> datasets.DatasetDict:
    try:
        return datasets.load_dataset(repo, config, revision=revision)
    except Exception as error:  # It raises many kinds, its HTTP library's among them.
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        remedy = "check --repo, --config and the connection, or give a downloaded copy's folder as --repo"
        raise BenchkitError(f"could not load {repo} ({cause}); {remedy}") from None


def _choose_splits(repo: str, theirs: list[str], test: str | None, fraction: float | None) -> dict[str, str]:
    """Which of their splits becomes each of ours."""
    if test and test not in theirs:
        raise unknown("split", test, theirs)
    test = test or "test"
    used = {ours: split for ours, split in (("train", "train"), ("test", test)) if split in theirs}
    if test == "train":
        del used["train"]
    if not used:
        raise UsageError(f"{repo} has no train or test split; choose one of {', '.join(theirs)} with --test-split")
    if "test" in used and fraction is not None:
        raise UsageError(f"{repo} has its own test split; leave out --test-fraction")
    if others := [split for split in theirs if split not in used.values()]:
        note(f"Leaving out {', '.join(others)}. --test-split chooses the split to score on.")
    return used


def _jobs(
    table: datasets.Dataset, split: str, prefix: str, columns: dict[Role, str], declared: Encoding | None
) -> Iterator[Job]:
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

    def make(index: int) -> Made:
        return convert_files(files(index), declared)

    for index in range(len(rows)):
        contents = [data for data, _ in files(index).values()]
        recipe = [declared, [*map(digest, contents)]]
        yield Job(f"{prefix}-{index:06}", split, recipe, partial(make, index), sum(map(len, contents)))


def _content(cell: dict[str, Any] | None) -> bytes:
    """A cell holds a file's bytes or its path, which may lead into an archive."""
    if cell and cell["bytes"] is None and cell["path"]:
        with fsspec.open(cell["path"], "rb") as file:
            return file.read()
    return cell["bytes"] or b"" if cell else b""
