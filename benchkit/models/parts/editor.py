"""UIE's photo editor: twelve sliders from −1 to 1, which act in a space like ProPhoto."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from benchkit.imaging.encodings import PROPHOTO_GAMMA, from_linear, mix_channels, to_linear
from benchkit.models.parts.dehazing import Haze, find_haze
from benchkit.ops import from_float, to_float
from benchkit.ops.bilateral import bilateral_filter
from benchkit.ops.pieces import in_pieces
from benchkit.ops.samples import saturate

SLIDERS = (
    *("dehaze", "clarity", "contrast", "exposure", "temperature", "tint"),
    *("whites", "blacks", "highlights", "shadows", "vibrance", "saturation"),
)
# From linear sRGB. Its authors scale each row to a sum of 1, in place of adapting the white.
TO_WORKING = torch.tensor(
    [
        [0.516305854, 0.302046478, 0.181647668],
        [0.095290618, 0.874992285, 0.029717098],
        [0.017756583, 0.109467961, 0.872775456],
    ],
    dtype=torch.float64,
    device="cpu",
)
FROM_WORKING = TO_WORKING.inverse()
USUAL_SIDE = 512  # The windows grow with the long side, and are stated for this one.
# Clarity reads every pixel of a disc up to this radius, and of a wider one a lattice of this many steps to its rim.
EXACT_RADIUS, STEPS_TO_RIM = 32, 8
BAND_PIXELS = 1 << 16

Pointwise = Callable[[Tensor, slice], Tensor]  # Of float pixels, and the rows that they are.


def develop(image: Tensor, sliders: Tensor, in_bands: bool = False) -> Tensor:
    """sRGB (B, 3, H, W) of any sample type and (B, 12) -> the same shape and type. Bands have no gradient."""

    def each(function: Pointwise, pixels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        if in_bands:
            return in_pieces(function, pixels, BAND_PIXELS, dtype=dtype)
        return from_float(function(to_float(pixels), slice(None)), dtype)

    dehaze, clarity, contrast, *others = sliders[..., None, None].split(1, 1)
    scale = max(image.shape[2:]) / USUAL_SIDE
    working = each(lambda pixels, _: to_working(pixels), image)

    airlight, density = haze_of(working)
    clear = density.mul(-dehaze).add_(1).clamp_(min=0.25)
    working = each(lambda pixels, rows: ((pixels - airlight) / clear[:, :, rows] + airlight).clamp(0, 1), working)

    base = _smoothed(each(lambda pixels, _: (pixels * 255).floor() / 255, working, torch.uint8), scale)
    working = each(lambda pixels, rows: pixels.lerp(to_float(base[:, :, rows]), -clarity), working)

    mean = working.mean((1, 2, 3), keepdim=True)
    return each(lambda pixels, _: _to_srgb(_graded(pixels.lerp(mean, -contrast), *others)), working, image.dtype)


def to_working(image: Tensor) -> Tensor:
    light = mix_channels(TO_WORKING, to_linear(saturate(image), "srgb")).clamp(0, 1)
    return torch.minimum(16 * light, light.clamp(min=1 / 512) ** (1 / PROPHOTO_GAMMA))


def haze_of(working: Tensor) -> Haze:
    return find_haze(working, *(max(1, side * max(working.shape[2:]) // USUAL_SIDE) for side in (15, 80)))


def _smoothed(codes: Tensor, scale: float) -> Tensor:
    radius = max(1, int(16 * scale))
    stride = 1 if radius <= EXACT_RADIUS else math.ceil(radius / STEPS_TO_RIM)
    return bilateral_filter(codes, radius, 10 * scale, 50 / 255, stride)


def _graded(image: Tensor, exposure: Tensor, temperature: Tensor, tint: Tensor, *others: Tensor) -> Tensor:
    warm, cool, magenta, green = temperature.relu(), (-temperature).relu(), tint.relu(), (-tint).relu()
    casts = torch.cat([2 * warm + magenta + green, 1.6 * warm + cool + 2 * green, 2 * (cool + magenta)], 1)
    return _toned((image.logit(0.001) + (5 * exposure + casts)).sigmoid(), *others)


def _toned(
    image: Tensor, whites: Tensor, blacks: Tensor, highlights: Tensor, shadows: Tensor, vibrance: Tensor, colour: Tensor
) -> Tensor:
    """In HSV, at each pixel's own hue."""
    top = image.amax(1, keepdim=True)
    spread = top - image.amin(1, keepdim=True)
    value = top * (0.8 + 0.2 * (1 + whites).sqrt())
    value = value + (1 - value) * (0.2 * (1 + blacks).sqrt() - 0.2)
    value = 1 - (1 - value) * (1 - 5 * highlights * (5 * (value - 1)).sigmoid())
    value = value * (1 + 5 * shadows * (-5 * value).sigmoid())
    saturation = spread / (top + 1e-5)
    saturation = (saturation * (1 + vibrance * (5 - 10 * saturation).sigmoid()) * (1 + colour)).clamp(0, 1)
    return value.addcmul(value * saturation / spread.clamp(min=1e-12), image - top)


def _to_srgb(working: Tensor) -> Tensor:
    light = torch.where(working < 1 / 32, working / 16, working.clamp(min=1 / 32) ** PROPHOTO_GAMMA)
    return from_linear(mix_channels(FROM_WORKING, light), "srgb")
