from pathlib import Path

import pytest
import tifffile
import torch

from benchkit.data.alignment import misalignment, resize
from benchkit.errors import BenchkitError
from benchkit.imaging.raw import develop, tone_curve
from benchkit.ops import to_float
from tests.pictures import smooth_picture
from tests.raws import dng

LIGHT = smooth_picture(48, 64) * 0.8 + 0.05


def developed(content, **options):
    return to_float(develop(content, Path("photo.dng"), **options))


@pytest.mark.parametrize("baseline", [0, 1.5])
def test_colours_are_those_that_were_shot(baseline):
    expected = tone_curve(LIGHT, baseline)
    assert (developed(dng(LIGHT, border=(7, 5, 9, 11), baseline=baseline)) - expected).abs().mean() < 0.002


def test_the_curve_keeps_black_and_white_and_brings_a_metered_grey_to_the_middle():
    assert tone_curve(torch.tensor([0, 0.1, 1])).tolist() == pytest.approx([0, 0.46, 1], abs=0.01)
    torch.testing.assert_close(tone_curve(torch.tensor(0.001), 1), tone_curve(torch.tensor(0.002)), rtol=0.01, atol=0)


def test_a_dark_photo_stays_dark():
    assert developed(dng(LIGHT / 16)).mean() < developed(dng(LIGHT)).mean() / 2


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_it_is_cropped_and_then_turned(orientation, turns):
    upright = developed(dng(LIGHT, border=(14, 10, 2, 4)))
    assert torch.equal(developed(dng(LIGHT, (14, 10, 2, 4), orientation)), upright.rot90(turns, (1, 2)))


def test_xyz_s_y_is_luminance():
    green, blue = (torch.eye(3)[channel, :, None, None].expand(3, 48, 64) / 2 for channel in (1, 2))
    assert [int(developed(dng(each), output="xyz")[:, 20, 20].argmax()) for each in (green, blue)] == [1, 2]


def test_a_real_photo_looks_like_adobe_s_preview_of_it(shared):
    path = shared / "data/photos/sample_1mp.dng"
    pixels, preview = develop(path.read_bytes(), path), torch.from_numpy(tifffile.imread(path, key=0)).permute(2, 0, 1)
    assert (pixels.shape, pixels.dtype) == ((3, 338, 600), torch.uint16)
    small = resize(pixels, preview.shape[1:])
    assert misalignment(small, preview) is None
    assert (to_float(small) - to_float(preview)).mean((1, 2)).abs().max() < 0.05


def test_a_real_chart_has_its_colours_in_place(shared):
    pixels = developed((shared / "data/photos/colorchart.dng").read_bytes())
    assert pixels.shape == (3, 1156, 1734)
    assert [int(pixels[:, 810:830, x : x + 20].mean((1, 2)).argmax()) for x in (700, 810, 920)] == [2, 1, 0]


@pytest.mark.parametrize("content", [b"", b"not a raw file" * 99, dng(LIGHT)[:100], dng(LIGHT)[:3000]], ids=range(4))
def test_a_bad_file_gets_one_line(content, capfd):
    with pytest.raises(BenchkitError, match=r"photo\.dng is truncated, damaged or not a raw file"):
        developed(content)
    assert capfd.readouterr().err == ""


def test_too_many_pixels_are_refused_before_they_are_read():
    Path("photo.dng").write_bytes(dng(LIGHT))
    with tifffile.TiffFile("photo.dng", mode="r+") as file:
        for name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages.first.tags[name].overwrite(20_000)
    with pytest.raises(BenchkitError, match="more than 250 megapixels"):
        developed(Path("photo.dng").read_bytes())
