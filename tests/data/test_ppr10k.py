"""PPR10K in miniature: several archives, masks, groups and augmented inputs."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import pyvips
import torch

import benchkit
from benchkit.data.cards import find_card
from benchkit.data.dataset import halves, open_dataset
from benchkit.data.prepare.card import prepare_card
from benchkit.errors import BenchkitError
from benchkit.experiments.folds import views_of
from tests.data.files import encoded, under, write, zipped
from tests.pictures import smooth_picture

# As text, 2 and 999 come after the test groups, and 10 before them.
TRAIN = ["0_0", "0_1", "10_0", "10_1", "2_0", "2_10", "999_0", "1355_0"]
TEST = ["1356_0", "1356_1", "1680_0"]
SIZE = 16, 24


def mask_png(height, width):
    """People in the left half."""
    levels = np.tile((np.arange(width) < width / 2).astype(np.uint8) * 255, (height, 1))
    return pyvips.Image.new_from_array(levels).pngsave_buffer()


@cache
def folder(kind):
    photos = {name: smooth_picture(*SIZE, seed) for seed, name in enumerate(TRAIN + TEST)}
    if kind == "masks":
        return {f"{name}.png": mask_png(*SIZE) for name in photos}
    if kind == "augmented":
        variants = {f"{n}_{k}.tif": encoded(photos[n] * (0.5 + k / 20), ".tif", 16) for n in TRAIN for k in (1, 2)}
        return variants | {f"{name}.tif": folder("source")[f"{name}.tif"] for name in TRAIN}
    gain, bits = {"source": (0.5, 16), "target_a": (1, 8), "target_b": (0.9, 8), "target_c": (0.8, 8)}[kind]
    return {f"{name}.tif": encoded(photo * gain, ".tif", bits) for name, photo in photos.items()}


def side_by_side(masks="masks"):
    return under("source", folder("source")) | under("target_a", folder("target_a")) | under(masks, folder("masks"))


def as_the_authors(files):
    return {("val/" if Path(path).stem in TEST else "train/") + path: content for path, content in files.items()}


def prepared(*given, card="ppr10k-a", name=None, limit=None, **settings):
    return prepare_card(card, [*map(Path, given)], name, limit, settings, False, False)


def names(pairs):
    return {pair.name for pair in pairs}


def serve(internet, card="ppr10k-a", wrapped=False):
    for archive in find_card(card).downloads[0].archives:
        kind = archive.name.removesuffix(".zip").removesuffix("_360p")
        internet.add_drive_file(
            archive.url.split("/")[-2], zipped(under(kind, folder(kind)) if wrapped else folder(kind))
        )


@pytest.mark.parametrize(("expert", "wrapped", "ranges"), [("a", False, True), ("b", True, True), ("c", False, False)])
def test_an_expert_is_three_archives(internet, expecting, capsys, monkeypatch, expert, wrapped, ranges):
    asked = []
    monkeypatch.setattr(
        "benchkit.data.sources.downloads.check_space", lambda _, size, __: asked.append((size, len(internet.seen)))
    )
    serve(internet, card := f"ppr10k-{expert}", wrapped)
    internet.honours_ranges = ranges
    expecting(train=len(TRAIN), test=len(TEST), augmented=16)
    data = prepared(card=card)
    assert (names(data.manifest.splits["train"]), names(data.manifest.splits["test"])) == ({*TRAIN}, {*TEST})
    assert (data.manifest.published_as, data.manifest.augmented) == (card, False)
    first = data.manifest.splits["test"][0]
    assert (data.folder / first.target.path).read_bytes() == folder(f"target_{expert}")["1356_0.tif"]
    assert (first.group, data.read_mask(first)[0, 0].tolist()) == ("1356", [255] * 12 + [0] * 12)
    assert "Together about 16.8 GB" in capsys.readouterr().err
    assert asked[0] == (pytest.approx(16.8e9, rel=0.01), 0)


def test_a_missing_archive_is_named_before_any_picture_is_fetched(internet, monkeypatch):
    monkeypatch.setattr("benchkit.data.sources.downloads.check_space", lambda *_: None)
    serve(internet)
    del internet.files["1_cEuGXT_Yh8itZwxlvIeLM-oNkaG_CQr"]
    with pytest.raises(BenchkitError, match=r"^masks_360p.zip could not be had: .* --from PATH`$"):
        prepared()
    assert not [*Path("home").rglob("*.members/*")]


def test_every_layout_is_one_dataset():
    write(side_by_side(), "adaint")
    write({"all.zip": zipped(side_by_side("masks_360p")), "authors.zip": zipped(as_the_authors(side_by_side()))})
    write({f"{kind}.zip": zipped(folder(kind)) for kind in ("source", "target_a", "target_b")}, "zips")
    write({"masks_360p.zip": zipped(under("masks", folder("masks")))}, "zips")
    write({path: each for path, each in side_by_side().items() if "masks" not in path}, "unpacked")
    write({"masks_360p.zip": zipped(folder("masks")), "source.zip": zipped(folder("source"))}, "unpacked")
    ways = [["adaint"], ["all.zip"], ["authors.zip"], ["zips"], [*Path("zips").iterdir()], ["unpacked"]]
    assert len({prepared(*given, name=f"n{n}").manifest.fingerprint for n, given in enumerate(ways)}) == 1


def test_a_group_in_both_folders_goes_by_its_number(capsys):
    files = as_the_authors(side_by_side())
    write({path.replace("val/", "train/") if "1356_1" in path else path: each for path, each in files.items()}, "d")
    assert names(prepared("d").manifest.splits["test"]) == {*TEST}
    assert "1 pairs leave the split of their folder" in capsys.readouterr().err


@pytest.mark.parametrize(("lacking", "said"), [("masks", "no masks .* masks_360p"), ("target_a", "a folder target_a")])
def test_a_missing_folder_is_named(lacking, said):
    write({path: each for path, each in side_by_side().items() if not path.startswith(lacking)}, "d")
    with pytest.raises(BenchkitError, match=said):
        prepared("d")


def test_masks_that_are_missing_larger_or_turned(capsys):
    files = side_by_side() | {"masks/0_1.png": mask_png(160, 240), "masks/2_0.png": mask_png(24, 16)}
    del files["masks/0_0.png"]
    write(files | under("source_aug_6", folder("augmented")), "d")
    data = prepared("d")
    assert data.manifest.partial and data.manifest.rejected["0_0"] == "it has no mask"
    assert "is 16×24 but its photo is 24×16" in data.manifest.rejected["2_0"]
    assert names(data.manifest.splits["train"]).isdisjoint({"0_0", "0_0_1", "2_0", "2_0_1"})
    # The cubic reaches one pixel into the background, and its negative lobe no further.
    assert data.read_mask(data.manifest.splits["train"][0])[0, 0].tolist() == [255] * 13 + [0] * 11
    assert "Resized 1 of the masks" in capsys.readouterr().err


def test_augmented_inputs_train_and_are_never_scored(expecting):
    expecting(train=len(TRAIN), test=len(TEST), augmented=16)
    write(side_by_side() | under("source_aug_6", folder("augmented")), "adaint")
    authors = as_the_authors(side_by_side()) | under("train/source_aug", folder("augmented"))
    write({path: each for path, each in authors.items() if not path.startswith("train/source/")}, "authors")
    data, plain = prepared("adaint"), prepared("adaint", augmented=False)
    assert prepared("authors", name="authors").manifest.fingerprint == data.manifest.fingerprint
    assert data.manifest.fingerprint != plain.manifest.fingerprint
    assert (data.manifest.augmented, data.manifest.partial, plain.manifest.augmented) == (True, False, False)
    assert data.manifest.counts() == {"train": 24, "test": 3} and len([*data.folder.glob("train/target/*")]) == 8
    by_name = {pair.name: pair for pair in data.manifest.splits["train"]}
    assert (by_name["2_10_1"].target, by_name["2_10_1"].mask) == (by_name["2_10"].target, by_name["2_10"].mask)
    assert data.divide("val")[1] == plain.divide("val")[1]
    for trained, scored in [data.divide("val"), *(view.divide("test") for view in views_of(data, "train", 2))]:
        assert {pair.group for pair in trained}.isdisjoint(pair.group for pair in scored)
        assert not any(pair.variant_of for pair in scored) and len(trained) == 3 * (8 - len(scored))
    assert len({*zip((pair.group for pair in by_name.values()), halves([*by_name.values()]), strict=True)}) == 5
    assert prepared("adaint", name="few", limit=2).manifest.counts() == {"train": 6, "test": 2}


def test_masks_reach_a_loop_of_the_users_own():
    write(side_by_side(), "d")
    prepared("d")
    *_, mask = benchkit.torch_dataset("ppr10k-a", "test", patch=4, masks=True)[0]
    assert torch.equal(mask, torch.tensor([1.0, 1, 0, 0]).expand(1, 4, 4))


@pytest.mark.slow
def test_hugging_face_gets_masks_and_groups():
    write(side_by_side(), "d")
    prepared("d")
    row = benchkit.load_dataset("ppr10k-a")["test"][0]
    assert (row["group"], row["mask"].shape, row["input"].dtype) == ("1356", SIZE, np.uint16)


def test_the_recipe_trains_and_its_row_has_all_five_measures(cli):
    write(side_by_side() | under("source_aug_6", folder("augmented")), "d")
    assert "24 training (16 of them augmented) and 3 test pairs in 7 groups, with masks" in cli(
        "prepare ppr10k-a --from d"
    )
    small = "--set epochs=1 --set augment.resize=16 --set model.pooled=64 --set model.size=5 --set validate.metric=glc"
    result = cli.json(f"run --method lut3d --recipe ppr10k {small}")
    assert result["ranked"] and result["dataset"]["augmented"]
    assert 0 < result["mean"]["psnr_hc"] - result["mean"]["psnr"] < 6.03 and result["mean"]["glc"] > 0
    Path(open_dataset("ppr10k-a").folder, "test/mask/1680_0.png").write_bytes(mask_png(8, 8))
    assert "mask/1680_0.png is missing or has changed" in cli.attempt("audit ppr10k-a").err
