"""The commands agree on what a picture is."""

import math
import sys
from pathlib import Path

import pytest

from benchkit.imaging.files import read_image
from tests.imaging.specimens import RGB, saved

KINDS = {"a.png": "PNG", "b.bmp": "BMP", "c.avif": "AVIF", "d.heic": "HEIF", "e.jfif": "JPEG", "f.jpg": "TIFF"}
if sys.platform == "linux":  # Other systems have no such names.
    KINDS["caf\udce9.bmp"] = "BMP"


@pytest.fixture(autouse=True)
def pairs(isolated):
    for folder, samples in {"input": RGB - 20, "target": RGB}.items():
        Path(folder).mkdir()
        for name, kind in KINDS.items():
            Path(folder, name).write_bytes(saved(kind, samples))


def test_enhance_gives_each_the_picture_that_scoring_sees(cli):
    photos = cli.json("enhance input --out out --method identity --format png")["photos"]
    assert len(photos) == len(list(Path("out").glob("*.png"))) == len(KINDS)
    for name in KINDS:
        assert read_image(Path("out", name).with_suffix(".png")).equal(read_image(Path("input", name)))


def test_score_and_prepare_count_them_all(cli):
    scored = cli.json("score input target")
    cli("prepare pairs --name mixed --input input --target target --test-fraction 1")
    run = cli.json("run --method identity --dataset mixed")
    assert scored["count"] == run["count"] == len(KINDS)
    assert scored["mean"]["psnr"] == run["mean"]["psnr"] == pytest.approx(20 * math.log10(255 / 20), abs=0.05)
