"""The resize that every method's thumbnail uses: bilinear, without antialiasing."""

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.backend import has_kernel, needs_gradient
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import Cuda, as_image, blocks_over
from benchkit.ops.pieces import Places
from benchkit.ops.registration import register, register_cost
from benchkit.ops.samples import check_floats, check_image, pick, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

Size = tuple[int, int]


def resize(image: Tensor, size: Size) -> Tensor:
    """(B, 3, H, W) of any sample type -> float (B, 3, *size). Only the pixels that count are read."""
    _check_sizes(image, [size])
    if not torch.compiler.is_exporting() and image.shape[2:] == size:
        return to_float(image)
    if needs_gradient(image) or torch.compiler.is_exporting():
        return F.interpolate(to_float(image), size, mode="bilinear")
    rows, columns = (_sources(side, length, image.device) for side, length in zip(image.shape[2:], size, strict=True))
    return _resample(image, rows, columns)


def resample(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Interpolate at each crossing of float32 pixel positions, (h,) and (w,) -> float (B, 3, h, w).

    A position beyond the image takes its edge, and NaN counts as 0: to refuse them would mean waiting for a GPU.
    """
    _check_pixels(image)
    check_floats("positions", image, rows, columns)
    for each in (rows, columns):
        if each.ndim != 1 or not each.numel() or each.dtype != torch.float32:
            raise ValueError(f"positions must be float32 and (n,) with n >= 1, not {each.dtype} {tuple(each.shape)}")
    return _resample(image, rows.contiguous(), columns.contiguous())


def _resample(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    if has_kernel("resample", image):
        return torch.ops.benchkit.resample(image.detach(), rows, columns)
    return plain_resample(image, rows, columns)


def plain_resample(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    def taps(positions: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor]:
        within = positions.nan_to_num(0.0).clamp(0, side - 1)
        # As a float, a long side may have been rounded up.
        return within.long().clamp(max=side - 1), within.ceil().long().clamp(max=side - 1), within.frac()

    (top, bottom, down), (left, right, across) = taps(rows, image.shape[2]), taps(columns, image.shape[3])

    def along(lines: Tensor) -> Tensor:
        first, second = (pick(image, lines[:, None], ends) for ends in (left, right))
        return first.lerp(second, across.to(first.dtype))

    above, below = along(top), along(bottom)
    return above.lerp(below, down.to(above.dtype)[:, None])


def _check_pixels(image: Tensor) -> None:
    check_image(image)
    if image.shape[2] == 0 or image.shape[3] == 0:
        raise ValueError(f"image must have a pixel to interpolate from, and it is {tuple(image.shape)}")


def _check_sizes(image: Tensor, sizes: Sequence[Size]) -> None:
    _check_pixels(image)
    for size in sizes:
        is_pair = isinstance(size, (tuple, list)) and len(size) == 2
        if not (is_pair and all(isinstance(side, (int, Integral, torch.SymInt)) and side > 0 for side in size)):
            raise ValueError(f"size must be (height, width), two whole numbers above 0, not {size!r}")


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
        _check_sizes(image, sizes)
        height, width = image.shape[2:]
        rows, down = _lines_read(height, [size[0] for size in sizes], image.device)
        columns, across = _lines_read(width, [size[1] for size in sizes], image.device)
        sources = {size: (down[size[0]], across[size[1]]) for size in sizes}
        return cls(_resample(image, rows, columns), ((rows + 0.5) / height, (columns + 0.5) / width), sources)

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


def _output(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return rows.new_empty(image.shape[0], 3, rows.shape[0], columns.shape[0])


def _on_cpu(cpu: Cpu, image: Tensor, rows: Tensor, columns: Tensor, out: Tensor) -> None:
    cpu.launch("resample", image, rows, columns, out)


def _on_cuda(cuda: Cuda, image: Tensor, rows: Tensor, columns: Tensor, out: Tensor) -> None:
    cuda.launch("resample", image, blocks_over(out, 1), as_image(image), rows, columns, as_image(out))


def _comparison(image: Tensor, random: Random) -> Comparison:
    positions = [image.shape[2] * random(7), image.shape[3] * random(50)]
    return torch.no_grad()(torch.ops.benchkit.resample.default), plain_resample, positions


register("resample", _output, _on_cpu, _on_cuda)
register_check("resample", _comparison)
register_cost("resample", lambda image, rows, columns: 4 * image[0] * 3 * rows[0] * columns[0])
