"""What a clip's code values mean, by the codes of ITU-T H.273."""

from typing import NamedTuple

import torch
from torch import Tensor

from benchkit.imaging.colours import SRGB, Colours, from_codes
from benchkit.imaging.encodings import from_linear, mix_channels, to_linear
from benchkit.imaging.matrices import import_colour
from benchkit.ops.planes import Coding

RGB, BT709, UNSPECIFIED, BT601 = 0, 1, 2, 6
LIMITED, FULL = 1, 2
# Each matrix's weights of red and of blue in luma.
_WEIGHTS = {1: (0.2126, 0.0722), 4: (0.3, 0.11), 5: (0.299, 0.114), 6: (0.299, 0.114), 7: (0.212, 0.087)}
_WEIGHTS[9] = (0.2627, 0.0593)
HDR = {16: "PQ", 18: "HLG"}


class Tags(NamedTuple):
    """Named as PyAV's frames and encoders name them."""

    colorspace: int
    color_range: int
    color_primaries: int
    color_trc: int

    def completed(self, width: int, height: int, is_rgb: bool) -> "Tags":
        """What is not stated is taken as players take it."""
        usual = BT709 if width >= 1280 or height > 576 else BT601
        matrix = usual if self.colorspace in (RGB, UNSPECIFIED, 3) else self.colorspace
        primaries, curve = (BT709 if code in (0, UNSPECIFIED, 3) else code for code in self[2:])
        return Tags(*((RGB, FULL) if is_rgb else (matrix, self.color_range or LIMITED)), primaries, curve)

    def colours(self) -> Colours | None:
        """Of its RGB, or None if that cannot be had or cannot be converted."""
        stated = from_codes(self.color_primaries, self.color_trc)
        return stated if isinstance(stated, Colours) and self.colorspace in (RGB, *_WEIGHTS) else None


def coding_of(tags: Tags, bits: int) -> Coding:
    top, step = 2**bits - 1, 2 ** (bits - 8)
    rgb, coding = torch.eye(3, dtype=torch.float64), torch.eye(4, dtype=torch.float64)
    if tags.colorspace == RGB:
        coding[:3, :3] = top * rgb[[1, 2, 0]]
    else:
        red, blue = _WEIGHTS[tags.colorspace]
        luma = rgb.new_tensor([red, 1 - red - blue, blue])
        black, white, swing = (0, top, top) if tags.color_range == FULL else (16 * step, 235 * step, 224 * step)
        chroma = (rgb[2] - luma) / (2 - 2 * blue), (rgb[0] - luma) / (2 - 2 * red)
        coding[:3, :3] = torch.stack([(white - black) * luma, *(swing * each for each in chroma)])
        coding[:3, 3] = rgb.new_tensor([black, 128 * step, 128 * step])
    return Coding(coding.inverse()[:3].float().contiguous(), coding[:3].float(), bits)


def to_and_from_srgb(lattice: Tensor, colours: Colours) -> tuple[Tensor, Tensor]:
    """Float (..., 3, H, W) code values converted each way, and clipped."""
    colour = import_colour()
    own, srgb = (
        colour.RGB_Colourspace("", each.chromaticities[2:], each.chromaticities[:2]) for each in (colours, SRGB)
    )
    matrix, power = torch.tensor(colour.matrix_RGB_to_RGB(own, srgb, "Bradford")), colours.curve
    light = lattice**power if isinstance(power, float) else to_linear(lattice, "srgb")
    back = mix_channels(matrix.inverse(), to_linear(lattice, "srgb")).clamp(0, 1)
    return (
        from_linear(mix_channels(matrix, light), "srgb"),
        back ** (1 / power) if isinstance(power, float) else from_linear(back, "srgb"),
    )
