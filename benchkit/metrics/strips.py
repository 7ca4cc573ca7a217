"""Measures taken a part at a time, so that temporaries stay small at any image size."""

from collections.abc import Callable
from itertools import product
from typing import TypeVar

from torch import Tensor

from benchkit.ops import to_float

CPU_PIXELS, GPU_PIXELS = 1 << 16, 1 << 22
MAX_WIDTH = 8192  # A panorama's strips are cut across too.

Function = TypeVar("Function", bound=Callable[..., object])


def reads_in_parts(metric: Function) -> Function:
    """Marks a metric that calls `as_floats` on a part at a time, which spares a copy of each whole picture."""
    vars(metric)["reads_in_parts"] = True
    return metric


def as_floats(image: Tensor) -> Tensor:
    """Any sample type as float32, clamped to [0, 1]. Always a copy."""
    return image.float().clamp(0, 1) if image.is_floating_point() else to_float(image)


def strip_pixels(image: Tensor) -> int:
    return CPU_PIXELS if image.is_cpu else GPU_PIXELS


def mean_over_strips(measure: Callable[..., Tensor], *images: Tensor, overlap: int = 0) -> float:
    """The mean of `measure` over (C, H, W) images, as floats. It may drop `overlap` rows and columns."""
    _, height, width = images[0].shape
    rows = max(strip_pixels(images[0]) // min(width, MAX_WIDTH), 4 * overlap, 1)
    total, count = 0.0, 0
    for top, left in product(range(0, height - overlap, rows), range(0, width - overlap, MAX_WIDTH)):
        strip = slice(None), slice(top, top + rows + overlap), slice(left, left + MAX_WIDTH + overlap)
        values = measure(*(as_floats(image[strip].contiguous()) for image in images))
        total, count = total + values.sum().item(), count + values.numel()
    return total / count
