"""The resize that every method's thumbnail uses: bilinear, without antialiasing."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops import reference
from benchkit.ops.backend import has_kernel, kernels, needs_gradient, register
from benchkit.ops.pieces import Places
from benchkit.ops.samples import to_float

Size = tuple[int, int]


def resize(image: Tensor, size: Size) -> Tensor:
    """(B, 3, H, W) of any sample type -> float (B, 3, *size). Only the pixels that count are read."""
    if needs_gradient(image) or torch.compiler.is_exporting():
        return F.interpolate(to_float(image), size, mode="bilinear")
    if image.shape[2:] == size:
        return to_float(image)
    rows, columns = (_sources(side, length, image.device) for side, length in zip(image.shape[2:], size, strict=True))
    return resample(image, rows, columns)


def resample(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Interpolate at each crossing of float32 pixel positions, (h,) and (w,) -> float (B, 3, h, w)."""
    if has_kernel("resample", image):
        return torch.ops.benchkit.resample(image.detach(), rows, columns)
    return reference.resample(image, rows, columns)


def _sources(side: int, length: int, device: torch.device) -> Tensor:
    return ((torch.arange(length, device=device).float() + 0.5) * (side / length) - 0.5).clamp_(0, side - 1)


class Probe(NamedTuple):
    """Only the rows and columns of an image that some resizes of it read.

    A pointwise edit of the probe therefore gives the exact resizes of the edited image, however large that is.
    """

    pixels: Tensor
    places: Places
    sources: dict[Size, tuple[Tensor, Tensor]]  # Each resize's positions among the probe's rows and columns.

    @classmethod
    def of(cls, image: Tensor, sizes: Sequence[Size]) -> Self:
        height, width = image.shape[2:]
        rows, down = _lines_read(height, [size[0] for size in sizes], image.device)
        columns, across = _lines_read(width, [size[1] for size in sizes], image.device)
        sources = {size: (down[size[0]], across[size[1]]) for size in sizes}
        return cls(resample(image, rows, columns), ((rows + 0.5) / height, (columns + 0.5) / width), sources)

    def resize(self, size: Size) -> Tensor:
        """The whole image at one of the sizes that the probe was made for."""
        return resample(self.pixels, *self.sources[size])


def _lines_read(side: int, lengths: Sequence[int], device: torch.device) -> tuple[Tensor, dict[int, Tensor]]:
    """The lines that resizes to `lengths` read, in order, and each resize's positions among them.

    A line may occur twice. That way their number follows from the sizes alone, and a GPU is never waited for.
    """
    sources = {length: _sources(side, length, device) for length in lengths}
    if side <= 2 * sum(sources):
        return torch.arange(side, device=device).float(), sources
    lines = torch.cat([end for each in sources.values() for end in (each.floor(), each.ceil())]).sort().values
    return lines, {
        length: torch.searchsorted(lines, each.floor(), right=True) - 1 + each.frac()
        for length, each in sources.items()
    }


def _new_samples(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return rows.new_empty(len(image), 3, len(rows), len(columns))


def _resample(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    out = _new_samples(image, rows, columns)
    kernels(image.device).resample(image, rows, columns, out)
    return out


register("resample", _resample, fake=_new_samples)
