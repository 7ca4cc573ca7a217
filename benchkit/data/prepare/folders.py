"""Turning two folders of pictures into a prepared dataset."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from benchkit.data.dataset import ROLES, Dataset, Manifest, Pair, fingerprint, unpaired_fingerprint
from benchkit.data.pairing import FilePair, find_images, pair_folders, read_names
from benchkit.data.prepare.staging import convert_all, staging
from benchkit.data.prepare.writing import finish, input_kind, split_pairs
from benchkit.data.sources.files import local_file
from benchkit.data.sources.pairs import pending_copy
from benchkit.errors import BenchkitError, UsageError
from benchkit.imaging.input_kind import Encoding

DEFAULT_TEST_FRACTION = 0.1


def prepare_pairs(
    name: str,
    input_folder: Path,
    target_folder: Path,
    *,
    test_list: Path | None = None,
    test_fraction: float | None = None,
    encoding: Encoding | None = None,
    exposure: float = 0.0,
    overwrite: bool = False,
) -> Dataset:
    if test_list and test_fraction is not None:
        raise UsageError("--test-list and --test-fraction both choose the test split; give only one")
    files = pair_folders(input_folder, target_folder)
    _refuse_one_folder(input_folder, target_folder)
    sources = {"input": input_folder, "target": target_folder} | ({"test_list": test_list} if test_list else {})
    fraction = DEFAULT_TEST_FRACTION if test_fraction is None else test_fraction
    return write_dataset(
        name,
        files,
        test=read_names(test_list, [pair.name for pair in files]) if test_list else fraction,
        sources={role: str(path.resolve()) for role, path in sources.items()},
        settings={} if test_list else {"test_fraction": fraction},
        encoding=encoding,
        exposure=exposure,
        overwrite=overwrite,
    )


def write_dataset(
    name: str,
    files: Sequence[FilePair],
    *,
    test: Collection[str] | float,
    sources: dict[str, str],
    settings: dict[str, Any],
    encoding: Encoding | None = None,
    exposure: float = 0.0,
    synthetic: bool = False,
    overwrite: bool = False,
) -> Dataset:
    """Check, convert and store the pairs. `test` is the test split's names, or its share."""
    listed, fraction = ((), test) if isinstance(test, int | float) else (test, 0)
    pending = [
        pending_copy(
            pair.name,
            "test" if pair.name in listed else "train",
            {"input": local_file(pair.input), "target": local_file(pair.target)},
            encoding,
        )
        for pair in files
    ]
    with staging(name, overwrite) as stage:
        done, _ = convert_all(stage, pending)
        kind, splits = input_kind(done, exposure), split_pairs(stage, done, fraction)
        _refuse_leaks(splits["train"], splits["test"])
        manifest = Manifest(
            name=name,
            input=kind,
            synthetic=synthetic,
            sources=sources,
            settings=settings,
            splits=splits,
            fingerprint=fingerprint(kind, *splits.values()),
        )
        return finish(stage, manifest)


def prepare_unpaired(
    name: str,
    input_folder: Path,
    target_folder: Path,
    *,
    encoding: Encoding | None = None,
    exposure: float = 0.0,
    overwrite: bool = False,
) -> Dataset:
    """Photos to be edited, and unrelated ones with the look that is wanted."""
    folders = dict(zip(ROLES, (input_folder, target_folder), strict=True))
    pending = [
        pending_copy(path.stem, "train", {role: local_file(path)}, encoding)
        for role, folder in folders.items()
        for _, path in sorted(find_images(folder).items())
    ]
    _refuse_one_folder(input_folder, target_folder)
    with staging(name, overwrite) as stage:
        done, _ = convert_all(stage, pending)
        kind = input_kind(done, exposure)
        sides = {role: [staged.files[role] for _, staged in done if role in staged.files] for role in ROLES}
        manifest = Manifest(
            name=name,
            input=kind,
            sources={role: str(folder.resolve()) for role, folder in folders.items()},
            settings={},
            splits={"train": [], "test": []},
            unpaired=sides,
            fingerprint=unpaired_fingerprint(kind, *sides.values()),
        )
        return finish(stage, manifest)


def _refuse_one_folder(input_folder: Path, target_folder: Path) -> None:
    if input_folder.samefile(target_folder):
        raise UsageError(f"--input and --target are both {input_folder}; give the edited photos as --target")


def _refuse_leaks(train: Sequence[Pair], test: Sequence[Pair]) -> None:
    trained = {pair.input.sha256: pair.name for pair in train}
    for pair in test:
        if twin := trained.get(pair.input.sha256):
            raise BenchkitError(
                f"test input {pair.name!r} is a copy of training input {twin!r}; list both as test, or remove one"
            )
