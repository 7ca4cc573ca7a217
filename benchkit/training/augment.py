"""Random changes to training pairs. Images are (1, 3, H, W)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from benchkit.imaging.encodings import luma
from benchkit.ops import resize, to_float
from benchkit.ops.samples import pick
from benchkit.training.recipe import Augment


def _random_window(size: torch.Size, settings: Augment, rng: np.random.Generator) -> tuple[slice, ...]:
    window = [slice(None), slice(None)]
    for side in size:
        length = min(side, settings.patch or max(1, round(side * rng.uniform(settings.crop, 1))))
        start = rng.integers(side - length + 1)
        before, after = rng.integers(min(settings.trim, length // 4) + 1, size=2) if settings.trim else (0, 0)
        window.append(slice(start + before, start + length - after))
    return tuple(window)


def random_crops(images: Sequence[Tensor], settings: Augment, rng: np.random.Generator) -> list[Tensor]:
    """The same window of each (3, H, W) image."""
    window = _random_window(images[0].shape[1:], settings, rng)
    return [image[None][window] for image in images]


def as_floats(crops: Sequence[Tensor], settings: Augment) -> list[Tensor]:
    side = settings.resize
    return [resize(crop, (side, side)) if side else to_float(crop) for crop in crops]


def reorient(images: list[Tensor], settings: Augment, rng: np.random.Generator) -> list[Tensor]:
    if settings.flip and rng.random() < 0.5:
        images = [image.flip(3) for image in images]
    if settings.turn and (turns := int(rng.integers(4))):
        images = [image.rot90(turns, (2, 3)) for image in images]
    return images


def recolour(images: list[Tensor], settings: Augment, rng: np.random.Generator) -> list[Tensor]:
    """The same change of brightness, then of saturation, to each float image."""
    if settings.brightness:
        factor = 1 + rng.uniform(-settings.brightness, settings.brightness)
        images = [(image * factor).clamp_(max=1) for image in images]
    if settings.saturation:
        factor = 1 + rng.uniform(-settings.saturation, settings.saturation)
        images = [luma(image).lerp(image, factor).clamp_(0, 1) for image in images]
    return images


def random_pixels(images: list[Tensor], count: int, rng: np.random.Generator) -> list[Tensor]:
    """The same `count` pixels of each image, as float (1, 3, 1, count)."""
    rows, columns = (torch.from_numpy(rng.integers(side, size=(1, count))) for side in images[0].shape[2:])
    return [pick(image, rows, columns) for image in images]
