"""Lookup in a 3D colour table."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.backend import has_kernel, needs_gradient
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import MAX_THREADS, QUAD, Cuda, Struct, as_image, blocks_over, join_rows, summing
from benchkit.ops.registration import gradient_like, register, register_cost, register_gradients
from benchkit.ops.samples import check_floats, check_image, from_float, saturate, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

MAX_LUT_SIZE = 256

Interpolation = Literal["trilinear", "tetrahedral"]
INTERPOLATIONS = get_args(Interpolation)


def identity_lut(size: int) -> Tensor:
    """The (3, D, D, D) table that changes nothing."""
    steps = torch.linspace(0, 1, size)
    blue, green, red = torch.meshgrid(steps, steps, steps, indexing="ij")
    return torch.stack([red, green, blue])


def apply_lut(
    image: Tensor,
    lut: Tensor,
    out: Tensor | None = None,
    *,
    clamp: bool = False,
    interpolation: Interpolation = "trilinear",
) -> Tensor:
    """Interpolate each pixel in a LUT.

    Args:
        image: (B, 3, H, W) with any strides; floating point, or uint8 or uint16 for inference.
            Values are clamped to [0, 1] and NaN counts as 0. The gradient is 0 at and beyond both ends.
        lut: (3, D, D, D), or (B, 3, D, D, D) for one per image, indexed [channel, blue, green, red].
        out: where to write, for inference. It may be `image` itself.
        clamp: also clamp the result to [0, 1]. Integer results are always clamped and rounded.
        interpolation: "trilinear" mixes the eight nodes of a pixel's cell, and "tetrahedral" four of them.

    Returns:
        A tensor with the shape, dtype and layout of `image`.
    """
    check_image(image)
    luts = checked_luts(image, lut)
    _check_out(image, out)
    if interpolation not in INTERPOLATIONS:
        raise ValueError(f"interpolation must be {' or '.join(INTERPOLATIONS)}, not {interpolation!r}")
    settings = clamp, interpolation == "tetrahedral"
    differentiable = image.is_floating_point() and needs_gradient(image, lut)
    if out is not None and differentiable:
        raise ValueError("out= cannot carry gradients; leave it out, or call under torch.no_grad()")

    if not has_kernel("apply_lut", image):
        result = plain_apply_lut(image, luts, *settings)
        return (torch.empty_like(image) if out is None else out).copy_(result)
    luts = luts.float().contiguous()
    if out is not None:
        torch.ops.benchkit.apply_lut_into(image.detach(), luts.detach(), *settings, out)
        return out
    return torch.ops.benchkit.apply_lut(image, luts, *settings)


def plain_apply_lut(image: Tensor, luts: Tensor, clamp: bool = False, tetrahedral: bool = False) -> Tensor:
    """image (B, 3, H, W), luts (B or 1, 3, D, D, D) -> (B, 3, H, W)."""
    dtype = torch.promote_types(image.dtype if image.is_floating_point() else luts.dtype, torch.float32)
    luts = luts.to(dtype).expand(image.shape[0], -1, -1, -1, -1)
    colours = (_tetrahedral if tetrahedral else _trilinear)(saturate(to_float(image).to(dtype)), luts)
    return from_float(saturate(colours) if clamp else colours, image.dtype)


def _trilinear(pixels: Tensor, luts: Tensor) -> Tensor:
    positions = pixels.permute(0, 2, 3, 1)[:, None] * 2 - 1
    return F.grid_sample(luts, positions, padding_mode="border", align_corners=True)[:, :, 0]


def _tetrahedral(pixels: Tensor, luts: Tensor) -> Tensor:
    """A walk from the cell's lowest node to its highest, along the axes in the order of how far the pixel lies."""
    size = luts.shape[-1]
    positions = torch.where((pixels > 0) & (pixels < 1), pixels, pixels.detach()).flatten(2) * (size - 1)
    cells = positions.detach().floor().clamp(max=size - 2)
    along, (red, green, blue) = positions - cells, cells.long().split(1, 1)
    r, g, b = along.split(1, 1)
    # In place of a sort, to break ties as the kernels do: red before green before blue.
    first = torch.where((r >= g) & (r >= b), 0, torch.where(g >= b, 1, 2))
    last = torch.where((r >= b) & (g >= b), 2, torch.where(r >= g, 1, 0))

    nodes, node = luts.flatten(2), (blue * size + green) * size + red
    colours = before = nodes.gather(2, node.expand(-1, 3, -1))
    for axis in (first, 3 - first - last, last):
        node = node + torch.where(axis == 0, 1, torch.where(axis == 1, size, size * size))
        after = nodes.gather(2, node.expand(-1, 3, -1))
        colours, before = colours + along.gather(1, axis) * (after - before), after
    return colours.view_as(pixels)


def checked_luts(image: Tensor, lut: Tensor) -> Tensor:
    """As (B or 1, 3, D, D, D)."""
    check_floats("lut", image, lut)
    luts = lut[None] if lut.ndim == 4 else lut
    size = luts.shape[-1] if luts.ndim else 0
    if luts.shape[1:] != (3, size, size, size) or not 2 <= size <= MAX_LUT_SIZE:
        raise ValueError(
            f"lut must be (3, D, D, D) or (B, 3, D, D, D) with D from 2 to {MAX_LUT_SIZE}, not {tuple(luts.shape)}"
        )
    if luts.shape[0] not in (image.shape[0], 1):
        raise ValueError(f"{len(luts)} LUTs do not fit a batch of {len(image)}; pass one, or one per image")
    return luts


def _check_out(image: Tensor, out: Tensor | None) -> None:
    if out is None:
        return
    if not isinstance(out, Tensor) or (out.shape, out.dtype, out.device) != (image.shape, image.dtype, image.device):
        raise ValueError(f"out must match the image: {tuple(image.shape)}, {image.dtype}, on {image.device}")
    if any(stride == 0 and length > 1 for stride, length in zip(out.stride(), out.shape, strict=True)):
        raise ValueError("out must not be an expanded tensor; pass torch.empty_like(image)")


def _output(image: Tensor, luts: Tensor, clamp: bool, tetrahedral: bool) -> Tensor:
    return torch.empty_like(image)


def _on_cpu(cpu: Cpu, image: Tensor, luts: Tensor, clamp: bool, tetrahedral: bool, out: Tensor) -> None:
    cpu.launch("lut_forward", image, luts, clamp, tetrahedral, out)


def _on_cuda(cuda: Cuda, image: Tensor, luts: Tensor, clamp: bool, tetrahedral: bool, out: Tensor) -> None:
    _nodes, lattice = packed_lattice(cuda, image, luts)
    image, out = join_rows(image, out)
    arguments = as_image(image), lattice, clamp, tetrahedral, as_image(out)
    cuda.launch("lut_forward", image, blocks_over(image, QUAD), *arguments)


def packed_lattice(cuda: Cuda, image: Tensor, luts: Tensor) -> tuple[Tensor, Struct]:
    """The packed LUTs, which the caller keeps until it has launched, and their struct."""
    count, size = len(luts), luts.shape[-1]
    nodes = luts.new_empty(count * size**3, 4)
    lattice = nodes.data_ptr(), size, size**3 if count > 1 else 0
    cuda.launch("pack_lut", image, (math.ceil(len(nodes) / MAX_THREADS), MAX_THREADS), luts, count, lattice)
    return nodes, lattice


def _no_output(image: Tensor, luts: Tensor, clamp: bool, tetrahedral: bool, out: Tensor) -> None:
    """The caller brings it."""


def _into(
    fill: Callable[..., None], on: Cpu | Cuda, image: Tensor, luts: Tensor, clamp: bool, tetrahedral: bool, out: Tensor
) -> None:
    overlaps = image.untyped_storage().data_ptr() == out.untyped_storage().data_ptr() and not image.is_set_to(out)
    fill(on, image.clone() if overlaps else image, luts, clamp, tetrahedral, out)
    torch.autograd.graph.increment_version(out)


def _gradients(
    grad: Tensor, wanted: Sequence[bool], image: Tensor, luts: Tensor, clamp: bool, tetrahedral: bool
) -> Sequence[Tensor]:
    if clamp:
        unclamped = torch.ops.benchkit.apply_lut(image, luts, False, tetrahedral)
        grad = grad * ((unclamped > 0) & (unclamped < 1))
    return torch.ops.benchkit.apply_lut_backward(image, luts, grad, tetrahedral, *wanted[:2])


def _backward_outputs(
    image: Tensor, luts: Tensor, grad: Tensor, tetrahedral: bool, of_image: bool, of_luts: bool
) -> tuple[Tensor, Tensor]:
    return gradient_like(image, of_image), gradient_like(luts, of_luts)


def _backward_on_cpu(
    cpu: Cpu,
    image: Tensor,
    luts: Tensor,
    grad: Tensor,
    tetrahedral: bool,
    _: bool,
    of_luts: bool,
    grad_image: Tensor,
    grad_luts: Tensor,
) -> None:
    # Parts of a fixed length keep the sum the same on any number of threads.
    parts = 1 + image.numel() // 3 // len(luts) // max(2 * luts.shape[-1] ** 3, 1 << 15)
    sums = luts.new_empty(len(luts), parts, *luts.shape[1:]) if of_luts and parts > 1 else grad_luts
    cpu.launch("lut_backward", image, luts, tetrahedral, grad, grad_image, sums, parts)
    if sums is not grad_luts:
        torch.sum(sums, 1, out=grad_luts)


def _backward_on_cuda(
    cuda: Cuda,
    image: Tensor,
    luts: Tensor,
    grad: Tensor,
    tetrahedral: bool,
    _: bool,
    __: bool,
    grad_image: Tensor,
    grad_luts: Tensor,
) -> None:
    _nodes, lattice = packed_lattice(cuda, image, luts)
    image, grad, grad_image = join_rows(image, grad, grad_image)
    with summing(grad_luts, grad) as sums:
        arguments = as_image(image), lattice, tetrahedral, as_image(grad), as_image(grad_image), sums
        cuda.launch("lut_backward", image, blocks_over(image, 1), *arguments)


def _cost(image: torch.Size, luts: torch.Size, clamp: bool, tetrahedral: bool, *_: object) -> int:
    return (4 if tetrahedral else 8) * image.numel()


def _comparison(image: Tensor, random: Random) -> Comparison:
    def both_ways(look_up: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        return torch.cat([to_float(look_up(*inputs, False, tetrahedral)) for tetrahedral in (False, True)])

    kernel, twin = (partial(both_ways, each) for each in (torch.ops.benchkit.apply_lut, plain_apply_lut))
    return kernel, twin, [random(len(image), 3, 5, 5, 5)]


register("apply_lut", _output, _on_cpu, _on_cuda)
register("apply_lut_into", _no_output, partial(_into, _on_cpu), partial(_into, _on_cuda), mutates=["out"])
register("apply_lut_backward", _backward_outputs, _backward_on_cpu, _backward_on_cuda)
register_gradients("apply_lut", _gradients, plain_apply_lut)
register_check("apply_lut", _comparison)
register_cost("apply_lut", _cost)
register_cost("apply_lut_into", _cost)
