"""Parts of an image: where their pixels lie in the whole, and working through a large image part by part."""

from collections.abc import Callable

import torch
from torch import Tensor

from benchkit.ops.samples import from_float, saturate, to_float

Places = tuple[Tensor, Tensor]  # The centres of some rows and columns, from 0 to 1 across the whole image.

GPU_PIXELS = 1 << 19


def places_of(image: Tensor) -> Places:
    rows, columns = ((torch.arange(side, device=image.device).float() + 0.5) / side for side in image.shape[2:])
    return rows, columns


def in_pieces(
    function: Callable[[Tensor, Places], Tensor],
    image: Tensor,
    places: Places,
    clamp: bool,
    cpu_pixels: int,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Apply a pointwise function of float images a band of rows at a time. Not differentiable."""
    out = torch.empty_like(image, dtype=dtype)
    step = max(1, (cpu_pixels if image.is_cpu else GPU_PIXELS) * 3 // max(1, image[:, :, :1].numel()))
    for top in range(0, image.shape[2], step):
        band = slice(top, top + step)
        result = function(to_float(image[:, :, band]), (places[0][band], places[1]))
        out[:, :, band] = from_float(saturate(result) if clamp else result, out.dtype)
    return out
