"""A LUT in one pass with three grids, each of which holds curves that vary across the picture."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchkit.ops.backend import has_kernel, needs_gradient
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import QUAD, Cuda, as_image, blocks_over
from benchkit.ops.lut import apply_lut, checked_luts, packed_lattice, plain_apply_lut
from benchkit.ops.pieces import in_pieces
from benchkit.ops.registration import register, register_cost
from benchkit.ops.samples import check_floats, check_image, from_float, saturate, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

MAX_GRID_SIZE = 17  # A curve then fits one vector register.
CPU_PIXELS = 1 << 16


def placed_lut(
    image: Tensor, grids: Tensor, lut: Tensor, rows: Tensor, columns: Tensor, in_series: bool, clamp: bool = False
) -> Tensor:
    """Each channel finds a colour in its own grid, trilinearly by its value and place, and the three are summed.

    Args:
        image: (B, 3, H, W), as for `apply_lut`.
        grids: (B or 1, 3, 3, G, G, G), indexed [input channel, output channel, value, row, column].
        lut: as for `apply_lut`.
        rows, columns: (H,) and (W,), where each lies in the grids, from 0 to 1.
        in_series: look the sum up in the LUT, tetrahedrally. Otherwise it is added to the image's trilinear lookup.
        clamp: also clamp the result to [0, 1]. Integer results are always clamped and rounded.
    """
    check_image(image)
    _check_grids(image, grids, rows, columns)
    grids, luts = grids.expand(image.shape[0], *grids.shape[1:]), checked_luts(image, lut)
    if torch.compiler.is_exporting() or needs_gradient(image, grids, luts, rows, columns):
        return _by_lookups(_differentiable, image, grids, luts, rows, columns, in_series, clamp)
    if has_kernel("placed_lut", image):
        tables = (each.float().contiguous() for each in (grids, luts, rows, columns))
        return torch.ops.benchkit.placed_lut(image, *tables, in_series, clamp)
    return in_pieces(
        lambda band, own: plain_placed_lut(band, grids, luts, rows[own], columns, in_series), image, CPU_PIXELS, clamp
    )


def _by_lookups(
    look_up: Callable[..., Tensor],
    image: Tensor,
    grids: Tensor,
    luts: Tensor,
    rows: Tensor,
    columns: Tensor,
    in_series: bool,
    clamp: bool = False,
) -> Tensor:
    """A grid is a LUT whose red is the column, whose green is the row, and whose blue is the channel's value."""
    pixels = to_float(image)
    place = [each.to(pixels.dtype).expand_as(pixels[:, 0]) for each in (columns, rows[:, None])]
    red, green, blue = (look_up(torch.stack([*place, pixels[:, c]], 1), grids[:, c]) for c in range(3))
    found = red + green + blue
    colours = look_up(found, luts, tetrahedral=True) if in_series else found + look_up(pixels, luts)
    return from_float(saturate(colours) if clamp else colours, image.dtype)


plain_placed_lut = partial(_by_lookups, plain_apply_lut)


def _differentiable(pixels: Tensor, luts: Tensor, tetrahedral: bool = False) -> Tensor:
    return apply_lut(pixels, luts, interpolation="tetrahedral" if tetrahedral else "trilinear")


def _check_grids(image: Tensor, grids: Tensor, rows: Tensor, columns: Tensor) -> None:
    check_floats("grids, rows and columns", image, grids, rows, columns)
    size = grids.shape[-1] if grids.ndim else 0
    if grids.shape[1:] != (3, 3, size, size, size) or not 2 <= size <= MAX_GRID_SIZE:
        raise ValueError(f"grids must be (B, 3, 3, G, G, G) with G from 2 to {MAX_GRID_SIZE}, not {tuple(grids.shape)}")
    if grids.shape[0] not in (image.shape[0], 1):
        raise ValueError(f"{len(grids)} sets of grids do not fit a batch of {len(image)}; pass one, or one per image")
    if (rows.shape, columns.shape) != (image.shape[2:3], image.shape[3:]):
        raise ValueError(f"rows and columns must be (H,) and (W,), not {tuple(rows.shape)} and {tuple(columns.shape)}")


def _output(
    image: Tensor, grids: Tensor, luts: Tensor, rows: Tensor, columns: Tensor, in_series: bool, clamp: bool
) -> Tensor:
    return torch.empty_like(image)


def _on_cpu(cpu: Cpu, image: Tensor, grids: Tensor, *others: Tensor | bool) -> None:
    cpu.launch("placed_lut", image, grids.permute(0, 4, 5, 1, 2, 3).contiguous(), *others)


def _on_cuda(
    cuda: Cuda,
    image: Tensor,
    grids: Tensor,
    luts: Tensor,
    rows: Tensor,
    columns: Tensor,
    in_series: bool,
    clamp: bool,
    out: Tensor,
) -> None:
    _kept, lattices = zip(*(packed_lattice(cuda, image, each) for each in (grids.flatten(0, 1), luts)), strict=True)
    arguments = as_image(image), *lattices, rows, columns, in_series, clamp, as_image(out)
    cuda.launch("placed_lut", image, blocks_over(image, QUAD), *arguments)


def _cost(image: torch.Size, *others: object) -> int:
    *_, in_series, _ = others
    return (3 * 8 + (4 if in_series else 8)) * image.numel()


def _comparison(image: Tensor, random: Random) -> Comparison:
    def both_ways(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        inputs = tuple(each.detach() for each in inputs)
        return torch.cat([to_float(function(*inputs, in_series, False)) for in_series in (False, True)])

    count, _, height, width = image.shape
    places = ((2 * random(side) - 1).clamp(min=0) for side in (height, width))  # Some at 0, which has a short cut.
    kernel, twin = (partial(both_ways, each) for each in (torch.ops.benchkit.placed_lut, plain_placed_lut))
    return kernel, twin, [random(count, 3, 3, 4, 4, 4) / 3, random(count, 3, 3, 3, 3), *places]


register("placed_lut", _output, _on_cpu, _on_cuda)
register_check("placed_lut", _comparison)
register_cost("placed_lut", _cost)
