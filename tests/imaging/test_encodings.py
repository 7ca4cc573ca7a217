import colour
import pytest
import torch
from torch.testing import assert_close

from benchkit.errors import BenchkitError
from benchkit.imaging.encodings import convert, to_linear
from benchkit.imaging.input_kind import InputKind

SRGB, PROPHOTO, FIVEK_XYZ, XYZ = (InputKind(encoding=name) for name in ("srgb", "prophoto", "fivek-xyz", "xyz"))


def test_prophoto_and_fivek_xyz_match_colour_science():
    image = torch.rand(3, 20, 20, dtype=torch.float64) * 0.9 + 0.1
    light = colour.RGB_to_RGB(image.permute(1, 2, 0).numpy(), "sRGB", "ProPhoto RGB", "Bradford", True)
    codes = light ** (1 / 1.8)
    xyz = codes @ colour.RGB_COLOURSPACES["ProPhoto RGB"].matrix_RGB_to_XYZ.T
    for kind, expected in ((PROPHOTO, codes), (FIVEK_XYZ, xyz)):
        assert_close(convert(image, SRGB, kind).permute(1, 2, 0), torch.from_numpy(expected), atol=5e-4, rtol=0)


@pytest.mark.parametrize("kind", [PROPHOTO, FIVEK_XYZ, InputKind(encoding="prophoto", exposure=-1.5)])
def test_there_and_back(kind):
    image = torch.rand(2, 3, 20, 20)
    assert_close(convert(convert(image, SRGB, kind), kind, SRGB), image, atol=1e-4, rtol=0)


def test_a_stop_halves_the_light():
    image = torch.rand(3, 20, 20)
    assert_close(to_linear(convert(image, SRGB, InputKind(exposure=-1)), "srgb"), to_linear(image, "srgb") / 2)


@pytest.mark.parametrize("kinds", [(SRGB, XYZ), (XYZ, FIVEK_XYZ), (XYZ, InputKind(encoding="xyz", exposure=1))])
def test_nothing_converts_to_or_from_xyz(kinds):
    with pytest.raises(BenchkitError, match="no conversion"):
        convert(torch.rand(3, 2, 2), *kinds)
