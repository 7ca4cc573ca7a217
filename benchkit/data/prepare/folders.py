"""Turning two folders of pictures into a prepared dataset."""

from pathlib import Path

from benchkit.data.cards import Inputs
from benchkit.data.dataset import ROLES, Dataset
from benchkit.data.name_lists import known_names
from benchkit.data.pairing import find_images, pair_folders
from benchkit.data.prepare.staging import convert_all, staging
from benchkit.data.prepare.writing import finish, input_kind, split_pairs
from benchkit.data.sources.files import local_file
from benchkit.data.sources.pairs import pending_copy
from benchkit.errors import UsageError

DEFAULT_TEST_FRACTION = 0.1
UNDECLARED = Inputs()


def prepare_pairs(
    name: str,
    input_folder: Path,
    target_folder: Path,
    test_list: Path | None = None,
    test_fraction: float | None = None,
    inputs: Inputs = UNDECLARED,
    overwrite: bool = False,
) -> Dataset:
    if test_list and test_fraction is not None:
        raise UsageError("--test-list and --test-fraction both choose the test split; give only one")
    files = pair_folders(input_folder, target_folder)
    _refuse_one_folder(input_folder, target_folder)
    sources = {"input": input_folder, "target": target_folder} | ({"test_list": test_list} if test_list else {})
    if test_list:
        listed, test_fraction = known_names(test_list.read_bytes(), test_list, [pair.name for pair in files]), 0
    else:
        listed, test_fraction = set(), DEFAULT_TEST_FRACTION if test_fraction is None else test_fraction
    pending = []
    for stem, *paths in files:
        both = dict(zip(ROLES, map(local_file, paths), strict=True))
        pending.append(pending_copy(stem, "test" if stem in listed else "train", both, inputs.encoding))
    with staging(name, overwrite) as stage:
        done, _ = convert_all(stage, pending)
        return finish(
            stage,
            "list both as test or neither, or use --test-fraction, which keeps such pairs together",
            input=input_kind(done, inputs.exposure),
            sources={role: str(path.resolve()) for role, path in sources.items()},
            settings={} if test_list else {"test_fraction": test_fraction},
            splits=split_pairs(stage, done, test_fraction),
        )


def prepare_unpaired(name: str, input_folder: Path, target_folder: Path, inputs: Inputs, overwrite: bool) -> Dataset:
    """Photos to be edited, and unrelated ones with the look that is wanted."""
    folders = dict(zip(ROLES, (input_folder, target_folder), strict=True))
    pending = [
        pending_copy(path.stem, "train", {role: local_file(path)}, inputs.encoding)
        for role, folder in folders.items()
        for _, path in sorted(find_images(folder).items())
    ]
    _refuse_one_folder(input_folder, target_folder)
    with staging(name, overwrite) as stage:
        done, _ = convert_all(stage, pending)
        return finish(
            stage,
            input=input_kind(done, inputs.exposure),
            sources={role: str(folder.resolve()) for role, folder in folders.items()},
            settings={},
            splits={"train": [], "test": []},
            unpaired={role: [staged.files[role] for _, staged in done if role in staged.files] for role in ROLES},
        )


def _refuse_one_folder(input_folder: Path, target_folder: Path) -> None:
    if input_folder.samefile(target_folder):
        raise UsageError(f"--input and --target are both {input_folder}; give the edited photos as --target")
