"""Whether two pictures show the same thing in the same place, whatever their tones and colours."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops import from_float, to_float

COARSE_SIDE, FINE_SIDE = 64, 768
MIN_LIKENESS = 0.4  # Of coarse edges. Unrelated photos score near 0, and a photo and its edit above 0.8.
MIN_SHIFT = 3  # Pixels at FINE_SIDE or less. A tripod may move by 1 or 2.
MIN_PEAK = 6  # Standard deviations by which the best fit must stand out from chance.
TILES = 4  # Along each side.
ZOOM_STEP = 1.03
ZOOMS = ZOOM_STEP ** np.arange(48)  # Up to 4 times.

Size = Sequence[int]


def resize(pixels: Tensor, size: Size) -> Tensor:
    """(C, H, W) -> (C, *size) of the same type, a channel at a time to spare memory."""
    if tuple(size) == pixels.shape[1:]:
        return pixels
    planes = (F.interpolate(to_float(plane)[None, None], size, mode="bicubic", antialias=True)[0] for plane in pixels)
    return torch.cat([from_float(plane, pixels.dtype) for plane in planes])


def scaled(size: Size, scale: float) -> list[int]:
    """`size` made smaller by `scale`, but never larger."""
    return [max(1, round(side * min(1, scale))) for side in size]


def grey(pixels: Tensor) -> Tensor:
    """(3, H, W) code values -> (1, H, W) floats."""
    return (to_float(pixels[0]) + to_float(pixels[1]) + to_float(pixels[2]))[None] / 3


def edges(image: Tensor, size: Size) -> Tensor:
    """Grey (1, H, W) -> (2, *size): which way brightness rises. Of unit length, or zero for a flat picture."""
    image = resize(image, [max(2, side) for side in size])[0].clamp(min=0)
    slopes = torch.stack(torch.gradient((image + 0.1 * image.mean() + 1e-6).log()))
    steepness = torch.hypot(*slopes)
    slopes /= steepness + steepness.mean() + 1e-3  # An edit changes how strong an edge is, not where it lies.
    slopes -= slopes.mean((1, 2), keepdim=True)
    return slopes / slopes.norm().clamp(min=1e-2)


def _likeness(first: Tensor, second: Tensor) -> float:
    return float((first * second).sum())


def misalignment(first: Tensor, second: Tensor) -> str | None:
    """How two (3, H, W) pictures of one size fail to line up, if they do."""
    full = first.shape[1:]
    coarse, fine = (scaled(full, side / max(full)) for side in (COARSE_SIDE, FINE_SIDE))
    greys = [resize(grey(pixels), fine) for pixels in (first, second)]
    # A zoom moves the tiles different ways, and a person who walked on moves only a few.
    tiles = [[tile for band in image.chunk(TILES, 1) for tile in band.chunk(TILES, 2)] for image in greys]
    shifts = [shift for shift in map(_shift, *tiles) if shift >= MIN_SHIFT]
    if len(shifts) >= TILES:
        return f"out of line by about {np.median(shifts) * max(full) / max(fine):.0f} pixels"
    outlines = [edges(image, coarse) for image in greys]
    both_have_detail = all(outline.norm() > 0.5 for outline in outlines)
    if both_have_detail and (likeness := _likeness(*outlines)) < MIN_LIKENESS:
        return f"not the same view (edges agree by {likeness:.2f})"
    return None


def _shift(first: Tensor, second: Tensor) -> float:
    """How far one grey picture must move to fit the other, or 0 if no move is clearly better than none."""
    size = [max(2, side) for side in first.shape[1:]]
    spectra = [torch.fft.rfft2(edges(image, size)) for image in (first, second)]
    fits = torch.fft.irfft2((spectra[0] * spectra[1].conj()).sum(0), size)
    if fits.max() < max(1.2 * fits[0, 0], MIN_PEAK * fits.std()):
        return 0
    offsets = np.unravel_index(int(fits.argmax()), size)
    return math.hypot(*(min(int(offset), side - int(offset)) for offset, side in zip(offsets, size, strict=True)))


def frame_like(pixels: Tensor, target: Tensor) -> Tensor:
    """`pixels` turned, mirrored and cropped about its centre to show most nearly what `target` shows."""
    image, wanted, shape = grey(pixels), grey(target), target.shape[1:]
    outline, detail = (edges(wanted, scaled(shape, side / max(shape))) for side in (COARSE_SIDE, FINE_SIDE // 2))

    def fit(candidate: Tensor, zoom: float, reference: Tensor) -> float:
        return _likeness(edges(_window(candidate, shape, zoom), reference.shape[1:]), reference)

    small = resize(image, scaled(image.shape[1:], 6 * COARSE_SIDE / max(image.shape)))
    turned = [_turn(small, turn).contiguous() for turn in range(8)]
    turn, zoom = max(product(range(8), ZOOMS), key=lambda way: fit(turned[way[0]], way[1], outline))
    image = _turn(image, turn).contiguous()
    for halvings in range(7):
        step = ZOOM_STEP ** (0.5**halvings)
        zoom = max([zoom, max(1, zoom / step), zoom * step], key=lambda each: fit(image, each, detail))
    # Most pairs are the whole frame, or match pixel for pixel. A search only comes near those, so they win ties.
    exact = [each for each in (_largest_scale(image, shape), 1) if each >= 1]
    zoom = max([*exact, zoom], key=lambda each: fit(image, each, detail) + 0.02 * (each in exact))
    # PyTorch cannot flip uint16, and int16 has the same bits.
    bits = pixels.view(torch.int16) if pixels.dtype == torch.uint16 else pixels
    return _window(_turn(bits, turn).view(pixels.dtype), shape, zoom)


def _turn(image: Tensor, turn: int) -> Tensor:
    """One of the four rotations, or of their mirror images."""
    return (image.flip(2) if turn >= 4 else image).rot90(turn % 4, (1, 2))


def _largest_scale(image: Tensor, shape: Size) -> float:
    return min(image.shape[1] / shape[0], image.shape[2] / shape[1])


def _window(image: Tensor, shape: Size, zoom: float) -> Tensor:
    """The middle of `image` in the proportions of `shape`: as large as fits, divided by `zoom`."""
    height, width = (max(1, round(side * _largest_scale(image, shape) / zoom)) for side in shape)
    top, left = (image.shape[1] - height) // 2, (image.shape[2] - width) // 2
    return image[:, top : top + height, left : left + width]
