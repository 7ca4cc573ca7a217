import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from benchkit.errors import BenchkitError
from benchkit.imaging import matrices
from benchkit.imaging.encodings import convert, from_linear, luma, to_linear
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.matrices import import_colour, matrix

SRGB, PROPHOTO, FIVEK_XYZ, XYZ = (InputKind(encoding=name) for name in ("srgb", "prophoto", "fivek-xyz", "xyz"))
colour = import_colour()
SRGB_ONLY = """
import sys, pyvips, torch
from pathlib import Path
from benchkit.imaging.encodings import convert, luma
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.photos import read_photo
for profile in ("none", "srgb", "p3"):
    pyvips.Image.black(8, 8, bands=3).copy(interpretation="srgb").jpegsave("a.jpg", profile=profile)
    luma(convert(read_photo(Path("a.jpg")).pixels / 65535, InputKind(), InputKind(exposure=1)))
assert "colour" not in sys.modules
"""
FIRST_USE = """
import numpy as np, torch
from concurrent.futures import ThreadPoolExecutor
from benchkit.imaging.encodings import to_linear
class Net(torch.nn.Module):
    def forward(self, image):
        return to_linear(image, "fivek-xyz")
image, options = torch.rand(3, 4, 4), np.get_printoptions()
torch.testing.assert_close({}, Net()(image))
assert np.get_printoptions() == options
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    [
        "[*ThreadPoolExecutor(4).map(Net(), [image] * 4), Net()(image)][3]",
        "torch.compile(Net(), fullgraph=True, backend='eager')(image)",
        "torch.export.export(Net(), (image,)).module()(image)",
    ],
)
def test_colour_science_is_first_imported_anywhere_without_a_trace(use):
    result = subprocess.run([sys.executable, "-c", FIRST_USE.format(use)], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.slow
def test_an_ordinary_photo_does_not_wait_for_colour_science():
    subprocess.run([sys.executable, "-c", SRGB_ONLY], check=True)


def test_the_srgb_curves_and_luma_are_colour_sciences():
    image = torch.linspace(0, 1, 3000, dtype=torch.float64).view(3, 10, 100)
    assert_close(to_linear(image, "srgb").numpy(), colour.cctf_decoding(image.numpy(), "sRGB"), atol=1e-12, rtol=0)
    assert_close(from_linear(image, "srgb").numpy(), colour.cctf_encoding(image.numpy(), "sRGB"), atol=1e-12, rtol=0)
    weights = colour.WEIGHTS_YCBCR["ITU-R BT.601"]
    expected = colour.RGB_to_YCbCr(image.permute(1, 2, 0).numpy(), weights, out_legal=False)[..., 0]
    assert_close(luma(image[None]).numpy(), expected[None, None])


def test_the_adaptation_is_colour_sciences():
    whites = (colour.xy_to_XYZ(colour.RGB_COLOURSPACES[name].whitepoint) for name in ("sRGB", "ProPhoto RGB"))
    expected = colour.adaptation.matrix_chromatic_adaptation_VonKries(*whites, "Bradford")
    assert_close(matrix("xyz", "xyz-d50").numpy(), expected, atol=1e-7, rtol=0)
    assert_close(matrix("srgb", "relative-xyz").sum(1), torch.ones(3).double(), atol=1e-14, rtol=0)


def test_kept_matrices_need_no_import_and_damaged_ones_are_not_used(monkeypatch):
    read = matrices._to_xyz.__wrapped__
    expected = read()
    [path] = Path("home/colour").iterdir()
    for damaged in (b"", path.read_bytes()[:-50], path.read_bytes().replace(expected["srgb"].tobytes("A"), bytes(72))):
        assert damaged != path.read_bytes()
        path.write_bytes(damaged)
        assert_close(read(), expected, atol=0, rtol=0)
    monkeypatch.delattr(matrices, "import_colour")
    assert_close(read(), expected, atol=0, rtol=0)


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
