"""Folders as people have them. Every picture is used, named in a note, or the cause of a refusal."""

import os
import shutil
from math import log10
from pathlib import Path
from statistics import fmean

import pillow_heif
import pytest
import torch
from PIL import Image

import benchkit
from benchkit.data.audit import audit
from benchkit.data.dataset import open_dataset
from benchkit.data.name_lists import known_names
from benchkit.errors import BenchkitError
from benchkit.imaging.files import read_image
from benchkit.imaging.folders import pictures_in
from tests.data.files import encoded, write
from tests.pictures import smooth_picture, write_png

PREPARE = "prepare pairs --name data --input input --target target"
LATIN_1 = os.fsdecode(b"caf\xe9")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links")


def put(name, scene=0, level=1):
    write({name: encoded(smooth_picture(24, 32, scene) * level, ".png")})


def put_pairs(*names, inputs="input", targets="target"):
    for scene, name in enumerate(names):
        put(f"{inputs}/{name}.png", scene, 0.5)
        put(f"{targets}/{name}.png", scene)


def names(pairs):
    return [pair.name for pair in pairs]


@posix_only
def test_the_walk_follows_links_and_tells_what_it_does_not_use(capsys):
    litter = ["._a.jpg", ".DS_Store", "Thumbs.db", "__MACOSX/a.jpg", ".cache/a.jpg", ".b.jpg", "@eaDir/a.jpg"]
    write(dict.fromkeys(["a.jpg", "b/c/d.HEIC", "notes.txt", "b/a.xmp", "out/a.jpg", *litter], b""), "top")
    write({"far/e.bmp": b"", "sibling.jpg": b""})
    for link, to in {"f.png": "a.jpg", "linked": "../far", "b/loop": "..", "up": "..", "gone": "x", "o": "o"}.items():
        Path("top", link).symlink_to(to)
    Path("far/back").symlink_to("../top")
    os.mkfifo("top/pipe.jpg")
    found = pictures_in(Path("top"), [Path("top/out").resolve()])
    assert [str(path) for path in found.pictures] == ["top/a.jpg", "top/b/c/d.HEIC", "top/f.png", "top/linked/e.bmp"]
    assert list(found.unreadable) == [Path("top/gone"), Path("top/o")]
    assert capsys.readouterr().err.splitlines() == [
        "Passing over 3 other files in top: .jpg, .txt, .xmp",
        "Passing over 2 hidden items such as top/.b.jpg.",
        "Passing over 3 circular links such as top/b/loop.",
    ]
    with pytest.raises(BenchkitError, match="top/gone is a link to nothing"):
        found.complete()


def test_an_unreadable_subfolder_stops_a_score_but_not_the_walk(cli, monkeypatch):
    def iterdir(path, usual=Path.iterdir):  # Permissions would not stop root.
        if path.name == "locked":
            raise PermissionError(13, "Permission denied")
        return usual(path)

    put_pairs("locked/a", "z")
    monkeypatch.setattr(Path, "iterdir", iterdir)
    assert pictures_in(Path("input")).pictures == [Path("input/z.png")]
    assert "locked cannot be read (Permission denied)" in cli.error("score input target")


def test_every_format_counts(cli):
    put_pairs("a", "b", "c", "d")
    whole = cli.json("score input target")
    for name, suffix in (("b", ".bmp"), ("c", ".ppm")):
        Image.open(f"input/{name}.png").save(f"input/{name}{suffix}")
        Path(f"input/{name}.png").unlink()
    Path("input/d.png").rename("input/d")
    write({"input/a.dng": b"the raw file of a.png"})
    assert "Passing over the raw file" in cli.attempt("score input target").err
    assert cli.json("score input target") == whole
    assert cli.json(f"{PREPARE} --test-fraction 0")["splits"]["train"] == 4


@pytest.mark.parametrize("suffix", [".bmp", ".avif", ".heic", ".jfif"])
def test_the_mean_is_over_all_five_pairs(cli, suffix):
    errors = {"a.png": 1, "b.png": 4, f"c{suffix}": 20, f"d{suffix}": 30, f"trip/e{suffix}": 40}
    for name, error in errors.items():
        for folder, level in (("input", 100 + error), ("target", 100)):
            path, picture = Path(folder, name), Image.new("RGB", (32, 24), (level,) * 3)
            path.parent.mkdir(parents=True, exist_ok=True)
            (pillow_heif.from_pillow(picture) if path.suffix == ".heic" else picture).save(path, quality=100)
    result = cli.json("score input target")
    assert result["count"] == 5
    assert result["mean"]["psnr"] == pytest.approx(fmean(20 * log10(255 / e) for e in errors.values()), abs=1e-3)
    assert cli.json(f"{PREPARE} --test-fraction 0")["splits"]["train"] == 5


@pytest.mark.parametrize("command", ["score input target", PREPARE, PREPARE.replace("pairs", "unpaired")])
def test_an_extra_page_is_told_of(cli, command):
    put_pairs("a", "b")
    Path("input/b.png").unlink()
    Image.new("RGB", (32, 24)).save("input/b.tif", save_all=True, append_images=[Image.new("RGB", (32, 24), "red")])
    status, _, err = cli.attempt(command)
    assert status == 0 and "b.tif has 2 pages" in err


def test_subfolders_named_train_and_test_are_the_split(cli):
    put_pairs("Train/1", "Train/2", "Train/3", "Test/1", "Test/2")
    assert "the 2 pairs in the subfolder 'test'" in cli.attempt(PREPARE).err
    assert names(open_dataset("data").manifest.splits["test"]) == ["Test/1", "Test/2"]
    assert cli.json(f"{PREPARE} --test-fraction 0.2 --overwrite")["splits"] == {"train": 4, "test": 1}


def test_series_share_targets_only_if_they_show_them(cli, photos):
    for index in range(2):
        write_png(Path(f"target/{index}.png"), photos(index)[1])
        for series in ("under", "over"):
            write_png(Path(f"input/{series}/{index}.png"), photos(index)[0])
    assert "4 pairs share 2 targets" in cli.attempt("score input target").err
    for index in range(2):
        write_png(Path(f"input/over/{index}.png"), photos(index + 2)[0])
    assert "have like names but show different things" in cli.error("score input target")


@pytest.mark.parametrize(("inputs", "targets"), [("top", "top/edited"), ("top/before", "top"), (".", "edited")])
def test_one_folder_may_lie_in_the_other(cli, inputs, targets):
    put_pairs("a", "trip/b", inputs=inputs, targets=targets)
    for _ in ("first", "with the dataset inside the folder too"):
        assert cli.json("score", inputs, targets)["images"] == ["a", "trip/b"]
        result = cli.json("prepare unpaired --name data --input", inputs, "--target", targets)
        assert result["splits"] == {"input": 2, "target": 2}
    assert [*benchkit.load_dataset("data")["train"]["name"][:2]] == ["a", "trip/b"]


@pytest.mark.parametrize("line", ["trip/a", "Trip/A.png", r"trip\a.png", '"trip/a",', "/photos/input/trip/a.png"])
def test_a_list_may_name_a_pair_in_a_subfolder(line):
    assert known_names(line.encode(), "list", ["a", "trip", "trip/a", "home/a"]) == {"trip/a"}


@pytest.mark.parametrize("folder", ["trip", LATIN_1])
def test_subfolders_and_any_name_last_from_preparing_to_saved_outputs(cli, folder):
    try:
        put_pairs("a", f"{folder}/a", inputs=f"{folder}-in", targets=f"{folder}-out")
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    name = f"{folder.replace(LATIN_1, 'caf%E9')}/a"
    Path("test.txt").write_text(name)
    cli("prepare pairs --name data --test-list test.txt --input", f"{folder}-in", "--target", f"{folder}-out")
    assert names(open_dataset("data").manifest.splits["test"]) == [name]
    cli("run --method identity --dataset data --save-outputs")
    [saved] = Path("runs").glob("*/outputs/*")
    assert pictures_in(saved).pictures == [saved / f"{name}.png"]
    scores = [cli.json("score --dataset data --name x", each)["per_image"]["psnr"] for each in (saved, f"{folder}-in")]
    assert scores[0] == scores[1] == cli.json("score", f"{folder}-in", f"{folder}-out")["per_image"]["psnr"][1:]
    assert "2 pairs" in cli("score", f"{folder}-in", f"{folder}-out")


def test_a_folder_has_no_split_to_choose(cli):
    assert "has no splits" in cli.error("score input target --split val", status=2)


def test_when_nothing_pairs_both_sides_are_shown(cli):
    put("input/sea.png")
    put("target/sky.png")
    assert f"like {Path('input/sea.png')} and {Path('target/sky.png')}" in cli.error(PREPARE)


def test_numbers_that_fit_by_chance_are_found_out_by_the_pictures(cli, photos):
    for index in range(3):
        write_png(Path(f"input/low0000{index}.png"), photos(index)[0])
        write_png(Path(f"target/normal{index}.png"), photos(index)[1])
        write_png(Path(f"others/DSC_{index}.png"), photos(index + 1)[1])
    assert "such as 'low00000' with 'normal0'" in cli.attempt("score input target").err
    assert "have like names but show different things" in cli.error("score input others")


def test_outputs_are_found_under_other_names_unless_that_is_unclear(cli, tiny):
    command = "score out --dataset tiny --name x"
    first, *_ = tested = names(tiny.manifest.splits["test"])
    for name in [*tested, tiny.manifest.splits["train"][0].name]:
        write({f"out/{name}_enhanced.png": Path(f"input/{name}.png").read_bytes()})
    assert cli.json(command)["per_image"] == cli.json("score input --dataset tiny --name x")["per_image"]
    assert "Passing over the picture" in cli.attempt(command).err
    shutil.copy(f"target/{first}.png", f"out/{first}_gt.png")
    assert f"may both be the output for {first!r}" in cli.error(command)


@pytest.fixture(params=["{}_{}", "{}/{}"])
def exposures(request):
    for scene in range(10):
        put(f"target/{scene}.png", scene)
        for stop in range(3):
            put(f"input/{request.param.format(scene, stop)}.png", scene, 0.8 / 2**stop)


def test_a_shared_target_is_stored_once_and_its_pairs_stay_together(cli, exposures):
    assert "30 pairs share 10 targets" in cli.attempt(f"{PREPARE} --test-fraction 0.2").err
    dataset = open_dataset("data")
    assert sorted(path.name for path in dataset.folder.glob("*/target/*")) == [f"{n}.png" for n in range(10)]
    for split in ("test", "val"):
        trained, scored = ({pair.name[0] for pair in pairs} for pairs in dataset.divide(split))
        assert not trained & scored and len({*dataset.groups(split)}) == len(scored) > 0
    for pair in dataset.manifest.splits["test"]:
        assert torch.equal(dataset.read(pair.target), read_image(Path(f"target/{pair.name[0]}.png")))
    inputs, targets = ([file.path.split("/")[2][0] for file in side] for side in dataset.unpaired("test"))
    assert (len(inputs), len(targets)) == (12, 4) and not {*inputs} & {*targets}
    assert "repeated" not in {finding.kind for finding in audit([dataset])}
    assert "6 test, which share 10 targets." in cli("audit data")
    assert cli.json(f"{PREPARE} --test-fraction 0.2")["fingerprint"] == dataset.manifest.fingerprint
    assert cli.json("score input target")["count"] == 30


def test_a_list_takes_all_of_a_target_s_pairs_or_none(cli, exposures):
    Path("test.txt").write_text("7.png")
    assert cli.json(f"{PREPARE} --test-list test.txt")["splits"] == {"train": 27, "test": 3}
    Path("test.txt").write_text(names(open_dataset("data").manifest.splits["test"])[0])
    assert "shares a picture with training pair '7" in cli.attempt(f"{PREPARE} --test-list test.txt --overwrite").err
    write({"target/7.png": encoded(smooth_picture(32, 24), ".png")})
    assert "is 32×24 but" in cli.attempt(f"{PREPARE} --overwrite").err
