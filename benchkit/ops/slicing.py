"""Slicing a bilateral grid of affine colour transforms, and applying them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from benchkit.ops import reference
from benchkit.ops.backend import has_kernel, kernels, register
from benchkit.ops.curves import Curves
from benchkit.ops.pieces import Places, in_pieces, places_of
from benchkit.ops.samples import check_image, from_float


def slice_apply(grid: Tensor, guide: Tensor, image: Tensor) -> Tensor:
    """Transform each pixel by what the grid holds at its position and its guide's depth.

    Args:
        grid: (B, 12, Gz, Gy, Gx). Channel 4·o + i weighs input i for output o; i = 3 is the offset.
        guide: (B, 1, H, W) or (B, H, W). It is clamped to [0, 1], and NaN counts as 0.
        image: (B, 3, H, W) with any strides; floating point, or uint8 or uint16 for inference.

    Returns:
        A tensor with the shape and dtype of `image`.
    """
    _check(grid, image)
    guide = guide[:, None] if guide.ndim == 3 else guide
    if guide.shape != (len(image), 1, *image.shape[2:]) or not guide.is_floating_point():
        raise ValueError(f"guide must be floating point and (B, 1, H, W) as the image, not {tuple(guide.shape)}")
    _check_device(image, guide)
    if not has_kernel("slice_apply", image):
        return from_float(reference.slice_apply(grid, guide, image, places_of(image)), image.dtype)
    return torch.ops.benchkit.slice_apply(grid.float(), guide.float().contiguous(), image)


@torch.no_grad()
def slice_chain(
    image: Tensor, stages: Sequence[tuple[Tensor, Curves]], places: Places | None = None, clamp: bool = False
) -> Tensor:
    """For inference: `slice_apply(grid, curve_guide(image, curves), image)` for each stage, in one pass.

    The image is read once and written once, with no temporary of its size. The stages' grids have one shape,
    and so do their curves. With `places`, the image is only those rows and columns of a larger one.
    """
    for grid, _ in stages:
        _check(grid, image)
    if places and [axis.shape for axis in places] != [image.shape[2:3], image.shape[3:]]:
        raise ValueError("places must hold one position for each row and column of the image")
    rows, columns = places or places_of(image)
    _check_device(image, rows, columns, *(curves.matrix for _, curves in stages))
    if has_kernel("slice_chain", image):
        grids, curves = [grid.float() for grid, _ in stages], torch.stack([each.pack() for _, each in stages])
        return torch.ops.benchkit.slice_chain(image, grids, curves, rows.float(), columns.float(), clamp)
    return in_pieces(
        lambda piece, band: reference.slice_chain(piece, stages, (rows[band], columns)), image, 1 << 16, clamp
    )


def _check(grid: Tensor, image: Tensor) -> None:
    check_image(image)
    if grid.ndim != 5 or grid.shape[:2] != (len(image), 12) or 0 in grid.shape[2:] or not grid.is_floating_point():
        raise ValueError(f"grid must be floating point and ({len(image)}, 12, Gz, Gy, Gx), not {tuple(grid.shape)}")
    _check_device(image, grid)


def _check_device(image: Tensor, *others: Tensor) -> None:
    for tensor in others:
        if tensor.device != image.device:
            raise ValueError(f"every tensor must be on {image.device} as the image is, not on {tensor.device}")


def _cells(grids: Sequence[Tensor]) -> Tensor:
    """(B, stages, Gy, Gx, Gz, 12): the order in which a channels-last convolution has already left each."""
    return torch.stack([grid.permute(0, 3, 4, 2, 1) for grid in grids], dim=1).contiguous()


def _slice(
    image: Tensor, grids: Sequence[Tensor], places: Places, curves: Tensor | None, guide: Tensor | None, clamp: bool
) -> Tensor:
    out = kernels(image.device).new_output(image)
    kernels(image.device).slice_forward(image, _cells(grids), places, curves, guide, clamp, out)
    return out


def _chain(image: Tensor, grids: list[Tensor], curves: Tensor, rows: Tensor, columns: Tensor, clamp: bool) -> Tensor:
    return _slice(image, grids, (rows.contiguous(), columns.contiguous()), curves, None, clamp)


def _forward(grid: Tensor, guide: Tensor, image: Tensor) -> Tensor:
    return _slice(image, [grid], places_of(image), None, guide, clamp=False)


def _backward(
    grid: Tensor, guide: Tensor, image: Tensor, grad: Tensor, of_image: bool
) -> tuple[Tensor, Tensor, Tensor]:
    grad_guide, grad_image = torch.empty_like(guide), torch.empty_like(image) if of_image else None
    sums = kernels(image.device).slice_backward(
        image, _cells([grid]), places_of(image), guide, grad, grad_image, grad_guide
    )
    return sums[:, 0].permute(0, 4, 3, 1, 2), grad_guide, image.new_empty(0) if grad_image is None else grad_image


def _fake_backward(
    grid: Tensor, guide: Tensor, image: Tensor, _: Tensor, of_image: bool
) -> tuple[Tensor, Tensor, Tensor]:
    grad_image = torch.empty_like(image) if of_image else image.new_empty(0)
    return _cells([grid])[:, 0].permute(0, 4, 3, 1, 2), torch.empty_like(guide), grad_image


def _save(ctx: Any, inputs: tuple[Tensor, Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
    of_image = ctx.needs_input_grad[2]
    grad_grid, grad_guide, grad_image = torch.ops.benchkit.slice_apply_backward(*ctx.saved_tensors, grad, of_image)
    return grad_grid, grad_guide, grad_image if of_image else None


register("slice_apply", _forward, fake=lambda grid, guide, image: torch.empty_like(image))
register("slice_chain", _chain, fake=lambda image, *_: torch.empty_like(image))
register("slice_apply_backward", _backward, fake=_fake_backward)
torch.library.register_autograd("benchkit::slice_apply", _differentiate, setup_context=_save)
