import re
import shutil
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchkit.records.runs import read_evaluations
from benchkit.reporting.figures.comparison import detailed_places, typical
from benchkit.reporting.figures.plate import PAGE_HEIGHT, Photo, Plate, Zoom
from benchkit.reporting.figures.trust import is_users_own
from tests.pictures import write_pairs

OWN = """import torch
from os import system
class Gain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.rand(3, 1, 1) + 0.5)
    def forward(self, image):
        return image * self.gain
"""
TRAIN = "run --method mine:Gain --dataset tiny --recipe fast --set epochs=1 --set augment.resize=32"
COMPARE = "report compare --out figure.pdf"


def evaluation_of(result):
    return read_evaluations([Path(result["path"])])[0]


def test_a_users_seeds_stand_beside_outside_outputs_under_their_own_scores(cli, tiny, users_module):
    users_module(OWN)
    seeds = [evaluation_of(cli.json(f"{TRAIN} --name ours --seed {seed}")) for seed in (1, 2)]
    cli("score input --dataset tiny --name theirs")
    for option, run in zip(("", "--seed 2"), seeds, strict=True):
        shown = cli.json(f"{COMPARE} --row theirs --row ours=Ours --photos 2 {option}")
        scored = dict(zip(run.scores.images, run.scores.psnrs(), strict=True))
        assert shown["rows"][1]["scores"]["psnr"] == [scored[image["name"]] for image in shown["images"]]
        assert f"Seed {run.seed} is shown for Ours." in shown["caption"] and "†" in shown["caption"]
    content = Path("figure.pdf").read_bytes()
    assert re.search(rb"/MediaBox \[ 0 0 495 ", content) and b"/FontFile2" in content and b"/Type3" not in content
    assert "has no seed 3" in cli.error(f"{COMPARE} --row ours --seed 3", status=2)

    users_module(OWN + "UNUSED = 1\n")
    outcome = cli.attempt(f"{COMPARE} --row ours")
    assert outcome.status == 0 and "has changed since" in outcome.err


def test_a_picture_is_not_shown_under_a_score_that_it_no_longer_earns(cli, tiny, users_module):
    users_module(OWN)
    cli(f"{TRAIN} --name ours")
    users_module(OWN.replace("image * self.gain", "image * self.gain * 0.99"))
    del sys.modules["mine"]
    outcome = cli.attempt(f"{COMPARE} --row ours")
    assert outcome.status == 1 and "restore the code" in outcome.err and not Path("figure.pdf").exists()


def test_each_photo_comes_from_its_own_fold(cli, tiny, users_module):
    users_module(OWN)
    run = evaluation_of(cli.json(f"{TRAIN} --name ours --folds 2 --set optimizer.lr=0.3 --set batch_size=1"))
    assert len(cli.json(f"{COMPARE} --row ours --photos 12 --zoom none --width 2")["images"]) == 12
    assert len(cli.json("report curves --row ours")["trainings"]) == 2
    assert cli.json("report gallery --method mine:Gain")["files"]
    shutil.copy(run.folder / "fold-1/weights.safetensors", run.folder / "fold-2")
    assert "have changed since" in cli.attempt(f"{COMPARE} --row ours --photos 12 --zoom none").err


def test_only_code_defined_in_the_users_own_files_is_run(cli, tiny, users_module):
    users_module(OWN)
    run = evaluation_of(cli.json(TRAIN))
    (run.folder / "brought.py").write_text("open('imported', 'w')\nclass Net: ...")
    brought = ".".join([*run.folder.relative_to(Path.cwd()).parts, "brought:Net"])
    assert is_users_own("mine:Gain")
    assert not any(map(is_users_own, ["os:getcwd", "mine:system", "mine:torch.load", "absent:Net", brought]))
    assert not Path("imported").exists()
    run.model_copy(update={"method": "os:mkdir", "origin": "no training", "model": {"path": "made"}}).save(run.file)
    assert "not defined in your own files" in cli.error(f"{COMPARE} --row", run.folder) and not Path("made").exists()


def test_named_photos_take_their_zooms_and_bad_requests_are_refused(cli, tiny, tmp_path):
    cli("run --method auto --dataset tiny --name auto")
    first, second, _ = (pair.name for pair in tiny.divide("test")[1])
    options = f"--row auto --image {second}.png --image {first} --zoom 0,1,8,9 --zoom 2,3,10,5"
    shown = cli.json(f"report compare --out figure.png {options} --width 3.25")
    assert shown["images"] == [{"name": second, "zooms": [[0, 1, 8, 9]]}, {"name": first, "zooms": [[2, 3, 10, 5]]}]
    assert Image.open("figure.png").width >= 3.25 * 300

    cli("prepare pairs --name other --input {} --target {}".format(*write_pairs(tmp_path / "other", count=10)))
    cli("run --method identity --dataset other --name elsewhere")
    refusals = {
        "--row elsewhere": "not scored on the same data",
        "--zoom 0,0,9000,9": "reaches outside",
        "--zoom 0,0,0,9": "is no box",
        "--image absent": "is not among",
        "--photos 4": "only 3 photos",
        "--metric niqe": "not every row",
        "--out figure.jpg": ".pdf or .png",
    }
    for option, cause in refusals.items():
        assert cause in cli.error(f"{COMPARE} --row auto {option}", status=2)
    Path("figure.pdf").write_text("mine")
    assert "is in the way" in cli.error(f"{COMPARE} --row auto") and Path("figure.pdf").read_text() == "mine"


@given(st.integers(1, 40), st.data())
def test_the_picked_photos_are_distinct_and_spread_evenly(total, data):
    count = data.draw(st.integers(1, total))
    ranks = [int(name) for name in typical({str(rank): -rank for rank in range(total)}, count)]
    assert len({*ranks}) == count
    assert all(abs(rank + 0.5 - (share + 0.5) * total / count) <= 0.5 for share, rank in enumerate(ranks))


@given(st.integers(11, 300), st.integers(11, 300))
def test_found_zooms_lie_within_the_photo(height, width):
    zooms = detailed_places(torch.rand(3, height, width))
    assert all(0 <= x <= width - across and 0 <= y <= height - down for x, y, across, down in zooms)


def test_found_zooms_hold_the_detail():
    target = torch.zeros(3, 320, 480)
    target[:, 20:60, 400:440], target[:, 200:240, 50:90] = torch.rand(2, 3, 40, 40)
    left, right = detailed_places(target)
    assert (10 <= left.x <= 50, 160 <= left.y <= 200, 360 <= right.x <= 400, right.y <= 20) == (True,) * 4


@pytest.mark.parametrize(("rows", "size"), [(2, (40, 60)), (6, (60, 40)), (7, (60, 40)), (10, (40, 60))])
def test_nothing_overlaps_or_leaves_the_page(rows, size):
    photo = Photo("a_photo_with_a_long_name_0001", *size, [Zoom(0, 0, 8, 8), Zoom(9, 9, 4, 12)])
    headings = ["Input", *(f"A method with a long name [{n}]" for n in range(rows)), "Target"]
    plate = Plate(headings, [photo], ["PSNR", "SSIM", "LPIPS"], 6.875)
    image, scores = torch.rand(3, size[1], size[0]), [("25.00", True), ("0.900", True), ("0.100", True)]
    panels = [plate.panel(photo, image), *[plate.panel(photo, image, scores)] * rows, plate.panel(photo, image)]
    figure = plate.draw([panels], "png")
    figure.set_dpi(300)
    figure.draw_without_rendering()
    boxes = [each.get_window_extent().padded(-1) for each in (*figure.axes[0].images, *figure.axes[0].artists)]
    assert plate.height <= PAGE_HEIGHT and all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert torch.equal(panels[0].insets[0][:, 0, 0], (image[:, 0, 0] * 255).round().byte())


def test_a_dataset_without_targets_is_compared_by_a_users_metric(cli, folders, users_module):
    users_module("def light(output):\n    return output.mean()\nlight.higher_is_better = True\n")
    cli("prepare unpaired --name loose --input {} --target {}".format(*folders))
    for method in ("auto", "identity"):
        cli(f"run --method {method} --dataset loose --metric mine:light --name {method}")
    shown = cli.json(f"{COMPARE} --row auto --row identity --photos 1")
    assert [*shown["rows"][0]["scores"]] == ["mine:light"] and "in the order of their names" in shown["caption"]
