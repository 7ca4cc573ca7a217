import json
import shutil
from pathlib import Path

import pytest

import benchkit
from benchkit.data.dataset import open_dataset
from benchkit.data.prepare.folders import prepare_pairs

PREPARE = "prepare unpaired --name mine --input input --target target"


def stems(files):
    return {Path(file.path).stem for file in files}


@pytest.mark.parametrize("split", ["test", "val"])
def test_the_halves_are_disjoint_and_only_of_what_is_trained_on(tiny, split):
    inputs, targets = tiny.unpaired(split)
    assert abs(len(inputs) - len(targets)) <= 1
    assert sorted([*stems(inputs), *stems(targets)]) == [pair.name for pair in tiny.divide(split)[0]]
    assert all("/input/" in file.path for file in inputs) and all("/target/" in file.path for file in targets)


def test_the_stored_column_names_the_same_halves(tiny):
    rows = map(json.loads, (tiny.folder / "train/metadata.jsonl").read_text().splitlines())
    assert {row["name"] for row in rows if row["half"] == "input"} == stems(tiny.unpaired("test")[0])
    assert (
        len({tiny.unpaired_fingerprint("test"), tiny.unpaired_fingerprint("val"), tiny.training_fingerprint("test")})
        == 3
    )


def test_copies_stay_in_one_half(folders):
    for path in [path for folder in folders for path in folder.iterdir()]:
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    inputs, targets = prepare_pairs("doubled", *folders, test_fraction=0).unpaired("test")
    assert len(inputs) == len(targets) == 12
    assert not {name[:3] for name in stems(inputs)} & {name[:3] for name in stems(targets)}


def test_two_unrelated_folders(cli, folders):
    for index in range(5):
        Path(f"input/p0{index}.png").unlink()
    result = cli.json(f"{PREPARE} --input-exposure -1")
    assert (result["splits"], result["input"]["exposure"]) == ({"input": 7, "target": 12}, -1)
    dataset = open_dataset("mine")
    for split in ("test", "val"):
        assert dataset.divide(split) == ([], [])
        assert [len(side) for side in dataset.unpaired(split)] == [7, 12]
    assert dataset.read(dataset.unpaired("test")[1][0]).shape == (3, 48, 36)
    assert benchkit.load_dataset("mine")["train"][7]["image"].shape == (48, 36, 3)
    assert cli.json("list datasets")[0]["unpaired"] == 19


def test_every_fingerprint_covers_the_pictures(cli, folders):
    def fingerprints():
        dataset = open_dataset("mine")
        return {dataset.manifest.fingerprint, dataset.training_fingerprint("test"), dataset.unpaired_fingerprint("val")}

    cli(PREPARE)
    before = fingerprints()
    shutil.copy("target/p00.png", "target/p01.png")
    assert "--overwrite" in cli.error(PREPARE)
    cli(f"{PREPARE} --overwrite")
    assert not before & fingerprints()
