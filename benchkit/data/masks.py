"""Masks of the people in photos: which is whose, and what its file means."""

import math
from collections.abc import Iterable, Mapping
from functools import reduce
from io import BytesIO
from pathlib import Path

import numpy as np
import pyvips
import torch
from PIL import Image
from torch import Tensor

from benchkit.data.matching import match
from benchkit.data.stored_pictures import Converted
from benchkit.errors import BenchkitError
from benchkit.imaging.files import Picture, interpret
from benchkit.imaging.formats import format_of
from benchkit.imaging.opened import readable
from benchkit.imaging.readers import open_picture
from benchkit.storage import name_key

LEAST_OBLONG = 1.1  # The ratio of sides from which a picture is plainly upright or lying.
LOSSY = ("JPEG", "WebP", "AVIF", "HEIC")  # Their black is not 0 near an edge.


def match_masks(targets: Mapping[str, str], masks: Iterable[str]) -> dict[str, str]:
    """The mask of each pair that has one. `targets` gives each pair's, since a mask may be named after either."""
    masks = [*masks]
    by_key = {name_key(name): name for name in masks}
    alike = {pair: by_key.get(name_key(pair)) or by_key.get(name_key(target)) for pair, target in targets.items()}
    if found := {pair: mask for pair, mask in alike.items() if mask}:
        return found  # A pair without one is then never given its neighbour's.
    of_target = match(dict.fromkeys(targets.values()), masks).target_of
    through_targets = {pair: of_target[target] for pair, target in targets.items() if target in of_target}
    return max(match(targets, masks).target_of, through_targets, key=len)


def _levels(colours: Iterable[np.ndarray], alpha: np.ndarray | None, format: str | None) -> np.ndarray:
    """(H, W), 0 on the background."""
    if alpha is not None and alpha.min() < alpha.max():
        return alpha  # A cut-out.
    levels: np.ndarray = reduce(np.maximum, colours)
    return np.where(levels > levels.max() // 2, levels, 0) if format in LOSSY else levels


def levels_of(image: Image.Image) -> np.ndarray:
    """(H, W), 0 on the background. A palette that shows no black only colours labels, of which 0 is the background."""
    samples: np.ndarray = np.asarray(image if image.mode[0] in "IF" else image.convert("RGBA"))
    shown = np.atleast_3d(samples).transpose(2, 0, 1)
    format = {"WEBP": "WebP", "HEIF": "HEIC"}.get(image.format or "", image.format)
    levels = _levels(shown[:3], shown[3] if len(shown) > 3 else None, format)
    return np.asarray(image) if image.mode == "P" and 0 < levels.min() < levels.max() else levels


def read_mask(data: bytes, source: Path, size: tuple[int, int]) -> tuple[Tensor, bool]:
    """(1, H, W) uint8 at `size`, 255 on people and 0 elsewhere; and whether it had another size."""
    with readable(source):
        picture, bands = interpret(open_picture(data, source), source, "srgb")
        alpha = bands[bands.bands - 1].numpy() if bands.hasalpha() else None
        levels = _levels(picture.pixels.numpy(), alpha, format_of(data))
        if levels.all() and format_of(data) == "PNG" and (image := Image.open(BytesIO(data))).mode == "P":
            levels = levels_of(image)  # libvips gives only the colours.
    own, wanted = (math.log(height / width) for height, width in (levels.shape, size))
    if own * wanted < 0 and min(abs(own), abs(wanted)) > math.log(LEAST_OBLONG):
        sizes = f"{levels.shape[1]}×{levels.shape[0]} but its photo is {size[1]}×{size[0]}"
        raise BenchkitError(f"the mask {source} is {sizes}; turn it as the photo is turned")
    return torch.from_numpy(resized(levels, size) > 0)[None].to(torch.uint8) * 255, levels.shape != size


def as_stored(mask: Tensor) -> Converted:
    data = pyvips.Image.new_from_array(mask[0].numpy(), interpretation="b-w").pngsave_buffer(keep="none")
    return Converted(data, ".png", Picture(mask, "srgb", verbatim=True))


def resized(levels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(H, W) integers, as by MATLAB's `imresize`, which defines PPR10K's measures.

    That is bicubic, wider when it shrinks, and mirrored at the edges. The axis that shrinks most goes first, and
    each ends in whole levels, which decides how far the zeros reach.
    """
    for axis in np.argsort(np.divide(size, levels.shape), kind="stable"):
        if levels.shape[axis] != size[axis]:
            lines = _resampled(np.moveaxis(levels, axis, 0), size[axis])
            levels = np.moveaxis(
                np.floor(lines + 0.5).clip(0, np.iinfo(levels.dtype).max).astype(levels.dtype), 0, axis
            )
    return levels


def _resampled(lines: np.ndarray, count: int) -> np.ndarray:
    """(N, W) -> (count, W) floats."""
    step = len(lines) / count
    width, centres = max(step, 1), (np.arange(count)[:, None] + 0.5) * step - 0.5
    taps = np.floor(centres - 2 * width).astype(int) + np.arange(math.ceil(4 * width) + 2)
    x = np.abs(taps - centres) / width
    weights = np.where(x <= 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2)
    weights /= weights.sum(1, keepdims=True)
    mirrored = np.minimum(taps % (2 * len(lines)), (-1 - taps) % (2 * len(lines)))
    return np.stack([own @ lines[rows] for own, rows in zip(weights, mirrored, strict=True)])
