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
MIN_SHIFT, MIN_DRIFT = 2.75, 0.75  # Pixels: about 3 and about 1. A tripod may move by 1 or 2.
MIN_PEAK = 6  # Standard deviations by which the best fit must stand out from chance.
NO_MOVE = (-0.4, -0.2, 0.0, 0.2, 0.4)  # Pixels, along each side.
MIN_GAIN = 3  # In likeness over no move, as a multiple of what chance gives. Shorter moves can gain less.
MIN_OUTLINE = 0.3  # The share of a picture's contrast that its large forms must have, or it is all texture or noise.
AS_GOOD = 0.7  # The share of the best fit from which another is taken to be its equal.
FAINT = 0.3  # The share of the mean strength below which a frequency counts for less.
BANDWIDTH = 0.35  # Cycles a pixel.
TILES = 4  # Along each side.
MAX_TILE_SIDE = 256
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
    """How two (3, H, W) pictures of one size plainly fail to line up, if they do."""
    full = first.shape[1:]
    fine = scaled(full, FINE_SIDE / max(full))
    greys = [resize(grey(pixels), fine) for pixels in (first, second)]
    if (shift := _moved(*map(_tiles, greys))) >= MIN_SHIFT:
        return out_of_line(shift * max(full) / max(fine))
    return another_view(*greys)


def drift(first: Tensor, second: Tensor) -> float:
    """By how many of their own pixels two (3, H, W) pictures are out of line, if that is not many."""
    return _moved(*([grey(_middle(tile)) for tile in _tiles(pixels)] for pixels in (first, second)))


def out_of_line(pixels: float) -> str:
    return f"out of line by about {pixels:.0f} pixel{'s' * (round(pixels) != 1)}"


def another_view(first: Tensor, second: Tensor) -> str | None:
    """How two grey pictures show different things, if both show enough to tell."""
    coarse = scaled(first.shape[1:], COARSE_SIDE / max(first.shape[1:]))
    outlines = [edges(image, coarse) for image in (first, second)]
    have_detail = all(outline.norm() > 0.5 for outline in outlines)
    have_forms = all(
        resize(image, scaled(coarse, 1 / 4)).std(correction=0) > MIN_OUTLINE * image.std(correction=0)
        for image in (first, second)
    )
    if have_detail and have_forms and (likeness := _likeness(*outlines)) < MIN_LIKENESS:
        return f"not the same view (edges agree by {likeness:.2f})"
    return None


def _tiles(image: Tensor) -> list[Tensor]:
    return [tile for band in image.chunk(TILES, 1) for tile in band.chunk(TILES, 2)]


def _middle(tile: Tensor) -> Tensor:
    top, left = (max(0, (side - MAX_TILE_SIDE) // 2) for side in tile.shape[1:])
    return tile[:, top : top + MAX_TILE_SIDE, left : left + MAX_TILE_SIDE]


def _moved(first: Sequence[Tensor], second: Sequence[Tensor]) -> float:
    """The shift that a quarter of the tiles reach. A zoom moves them different ways, and a passer-by only a few."""
    shifts = sorted(map(_shift, first, second), reverse=True)
    return shifts[TILES - 1] if len(shifts) >= TILES else 0


def _shift(first: Tensor, second: Tensor) -> float:
    """How far one grey picture must move to fit the other, or 0 if no move is clearly better than none."""
    size = [max(2, side) for side in first.shape[1:]]
    spectra = [torch.fft.fft2(edges(image, size)) for image in (first, second)]
    cross = (spectra[0] * spectra[1].conj()).sum(0)
    down, across = map(torch.fft.fftfreq, size)
    # A mesh has all its strength at a few frequencies, so each gets one vote. The finest are mostly noise.
    votes = cross / (cross.abs() + FAINT * cross.abs().mean() + 1e-12)
    fits = torch.fft.ifft2(votes * torch.exp(-(down[:, None] ** 2 + across**2) / BANDWIDTH**2)).real
    if fits.max() <= MIN_PEAK * fits.std():
        return 0
    # A pattern fits as well at each of its periods, and proves no more than the shortest move.
    nearby = F.max_pool2d(F.pad(fits[None], (1, 1, 1, 1), "circular"), 3, stride=1)[0]
    is_peak = (fits >= AS_GOOD * fits.max()) & (fits == nearby)
    distances = torch.hypot(down[:, None] * size[0], across * size[1])
    row, column = divmod(int(distances.where(is_peak, torch.inf).argmin()), size[1])
    y, x = _vertex(fits[:, column], row), _vertex(fits[row], column)

    def likeness(ys: Sequence[float], xs: Sequence[float]) -> float:
        """The best after these moves, which need not be whole."""
        rows, columns = (torch.exp(2j * math.pi * torch.tensor(m)[:, None] * f) for m, f in ((ys, down), (xs, across)))
        return float((rows @ cross @ columns.T).real.max()) / cross.numel()

    # Stripes fit anywhere along themselves, so the move must also gain something.
    shift, gain = math.hypot(y, x), likeness([y], [x]) - likeness(NO_MOVE, NO_MOVE)
    return shift if gain * math.sqrt(cross.numel()) > MIN_GAIN * min(1, shift / MIN_SHIFT) ** 2 else 0


def _vertex(fits: Tensor, peak: int) -> float:
    """The move, forwards or back, at the top of the parabola through a peak and its neighbours."""
    before, at, after = fits.roll(1 - peak).repeat(2)[:3].tolist()
    whole = peak if peak <= len(fits) // 2 else peak - len(fits)
    return float(whole + (after - before) / (2 * (2 * at - before - after) + 1e-12))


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
