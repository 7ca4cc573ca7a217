"""Turning two folders of pictures into a prepared dataset."""

from pathlib import Path

from benchkit.data.dataset import ROLES, Dataset
from benchkit.data.name_lists import read_names
from benchkit.data.pairing import find_images, pair_folders
from benchkit.data.prepare.staging import convert_all, staging
from benchkit.data.prepare.writing import finish, input_kind, split_pairs
from benchkit.data.sources.files import local_file
from benchkit.data.sources.pairs import pending_copy
from benchkit.errors import UsageError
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
    listed = read_names(test_list, [pair.name for pair in files]) if test_list else ()
    fraction = 0 if test_list else DEFAULT_TEST_FRACTION if test_fraction is None else test_fraction
    pending = [
        pending_copy(
            stem,
            "test" if stem in listed else "train",
            {"input": local_file(before), "target": local_file(after)},
            encoding,
        )
        for stem, before, after in files
    ]
    with staging(name, overwrite) as stage:
        done, _ = convert_all(stage, pending)
        return finish(
            stage,
            "list both as test or neither, or use --test-fraction, which keeps such pairs together",
            input=input_kind(done, exposure),
            sources={role: str(path.resolve()) for role, path in sources.items()},
            settings={} if test_list else {"test_fraction": fraction},
            splits=split_pairs(stage, done, fraction),
        )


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
        return finish(
            stage,
            input=input_kind(done, exposure),
            sources={role: str(folder.resolve()) for role, folder in folders.items()},
            settings={},
            splits={"train": [], "test": []},
            unpaired={role: [staged.files[role] for _, staged in done if role in staged.files] for role in ROLES},
        )


def _refuse_one_folder(input_folder: Path, target_folder: Path) -> None:
    if input_folder.samefile(target_folder):
        raise UsageError(f"--input and --target are both {input_folder}; give the edited photos as --target")
