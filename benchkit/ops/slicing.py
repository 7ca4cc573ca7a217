"""Slicing a bilateral grid of affine colour transforms, and applying them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.backend import has_kernel
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import QUAD, Cuda, Struct, as_image, blocks_over, summing
from benchkit.ops.guide import Curves, as_curves, guide_cost, pack_for, plain_curve_guide, random_curves
from benchkit.ops.pieces import Places, in_pieces, places_of
from benchkit.ops.registration import gradient_like, register, register_cost, register_gradients
from benchkit.ops.samples import check_floats, check_image, from_float, saturate, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

MAX_CELLS = 1 << 24  # The kernels find a cell in float32, and its offset in 32 bits.


def slice_apply(grid: Tensor, guide: Tensor, image: Tensor) -> Tensor:
    """Transform each pixel by what the grid holds at its position and its guide's depth.

    Args:
        grid: (B, 12, Gz, Gy, Gx). Channel 4·o + i weighs input i for output o; i = 3 is the offset.
        guide: (B, 1, H, W) or (B, H, W). It is clamped to [0, 1], and NaN counts as 0.
        image: (B, 3, H, W) with any strides; floating point, or uint8 or uint16 for inference.

    Returns:
        A tensor with the shape and dtype of `image`.
    """
    check_image(image)
    _check_grid(image, grid)
    check_floats("guide", image, guide)
    guide = guide[:, None] if guide.ndim == 3 else guide
    if guide.shape != (image.shape[0], 1, *image.shape[2:]):
        raise ValueError(f"guide must be (B, 1, H, W) as the image, not {tuple(guide.shape)}")
    if not has_kernel("slice_apply", image):
        return _plain_as_image(image, grid, guide)
    return torch.ops.benchkit.slice_apply(image, grid.float(), guide.float().contiguous())


@torch.no_grad()
def slice_chain(
    image: Tensor,
    stages: Sequence[tuple[Tensor, Curves]],
    places: Places | None = None,
    clamp: bool = False,
    darkest: float | None = None,
) -> Tensor:
    """For inference: `slice_apply(grid, curve_guide(image, curves), image)` for each stage, in one pass.

    The image is read once and written once, with no temporary of its size. The stages' grids have one shape,
    and so do their curves. With `places`, the image is only those rows and columns of a larger one.
    Like a guide, they are clamped to [0, 1], and NaN counts as 0.
    With `darkest`, the stages give an illumination, as `illumination` bounds it, and the image is divided by that.
    """
    check_image(image)
    if darkest is not None and not (isinstance(darkest, (int, float)) and 1e-30 < darkest <= 1):
        raise ValueError(f"darkest must be above 0 and at most 1, not {darkest!r}")
    for grid, _ in stages:
        _check_grid(image, grid)
    curves = [pack_for(image, each) for _, each in stages]
    shapes = [(grid.shape, each.shifts.shape) for grid, each in stages]
    if not shapes or shapes[1:] != shapes[:-1]:
        raise ValueError("stages must be one or more, with grids of one shape and curves of one number of knots")
    if places is not None:
        check_floats("places", image, *places)
        if [axis.shape for axis in places] != [image.shape[2:3], image.shape[3:]]:
            raise ValueError("places must hold one position for each row and column of the image")
    rows, columns = places_of(image) if places is None else places
    if has_kernel("slice_chain", image):
        cells = _cells([grid.float() for grid, _ in stages])
        rows, columns = rows.float().contiguous(), columns.float().contiguous()
        return torch.ops.benchkit.slice_chain(
            image, cells, rows, columns, torch.stack(curves), None, clamp, darkest or 0.0
        )
    rows, columns = saturate(rows), saturate(columns)
    return in_pieces(
        lambda piece, band: plain_slice_chain(stages, piece, (rows[band], columns), darkest), image, 1 << 16, clamp
    )


def plain_slice_apply(grid: Tensor, guide: Tensor, image: Tensor, places: Places) -> Tensor:
    """grid (B, 12, Gz, Gy, Gx), guide (B, 1, H, W), image (B, 3, H, W) -> float (B, 3, H, W)."""
    dtype = torch.promote_types(grid.dtype, torch.float32)
    rows, columns = places
    x, y, z = torch.broadcast_tensors(columns.to(dtype), rows[:, None].to(dtype), saturate(guide.to(dtype)))
    positions = torch.stack([x, y, z], dim=-1) * 2 - 1
    sliced = F.grid_sample(grid.to(dtype), positions, padding_mode="border", align_corners=False)
    transforms = sliced[:, :, 0].unflatten(1, (3, 4))
    return (transforms[:, :, :3] * to_float(image)[:, None]).sum(2) + transforms[:, :, 3]


def _plain_as_image(image: Tensor, grid: Tensor, guide: Tensor) -> Tensor:
    return from_float(plain_slice_apply(grid, guide, image, places_of(image)), image.dtype)


def plain_slice_chain(
    stages: Sequence[tuple[Tensor, Curves]], image: Tensor, places: Places, darkest: float | None = None
) -> Tensor:
    sliced = image
    for grid, curves in stages:
        sliced = plain_slice_apply(grid, plain_curve_guide(sliced, curves), sliced, places)
    return sliced if darkest is None else to_float(image) / illumination(sliced, to_float(image), darkest)


def illumination(estimate: Tensor, image: Tensor, darkest: float) -> Tensor:
    """Bounded, so that dividing the image by it neither darkens that nor takes it beyond white."""
    return estimate.maximum(image).clamp(darkest, 1.0)


def _check_grid(image: Tensor, grid: Tensor) -> None:
    check_floats("grid", image, grid)
    if grid.ndim != 5 or grid.shape[:2] != (image.shape[0], 12) or not 0 < math.prod(grid.shape[2:]) <= MAX_CELLS:
        raise ValueError(
            f"grid must be ({len(image)}, 12, Gz, Gy, Gx) with 1 to {MAX_CELLS} cells, not {tuple(grid.shape)}"
        )


def _cells(grids: Sequence[Tensor]) -> Tensor:
    """(B, stages, Gy, Gx, Gz, 12): the order in which a channels-last convolution has already left each."""
    cells = [grid.permute(0, 3, 4, 2, 1) for grid in grids]
    return (torch.stack(cells, dim=1) if cells[1:] else cells[0][:, None]).contiguous()


def _as_grids(cells: Tensor, rows: Tensor, columns: Tensor) -> Struct:
    """As `Grids` in cuda/slice.cu."""
    return cells.data_ptr(), *cells.shape[1:5], rows.data_ptr(), columns.data_ptr()


def _chain_output(
    image: Tensor,
    cells: Tensor,
    rows: Tensor,
    columns: Tensor,
    curves: Tensor | None,
    guide: Tensor | None,
    clamp: bool,
    darkest: float,
) -> Tensor:
    """Either each stage has `curves`, or the only one has a `guide`. A `darkest` of 0 stands for none."""
    return torch.empty_like(image)


def _chain_on_cpu(cpu: Cpu, *arguments: Any) -> None:
    cpu.launch("slice_forward", *arguments)


def _chain_on_cuda(cuda: Cuda, *arguments: Any) -> None:
    image, cells, rows, columns, curves, guide, clamp, darkest, out = arguments
    structs = as_image(image), _as_grids(cells, rows, columns), as_curves(curves)
    cuda.launch("slice_forward", image, blocks_over(image, QUAD), *structs, guide, clamp, darkest, as_image(out))


def _output(image: Tensor, grid: Tensor, guide: Tensor) -> Tensor:
    return torch.empty_like(image)


def _one_stage(
    fill: Callable[..., None], on: Cpu | Cuda, image: Tensor, grid: Tensor, guide: Tensor, out: Tensor
) -> None:
    fill(on, image, _cells([grid]), *places_of(image), None, guide, False, 0.0, out)


def _gradients(grad: Tensor, wanted: Sequence[bool], image: Tensor, grid: Tensor, guide: Tensor) -> Sequence[Tensor]:
    grad_image, grad_cells, grad_guide = torch.ops.benchkit.slice_apply_backward(
        image, _cells([grid]), guide, grad, wanted[0]
    )
    return grad_image, grad_cells[:, 0].permute(0, 4, 3, 1, 2), grad_guide


def _backward_outputs(
    image: Tensor, cells: Tensor, guide: Tensor, grad: Tensor, of_image: bool
) -> tuple[Tensor, Tensor, Tensor]:
    return gradient_like(image, of_image), torch.empty_like(cells), torch.empty_like(guide)


def _backward_on_cpu(
    cpu: Cpu, image: Tensor, cells: Tensor, guide: Tensor, grad: Tensor, _: bool, *out: Tensor
) -> None:
    grad_image, grad_cells, grad_guide = out
    arguments = image, cells, *places_of(image), guide, grad, grad_image, grad_cells.zero_(), grad_guide
    cpu.launch("slice_backward", *arguments)


def _backward_on_cuda(
    cuda: Cuda, image: Tensor, cells: Tensor, guide: Tensor, grad: Tensor, _: bool, *out: Tensor
) -> None:
    (grad_image, grad_cells, grad_guide), places = out, places_of(image)
    arguments = as_image(image), _as_grids(cells, *places), guide, as_image(grad), as_image(grad_image)
    with summing(grad_cells, grad, image) as sums:
        cuda.launch("slice_backward", image, blocks_over(image, 1), *arguments, sums, grad_guide)


def _cost(image: torch.Size, *_: object) -> int:
    """For each channel of each pixel: four coefficients from eight cells, of which three multiply."""
    return image.numel() * (4 * 8 + 3)


def _chain_cost(
    image: torch.Size, cells: torch.Size, _: object, __: object, curves: torch.Size | None, *___: object
) -> int:
    return cells[1] * (_cost(image) + (guide_cost(image, curves) if curves else 0))


def _random_grid(image: Tensor, random: Random) -> Tensor:
    """Over a narrow image, it is too wide for a GPU's shared memory."""
    return random(len(image), 12, 8, 3, 6 if image.shape[3] > 64 else 70) / 3


def _comparison(image: Tensor, random: Random) -> Comparison:
    inputs = [_random_grid(image, random), random(len(image), 1, *image.shape[2:])]
    return torch.ops.benchkit.slice_apply, _plain_as_image, inputs


def _chain_comparison(image: Tensor, random: Random) -> Comparison:
    curves, darkest = random_curves(random), None if image.is_contiguous() else 0.5

    @torch.no_grad()
    def kernel(image: Tensor, *grids: Tensor) -> Tensor:
        packed = curves.pack().repeat(2, 1).to(image.device)
        return torch.ops.benchkit.slice_chain(
            image, _cells(grids), *places_of(image), packed, None, True, darkest or 0.0
        )

    def twin(image: Tensor, *grids: Tensor) -> Tensor:
        there = Curves(*(part.to(image.device) for part in curves))
        result = plain_slice_chain([(grid, there) for grid in grids], image, places_of(image), darkest)
        return from_float(result.clamp(0, 1), image.dtype)

    return kernel, twin, [_random_grid(image, random) for _ in range(2)]


register("slice_apply", _output, partial(_one_stage, _chain_on_cpu), partial(_one_stage, _chain_on_cuda))
register("slice_apply_backward", _backward_outputs, _backward_on_cpu, _backward_on_cuda)
register_gradients("slice_apply", _gradients, _plain_as_image)
register_check("slice_apply", _comparison)
register_cost("slice_apply", _cost)
register("slice_chain", _chain_output, _chain_on_cpu, _chain_on_cuda)
register_check("slice_chain", _chain_comparison)
register_cost("slice_chain", _chain_cost)
