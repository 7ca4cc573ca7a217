from pathlib import Path

import pytest
import pyvips
import torch

from benchkit.errors import BenchkitError
from benchkit.imaging import opened
from benchkit.imaging.files import decode, read_image
from benchkit.ops import from_float, to_float
from tests.pictures import smooth_picture, write_png


def as_vips(pixels):
    return pyvips.Image.new_from_array(pixels.permute(1, 2, 0).numpy(), interpretation="srgb")


def test_all_16_bit_levels_survive_in_their_own_channels():
    levels = torch.arange(65536).view(256, 256)
    pixels = torch.stack([levels, levels.T, 65535 - levels]).to(torch.uint16)
    write_png(Path("ramp.png"), pixels)
    assert torch.equal(read_image(Path("ramp.png")), pixels)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6, 0.95])
def test_a_truncated_file_is_named(suffix, kept):
    data = as_vips(from_float(torch.rand(3, 64, 64), torch.uint8)).write_to_buffer(suffix)
    with pytest.raises(BenchkitError, match=r"^cut\.img is (empty|truncated)"):
        decode(data[: int(kept * len(data))], Path("cut.img"))


def test_too_many_pixels_are_refused(monkeypatch):
    monkeypatch.setattr(opened, "MAX_PIXELS", 99)
    with pytest.raises(BenchkitError, match="scale it down"):
        decode(pyvips.Image.black(10, 10).pngsave_buffer(), Path("large.png"))


@pytest.mark.parametrize(("profile", "verbatim"), [("srgb", True), ("p3", False), ("cmyk", False)])
def test_a_profile_is_honoured(profile, verbatim):
    pixels = from_float(smooth_picture(20, 30) * 0.4 + 0.3, torch.uint8)
    data = as_vips(pixels).icc_transform(profile, input_profile="srgb").tiffsave_buffer()
    picture = decode(data, Path("tagged.tif"))
    assert (picture.encoding, picture.verbatim) == ("srgb", verbatim)
    assert (to_float(picture.pixels) - to_float(pixels)).abs().mean() < (0.02 if profile == "cmyk" else 0.003)


def test_orientation_is_honoured(shared):
    upright, mirrored, turned = (to_float(read_image(shared / f"data/formats/exif/Portrait_{n}.jpg")) for n in "126")
    assert (upright - mirrored).abs().mean() < 0.01
    assert (upright - turned).abs().mean() < 0.01


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("png/basn0g16.png", torch.uint16),
        ("png/basn3p08.png", torch.uint16),  # These two state a gamma of 1, and are converted.
        ("png/pil123rgba.png", torch.uint16),
        ("png/basn6a16.png", torch.uint16),
        ("jpeg/hopper_gray.jpg", torch.uint8),
        ("jpeg/pil_sample_cmyk.jpg", torch.uint16),
        ("tiff/tiff_strip_planar_16bit_RGB.tiff", torch.uint16),
    ],
)
def test_other_kinds_become_rgb(shared, name, dtype):
    pixels = read_image(shared / "data/formats" / name)
    assert (len(pixels), pixels.dtype) == (3, dtype)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("a4739.jpg", "srgb"), ("prophoto16.tif", "prophoto"), ("a0001-expert-c-prophoto.jpg", "prophoto")],
)
def test_real_profiles_are_recognised(shared, name, encoding):
    path = shared / "data/photos" / name
    assert decode(path.read_bytes(), path)[1:] == (encoding, True)
