"""Turning two folders of pictures into a prepared dataset."""

import json
import shutil
from collections.abc import Collection, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from benchkit.data.dataset import (
    MANIFEST,
    Dataset,
    Manifest,
    Pair,
    choose_names,
    dataset_folder,
    fingerprint,
    open_dataset,
)
from benchkit.data.pairing import FilePair, pair_folders, read_names
from benchkit.data.stored_pictures import File, common_encoding, store_picture
from benchkit.errors import BenchkitError, UsageError
from benchkit.imaging.encodings import Encoding, InputKind
from benchkit.imaging.files import check_same_size
from benchkit.progress import track
from benchkit.storage import replacing_folder
from benchkit.threads import map_ahead

DEFAULT_TEST_FRACTION = 0.1
ROLES = ("input", "target")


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
    if input_folder.samefile(target_folder):
        raise UsageError(f"--input and --target are both {input_folder}; give the edited photos as --target")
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
    folder = dataset_folder(name)
    with replacing_folder(folder) as stage:
        for split, role in product(("train", "test"), ROLES):
            (stage / split / role).mkdir(parents=True)
        stored = list(track(map_ahead(lambda p: _store_pair(p, stage, encoding), files), "Preparing", len(files)))
        kind = InputKind(encoding=common_encoding([f.input for f in files], [e for _, e in stored]), exposure=exposure)
        pairs = [pair for pair, _ in stored]
        test_names = choose_names(pairs, test, "test") if isinstance(test, int | float) else test
        splits = {
            "train": [pair for pair in pairs if pair.name not in test_names],
            "test": [_move_to_test(pair, stage) for pair in pairs if pair.name in test_names],
        }
        _refuse_leaks(splits["train"], splits["test"])
        for split, members in splits.items():
            _write_metadata(stage / split, members)
        manifest = Manifest(
            name=name,
            input=kind,
            synthetic=synthetic,
            sources=sources,
            settings=settings,
            splits=splits,
            fingerprint=fingerprint(kind, *splits.values()),
        )
        manifest.save(stage / MANIFEST)
        if folder.exists() and not overwrite and open_dataset(name).manifest.fingerprint != manifest.fingerprint:
            raise BenchkitError(f"a different dataset is named {name!r}; choose another --name, or --overwrite it")
    return Dataset(folder, manifest)


def _store_pair(pair: FilePair, stage: Path, declared: Encoding | None) -> tuple[Pair, Encoding]:
    input_file, before = store_picture(pair.input, stage, f"train/input/{pair.name}", declared)
    target_file, after = store_picture(pair.target, stage, f"train/target/{pair.name}", only_srgb=True)
    check_same_size(before.pixels, after.pixels, pair.input, pair.target)
    return Pair(name=pair.name, input=input_file, target=target_file), before.encoding


def _move_to_test(pair: Pair, stage: Path) -> Pair:
    def move(file: File) -> File:
        path = file.path.replace("train/", "test/", 1)
        (stage / file.path).rename(stage / path)
        return File(path=path, sha256=file.sha256)

    return Pair(name=pair.name, input=move(pair.input), target=move(pair.target))


def _refuse_leaks(train: Sequence[Pair], test: Sequence[Pair]) -> None:
    trained = {pair.input.sha256: pair.name for pair in train}
    for pair in test:
        if twin := trained.get(pair.input.sha256):
            raise BenchkitError(
                f"test input {pair.name!r} is a copy of training input {twin!r}; list both as test, or remove one"
            )


def _write_metadata(folder: Path, pairs: Sequence[Pair]) -> None:
    """The index that Hugging Face's `imagefolder` loader reads. It refuses a split with no pictures."""
    if not pairs:
        shutil.rmtree(folder)
        return
    rows = (
        {
            "name": pair.name,
            "input_file_name": pair.input.path.partition("/")[2],
            "target_file_name": pair.target.path.partition("/")[2],
            "half": ROLES[index % 2],  # Which side of the pair unpaired training may see.
        }
        for index, pair in enumerate(pairs)
    )
    (folder / "metadata.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
