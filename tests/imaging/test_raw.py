import io
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from PIL.ExifTags import IFD
from scipy.ndimage import map_coordinates

from benchkit.data.alignment import misalignment, resize
from benchkit.errors import BenchkitError
from benchkit.imaging.exif import portable
from benchkit.imaging.files import read_image
from benchkit.imaging.formats import format_of
from benchkit.imaging.raw import develop, tone_curve
from benchkit.imaging.readers.camera import raw_exif
from benchkit.ops import to_float
from tests.imaging.specimens import DEEP, LENS, NORTH, RAW_HEADERS, RGB, Tag, error, read, rewritten, tiff
from tests.pictures import smooth_picture
from tests.raws import behind_a_thumbnail, dng, gain_map, opcode_list

LIGHT = smooth_picture(48, 64) * 0.8 + 0.05
OPCODE_LIST_2, OPCODE_LIST_3 = 51009, 51022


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


@pytest.mark.parametrize("name", ["photo.kdc", "photo.tif", "photo.xyz", "caf\udce9.dng"])
@pytest.mark.parametrize("thumbnail", [False, True])
def test_a_raw_file_is_developed_whatever_its_name(name, thumbnail):
    Path(name).write_bytes(dng(LIGHT, orientation=6, thumbnail=thumbnail))
    assert torch.equal(to_float(read_image(Path(name))), developed(dng(LIGHT, orientation=6)))


@pytest.mark.parametrize("samples", [RGB, DEEP], ids=[8, 16])
@pytest.mark.parametrize("is_marked", [True, False])
def test_a_scanners_finished_picture_is_not_developed(samples, is_marked, capsys):
    tags = [(271, "s", 0, "Nikon"), (272, "s", 0, "LS-5000 ED")]
    assert error(behind_a_thumbnail(samples, "rgb", tags, is_marked), samples, "scan.nef") < 1e-4
    assert error(tiff(samples, extratags=tags), samples, "scan.nef") < 1e-4
    assert capsys.readouterr().err == ""


def listed(tag, *opcodes):
    data = opcode_list(*opcodes)
    return [(tag, 7, len(data), data)]


def test_a_phones_gain_maps_undo_its_lens_shading(capsys):
    gains = 1 + np.random.default_rng(0).random((3, 3, 5)) / 2
    places = np.meshgrid((np.arange(48) + 0.5) / 48 * 2, (np.arange(64) + 0.5) / 64 * 4, indexing="ij")
    shaded = LIGHT / torch.tensor(np.stack([map_coordinates(each, places, order=1) for each in gains]))
    maps = [gain_map(gains[row + column], (row, column, 48, 64)) for row, column in np.ndindex(2, 2)]
    right, phones = developed(dng(LIGHT)), dng(shaded, more_tags=listed(OPCODE_LIST_2, *maps))
    assert (developed(phones) - right).abs().mean() < 2e-4 < 0.02 < (developed(dng(shaded)) - right).abs().mean()
    assert torch.equal(developed(phones, shading=torch.ones(4, 2, 2)), developed(dng(shaded)))
    assert capsys.readouterr().err == ""


def test_other_corrections_are_named(capsys):
    tags = listed(OPCODE_LIST_3, (1, bytes(68)), gain_map(np.ones((2, 2)), (0, 0, 48, 64)))
    assert torch.equal(developed(dng(LIGHT, more_tags=tags)), developed(dng(LIGHT)))
    assert "not applied: GainMap, WarpRectilinear" in capsys.readouterr().err


def test_a_damaged_gain_map_is_refused():
    with pytest.raises(BenchkitError, match="has a damaged OpcodeList2"):
        developed(dng(LIGHT, more_tags=listed(OPCODE_LIST_2, gain_map(np.full((2, 2), np.nan), (0, 0, 48, 64)))))


@pytest.mark.parametrize("kind", RAW_HEADERS)
def test_each_makers_exif_is_found(kind):
    assert format_of(RAW_HEADERS[kind]) == "raw"
    (kept := Image.Exif()).load(portable(raw_exif(RAW_HEADERS[kind])))
    assert (kept[Tag.Make], kept.get_ifd(IFD.Exif), kept.get_ifd(IFD.GPSInfo)) == ("A maker", LENS, NORTH)


def test_a_raw_files_result_has_its_exif_and_is_turned_once():
    result = rewritten(dng(LIGHT, orientation=6), "tif")
    assert read(result).shape == (64, 48, 3) and Image.open(io.BytesIO(result)).getexif()[Tag.Make] == "Maker"


def test_a_raw_files_first_directory_need_not_describe_a_picture():
    """Sony's does not."""
    data = dng(LIGHT, thumbnail=True)
    for tag in (Tag.ImageWidth, Tag.ImageLength):
        data = data.replace(struct.pack("<HHI", tag, 4, 1), struct.pack("<HHI", 65000 + tag, 4, 1), 1)
    assert error(data, read(dng(LIGHT)), "photo.arw") == 0
