import shutil
from pathlib import Path

import numpy as np
import pytest
import pyvips
import torch

from benchkit.data.cards import Inputs
from benchkit.data.dataset import open_dataset, prepared_names
from benchkit.data.prepare.folders import prepare_pairs
from benchkit.data.synthetic import prepare_demo
from benchkit.errors import BenchkitError
from benchkit.imaging.files import read_image
from tests.pictures import write_png

PREPARE = "prepare pairs --name tiny --input input --target target"


def names(pairs):
    return {pair.name for pair in pairs}


def test_the_real_sample(shared, cli):
    sample = shared / "data/fivek-sample"
    arguments = ("--input", sample / "input", "--target", sample / "target", "--test-list", sample / "test.txt")
    result = cli.json("prepare pairs --name sample", *arguments)
    assert result["splits"] == {"train": 231, "test": 32}
    for path in Path(result["path"]).glob("*/*/*"):
        assert path.read_bytes() == (sample / path.parent.name / path.name).read_bytes()


def test_hugging_face_opens_it(folders, tmp_path):
    import datasets

    for folder in folders:
        (folder / "p00.png").rename(folder / "a test (1) [é].png")
    dataset = prepare_pairs("tiny", *folders, test_fraction=0.25)
    loaded = datasets.load_dataset("imagefolder", data_dir=str(dataset.folder), cache_dir=str(tmp_path / "hf"))
    assert loaded.num_rows == {"train": 9, "test": 3}
    assert set(loaded["train"]["half"]) == {"input", "target"}
    for row in loaded["train"]:
        assert np.array_equal(row["target"], read_image(folders[1] / f"{row['name']}.png").permute(1, 2, 0))


def test_the_fingerprint_follows_contents_and_split_only(tiny, folders):
    def fingerprint(test_fraction=0.25, **inputs):
        other = prepare_pairs("other", *folders, test_fraction=test_fraction, inputs=Inputs(**inputs), overwrite=True)
        return other.manifest.fingerprint

    assert fingerprint() == tiny.manifest.fingerprint
    changed = {fingerprint(test_fraction=0.5), fingerprint(exposure=-1), fingerprint(encoding="prophoto")}
    shutil.copy(folders[0] / "p01.png", folders[1])
    assert len({tiny.manifest.fingerprint, fingerprint(), *changed}) == 5


def test_validation_comes_out_of_the_training_pairs(tiny):
    (train, test), (fit, val) = tiny.divide("test"), tiny.divide("val")
    assert (len(fit), len(val)) == (8, 1)
    assert names(fit) | names(val) == names(train)
    assert not names(train) & names(test)


def test_copies_never_straddle_the_split(folders):
    for folder in folders:
        for path in list(folder.iterdir()):
            shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    dataset = prepare_pairs("tiny", *folders, test_fraction=0.3)
    for split in ("test", "val"):
        trained, scored = ({pair.name[:3] for pair in pairs} for pairs in dataset.divide(split))
        assert scored and not trained & scored
    Path("test.txt").write_text("p00")
    with pytest.raises(BenchkitError, match="'p00' shares a picture with training pair 'p00 copy'"):
        prepare_pairs("leaky", *folders, test_list=Path("test.txt"))


def test_a_turned_file_is_stored_upright(folders):
    upright = read_image(folders[0] / "p00.png")
    turned = pyvips.Image.new_from_buffer((folders[0] / "p00.png").read_bytes(), "").rot270().copy()
    turned.set_type(pyvips.GValue.gint_type, "orientation", 6)
    turned.tiffsave(folders[0] / "p00.tif")
    (folders[0] / "p00.png").unlink()
    dataset = prepare_pairs("tiny", *folders, test_fraction=0)
    assert torch.equal(dataset.read(dataset.manifest.splits["train"][0].input), upright)


def test_prophoto_inputs_keep_their_codes_and_targets_become_srgb(shared, folders):
    photo = shared / "data/photos/prophoto16.tif"
    for folder in ("a", "b", *folders):
        Path(folder).mkdir(exist_ok=True)
        shutil.copy(photo, folder)
    dataset = prepare_pairs("wide", Path("a"), Path("b"), test_fraction=0)
    [pair] = dataset.manifest.splits["train"]
    assert dataset.manifest.input.encoding == "prophoto"
    assert np.array_equal(dataset.read(pair.input).permute(1, 2, 0), pyvips.Image.new_from_file(photo).numpy())
    assert torch.equal(dataset.read(pair.target), read_image(photo))
    with pytest.raises(BenchkitError, match=r"is srgb but prophoto16\.tif is prophoto"):
        prepare_pairs("mixed", *folders)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "input/p05.png has no partner in target"),
        (lambda path: path.write_bytes(b""), "target/p05.png is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "target/p05.png is truncated"),
        (lambda path: write_png(path, read_image(path).transpose(1, 2)), "is 53×36 but target/p05.png is 36×53"),
    ],
)
def test_a_bad_file_is_named_and_the_old_dataset_stays(cli, tiny, spoil, message):
    spoil(Path("target/p05.png"))
    assert message in cli.error(f"{PREPARE} --overwrite")
    assert open_dataset("tiny") == tiny
    assert prepared_names() == ["tiny"]


def test_a_different_dataset_is_replaced_only_on_request(cli, tiny):
    assert cli.json(f"{PREPARE} --test-fraction 0.25")["fingerprint"] == tiny.manifest.fingerprint
    assert "--overwrite" in cli.error(f"{PREPARE} --test-fraction 0.5")
    assert cli.json(f"{PREPARE} --test-fraction 0.5 --overwrite")["splits"] == {"train": 6, "test": 6}


def test_what_a_killed_prepare_left_is_no_dataset(tiny, folders):
    tiny.folder.rename(tiny.folder.with_name(".tiny.partial"))
    assert prepared_names() == []
    assert prepare_pairs("tiny", *folders, test_fraction=0.25) == tiny


def test_a_changed_file_is_named_and_its_remedy_mends_it(cli, tiny):
    first, second, *_ = tiny.manifest.splits["test"]
    shutil.copy(tiny.folder / second.target.path, tiny.folder / first.target.path)
    with pytest.raises(BenchkitError, match=f"{first.name}.png is missing or has changed; repeat the command"):
        tiny.read_pair(first)
    cli(f"{PREPARE} --test-fraction 0.25")
    assert torch.equal(tiny.read(first.target), read_image(Path("target", f"{first.name}.png")))


def test_a_damaged_manifest_is_named_and_its_remedy_works(cli, tiny):
    path = tiny.folder / "manifest.json"
    path.write_text(path.read_text().replace('"p00"', '"p01"'))
    for command in ("audit tiny", f"{PREPARE} --test-fraction 0.25"):
        assert f"{path} is damaged; move {tiny.folder} elsewhere" in cli.error(command)
    tiny.folder.rename("elsewhere")
    assert cli.json(f"{PREPARE} --test-fraction 0.25")["fingerprint"] == tiny.manifest.fingerprint


@pytest.mark.parametrize("name", ["../up", ".hidden", "a/b", ""])
def test_a_name_cannot_leave_the_folder(cli, folders, name):
    assert "cannot name a dataset" in cli.error("prepare pairs --input input --target target --name", name, status=2)


def test_the_demo_data_is_seeded_and_keeps_photos_apart(monkeypatch):
    monkeypatch.setattr("benchkit.data.synthetic.CROPS", {"astronaut": 2, "rocket": 2, "coffee": 2})
    dataset = prepare_demo()
    train, test = ({pair.name.split("-")[0] for pair in pairs} for pairs in dataset.divide("test"))
    assert (train, test) == ({"astronaut"}, {"rocket", "coffee"})
    assert dataset.manifest.synthetic and dataset.groups("test") == [0, 0, 1, 1]
    assert prepare_demo().manifest.fingerprint == dataset.manifest.fingerprint
