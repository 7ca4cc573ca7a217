"""Parts of an image: where their pixels lie in the whole, and working through a large image part by part."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from benchkit.ops.backend import cpu_kernels
from benchkit.ops.samples import from_float, saturate, to_float

Places = tuple[Tensor, Tensor]  # The centres of some rows and columns, from 0 to 1 across the whole image.

GPU_PIXELS = 1 << 19


def places_of(image: Tensor) -> Places:
    rows, columns = ((torch.arange(side, device=image.device).float() + 0.5) / side for side in image.shape[2:])
    return rows, columns


def bands(image: Tensor, cpu_pixels: int, margin: int = 0, multiple: int = 1) -> Iterator[tuple[slice, slice]]:
    """For each band of a (..., C, H, W) image: the rows to read, and which of those are its own and not its margin.

    Both start at multiples of `multiple`, so that a strided network sees a band as it would the whole.
    """
    height, margin = image.shape[-2], -(-margin // multiple) * multiple
    rows = (cpu_pixels if image.is_cpu else max(cpu_pixels, GPU_PIXELS)) // max(1, image[..., :1, :1, :].numel())
    step = max(1, max(rows, 4 * margin) // multiple) * multiple
    for top in range(0, height, step):
        start = max(0, top - margin)
        yield slice(start, top + step + margin), slice(top - start, top - start + step)


def spans(length: int, most: int, before: int, after: int, multiple: int = 1) -> Iterator[tuple[slice, slice]]:
    """Even tiles along one side: the pixels to read, with margins, and which of those are the tile's own."""
    step = math.ceil(length / math.ceil(length / most) / multiple) * multiple
    for first in range(0, length, step):
        start = max(0, first - before)
        yield slice(start, first + step + after), slice(first - start, first - start + step)


def in_pieces(
    function: Callable[[Tensor, slice], Tensor],
    image: Tensor,
    cpu_pixels: int,
    clamp: bool = False,
    dtype: torch.dtype | None = None,
    margin: int = 0,
    multiple: int = 1,
) -> Tensor:
    """Apply a function of a float band and its rows in the image, a band at a time. Not differentiable."""
    out = torch.empty_like(image, dtype=dtype)
    for rows, own in bands(image, cpu_pixels, margin, multiple):
        result = function(to_float(image[:, :, rows]), rows)[:, :, own]
        out[:, :, rows][:, :, own] = from_float(saturate(result) if clamp else result, out.dtype)
    return out


def joined_bands(
    function: Callable[[slice], Tensor], maps: Tensor, cpu_pixels: int, margin: int = 0, multiple: int = 1
) -> Tensor:
    """`function(rows)` for all rows of (B, C, H, W) maps. In eager inference it takes a band at a time."""
    is_whole = torch.is_grad_enabled() or torch.compiler.is_compiling() or maps.is_meta
    if is_whole or len(parts := [*bands(maps, cpu_pixels, margin, multiple)]) < 2:
        return function(slice(None))
    out = None
    for rows, own in parts:
        result = function(rows)[:, :, own]
        if out is None:
            layout = torch.channels_last if result.stride(1) == 1 else torch.contiguous_format
            shape = *result.shape[:2], *maps.shape[2:]
            out = torch.empty(shape, dtype=result.dtype, device=result.device, memory_format=layout)
        out[:, :, rows][:, :, own] = result
    assert out is not None
    return out


def in_depth(image: Tensor, dtype: torch.dtype) -> Tensor:
    """A (B, 3, H, W) image of any sample type as uint8 or uint16, with no floats of its size in between."""
    if image.dtype == dtype:
        return image
    if (cpu := cpu_kernels(image)) is None:
        return in_pieces(lambda piece, _: piece, image, 1 << 18, dtype=dtype)
    cpu.launch("copy_samples", image, out := torch.empty_like(image, dtype=dtype))
    return out
