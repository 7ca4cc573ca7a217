"""Turning two folders of pictures into a prepared dataset."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchkit.data.cards import Inputs
from benchkit.data.dataset import ROLES, Dataset, Kept
from benchkit.data.groups import given_groups
from benchkit.data.name_lists import known_names
from benchkit.data.pairing import FilePair, named_pictures, pair_folders
from benchkit.data.prepare.staging import Stage, convert_all, staging
from benchkit.data.prepare.writing import Done, finish, input_kind, split_pairs, unpaired_fields
from benchkit.data.sources.files import local_file
from benchkit.data.sources.pairs import in_groups, pending_copy, without_target
from benchkit.errors import UsageError
from benchkit.imaging.input_kind import Encoding
from benchkit.progress import note, printable
from benchkit.storage import name_key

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
    *,
    mask_folder: Path | None = None,
    group_list: Path | None = None,
    group_by: str | None = None,
) -> Dataset:
    if test_list and test_fraction is not None:
        raise UsageError("--test-list and --test-fraction both choose the test split; give only one")
    files = pair_folders(input_folder, target_folder, mask_folder)
    _refuse_one_folder(input_folder, target_folder)
    groups = given_groups({pair.name: pair.target_name for pair in files}, group_list, group_by)
    sources = {
        "input": input_folder,
        "target": target_folder,
        "test_list": test_list,
        "mask": mask_folder,
        "groups": group_list,
    }
    if test_list:
        names = [pair.target_name for pair in files] + [pair.name for pair in files]
        listed, test_fraction = {*map(name_key, known_names(test_list.read_bytes(), test_list, names))}, 0
    elif test_fraction is None and (listed := _in_test_folder(files)):
        note(f"Testing on the {len(listed):,} pairs in the subfolder 'test'; --test-fraction draws others.")
        test_fraction = 0
    else:
        listed, test_fraction = set(), DEFAULT_TEST_FRACTION if test_fraction is None else test_fraction
    with staging(name, overwrite) as stage:
        done = _convert_pairs(stage, files, listed, groups, inputs.encoding)
        return finish(
            stage,
            "list both as test or neither, or use --test-fraction, which keeps such pairs together",
            input=input_kind(done, inputs.exposure),
            sources={role: printable(path.resolve()) for role, path in sources.items() if path},
            settings={} if test_list else {"test_fraction": test_fraction},
            splits=split_pairs(stage, done, test_fraction),
        )


def _in_test_folder(files: Sequence[FilePair]) -> set[str]:
    """Subfolders named `train` and `test` are a split, which a random one would mix up."""
    keys = [name_key(pair.name) for pair in files]
    return {key for key in keys if key.startswith("test/")} if any(key.startswith("train/") for key in keys) else set()


def _convert_pairs(
    stage: Stage, files: Sequence[FilePair], listed: set[str], groups: Mapping[str, str], encoding: Encoding | None
) -> Done:
    """A target that several inputs share is stored once, under its own name. To list it is to list all of them."""
    uses, pending, shared = Counter(pair.target_name for pair in files), [], {}
    for name, before, after, target_name, mask in files:
        split = "test" if listed & {name_key(name), name_key(target_name)} else "train"
        paths: dict[Kept, Path | None] = {"input": before, "target": after, "mask": mask}
        pair = pending_copy(name, split, {role: local_file(path) for role, path in paths.items() if path}, encoding)
        if uses[target_name] > 1:
            pair = without_target(pair)
            shared[target_name] = pending_copy(target_name, split, {"target": local_file(after)}, encoding)
        pending.append(pair)
    pending = in_groups(pending, groups, "test on whole groups, or use --test-fraction, which draws them whole")
    done, _ = convert_all(stage, [*pending, *shared.values()])
    targets = {target.name: staged.files for target, staged in done[len(files) :]}
    return [
        (pair, staged.model_copy(update={"files": staged.files | targets.get(source.target_name, {})}))
        for (pair, staged), source in zip(done, files, strict=False)
    ]


def prepare_unpaired(
    name: str, input_folder: Path, target_folder: Path | None, inputs: Inputs, overwrite: bool
) -> Dataset:
    """Photos to be edited, and unrelated ones with the look that is wanted. Without those, they are only scored."""
    folders = {role: folder for role, folder in zip(ROLES, (input_folder, target_folder), strict=True) if folder}
    pending = [
        pending_copy(own_name, "train" if target_folder else "test", {role: local_file(path)}, inputs.encoding)
        for role, folder in folders.items()
        for own_name, path in named_pictures(folder, *folders.values()).items()
    ]
    if target_folder:
        _refuse_one_folder(input_folder, target_folder)
    with staging(name, overwrite) as stage:
        done, _ = convert_all(stage, pending)
        return finish(
            stage,
            input=input_kind(done, inputs.exposure),
            sources={role: printable(folder.resolve()) for role, folder in folders.items()},
            settings={},
            **unpaired_fields(done),
        )


def _refuse_one_folder(input_folder: Path, target_folder: Path) -> None:
    if input_folder.samefile(target_folder):
        raise UsageError(f"--input and --target are both {input_folder}; give the edited photos as --target")
