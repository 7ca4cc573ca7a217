"""A piecewise-linear curve for each channel, alone or in one pass with a LUT."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.backend import has_kernel
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import QUAD, Cuda, Struct, as_image, blocks_over, join_rows, summing
from benchkit.ops.lut import checked_luts, packed_lattice, plain_apply_lut
from benchkit.ops.registration import gradient_like, register, register_cost, register_gradients
from benchkit.ops.samples import check_floats, check_image, from_float, saturate, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

MAX_NODES = 1 << 16


def apply_curves(
    image: Tensor, values: Tensor, nodes: Tensor | None = None, lut: Tensor | None = None, *, clamp: bool = False
) -> Tensor:
    """Pass each channel through its own curve, and the result through a LUT if there is one.

    Args:
        image: (B, 3, H, W), as for `apply_lut`. NaN counts as 0, and a curve is flat beyond its ends.
        values: (3, K), or (B, 3, K) for curves of each image's own: the result at each node. They need not rise.
        nodes: where the nodes lie, in the shape of `values`. They must not fall, which is not checked, as that would
            wait for a GPU. By default they are spread evenly from 0 to 1.
        lut: as for `apply_lut`.
        clamp: also clamp the result to [0, 1]. Integer results are always clamped and rounded.

    Returns:
        A tensor with the shape, dtype and layout of `image`.
    """
    check_image(image)
    _check_curves(image, values, nodes)
    absent = values.new_empty(0)
    values = values.reshape(-1, *values.shape[-2:])
    nodes = absent if nodes is None else nodes.reshape(values.shape)
    luts = absent if lut is None else checked_luts(image, lut)
    if not has_kernel("apply_curves", image):
        return torch.empty_like(image).copy_(plain_apply_curves(image, values, nodes, luts, clamp))
    return torch.ops.benchkit.apply_curves(image, *(each.float().contiguous() for each in (values, nodes, luts)), clamp)


def plain_apply_curves(image: Tensor, values: Tensor, nodes: Tensor, luts: Tensor, clamp: bool = False) -> Tensor:
    """image (B, 3, H, W), values and nodes (B or 1, 3, K), luts (B or 1, 3, D, D, D). The last two may be (0,)."""
    dtype = torch.promote_types(image.dtype if image.is_floating_point() else values.dtype, torch.float32)
    size = values.shape[2]
    if nodes.ndim == 1:
        nodes = torch.linspace(0, 1, size, dtype=dtype, device=image.device)
    # Each row reads a copy of its own, so that a gradient is not one long sum, which would lose digits.
    values, nodes = (each.to(dtype).unsqueeze(-2).expand(*image.shape[:3], size) for each in (values, nodes))
    x, first, last = to_float(image).to(dtype).nan_to_num(0.0), nodes[..., :1], nodes[..., -1:]
    x = torch.where(x > first, x, first)
    x = torch.where(x < last, x, last)

    # A binary search, as ONNX has no `searchsorted`.
    segment, left = torch.zeros_like(x, dtype=torch.int64), size - 1
    while left > 1:
        middle = segment + left // 2
        segment, left = torch.where(x >= nodes.gather(3, middle), middle, segment), left - left // 2

    rise = (x - nodes.gather(3, segment)) * _slopes(values, nodes).gather(3, segment)
    colours = values.gather(3, segment) + rise
    colours = colours if luts.ndim == 1 else plain_apply_lut(colours, luts)
    return from_float(saturate(colours) if clamp else colours, image.dtype)


def _slopes(values: Tensor, nodes: Tensor) -> Tensor:
    """(..., K) -> (..., K − 1). A segment without width has none."""
    widths = nodes[..., 1:] - nodes[..., :-1]
    return (values[..., 1:] - values[..., :-1]) / torch.where(widths > 0, widths, torch.inf)


def _check_curves(image: Tensor, values: Tensor, nodes: Tensor | None) -> None:
    check_floats("values", image, values)
    if values.ndim not in (2, 3) or values.shape[-2] != 3 or not 2 <= values.shape[-1] <= MAX_NODES:
        raise ValueError(f"values must be (3, K) or (B, 3, K) with K from 2 to {MAX_NODES}, not {tuple(values.shape)}")
    if values.ndim == 3 and values.shape[0] not in (image.shape[0], 1):
        raise ValueError(f"{len(values)} sets of curves do not fit a batch of {len(image)}; pass one, or one per image")
    if nodes is not None:
        check_floats("nodes", image, nodes)
        if nodes.shape != values.shape:
            raise ValueError(f"nodes must have the shape of values, {tuple(values.shape)}, not {tuple(nodes.shape)}")


def _output(image: Tensor, values: Tensor, nodes: Tensor, luts: Tensor, clamp: bool) -> Tensor:
    return torch.empty_like(image)


def _on_cpu(cpu: Cpu, *arguments: Tensor | bool) -> None:
    cpu.launch("curves_forward", *arguments)


def _on_cuda(cuda: Cuda, image: Tensor, values: Tensor, nodes: Tensor, luts: Tensor, clamp: bool, out: Tensor) -> None:
    _packed, lattice = packed_lattice(cuda, image, luts) if luts.numel() else (None, (0, 0, 0))
    image, out = join_rows(image, out)
    arguments = as_image(image), _as_curves(values, nodes), lattice, clamp, as_image(out)
    cuda.launch("curves_forward", image, blocks_over(image, QUAD), *arguments)


def _as_curves(values: Tensor, nodes: Tensor) -> Struct:
    count, _, size = values.shape
    return values.data_ptr(), nodes.data_ptr() if nodes.numel() else 0, size, 3 * size if count > 1 else 0


def _gradients(
    grad: Tensor, wanted: Sequence[bool], image: Tensor, values: Tensor, nodes: Tensor, luts: Tensor, clamp: bool
) -> Sequence[Tensor]:
    of_image, of_values, of_nodes, of_luts = wanted[:4]
    grad_image = grad_values = grad_nodes = grad_luts = absent = values.new_empty(0)
    if clamp:
        unclamped = torch.ops.benchkit.apply_curves(image, values, nodes, luts, False)
        grad = grad * ((unclamped > 0) & (unclamped < 1))
    if luts.numel():
        # In half precision, a colour could land in another cell than it did on the way forward.
        curved = torch.ops.benchkit.apply_curves(image.float(), values, nodes, absent, False)
        grad, grad_luts = torch.ops.benchkit.apply_lut_backward(
            curved, luts, grad.float(), False, any(wanted[:3]), of_luts
        )
    if any(wanted[:3]):
        grad_image, shares = torch.ops.benchkit.apply_curves_backward(
            image.to(grad.dtype), values, nodes, grad, of_image, of_values or of_nodes
        )
    if of_values or of_nodes:
        from_right, from_left = shares[:, :, 1:, 0], shares[:, :, :-1, 1]
        grad_values = (from_left + from_right).sum_to_size(values.shape)
    if of_nodes:  # Moving a node sideways is like lowering it by the slope on either side.
        slopes = F.pad(-_slopes(values, nodes), (1, 1))
        grad_nodes = (from_left * slopes[..., :-1] + from_right * slopes[..., 1:]).sum_to_size(nodes.shape)
    return grad_image.to(image.dtype), grad_values, grad_nodes, grad_luts


def _backward_outputs(
    image: Tensor, values: Tensor, nodes: Tensor, grad: Tensor, of_image: bool, of_curves: bool
) -> tuple[Tensor, Tensor]:
    """The image's gradient, and what the two ends of each segment get, with a flat segment beyond either end."""
    shape = (image.shape[0], 3, values.shape[2] + 1, 2) if of_curves else (0,)
    return gradient_like(image, of_image), values.new_empty(shape)


def _backward_on_cpu(
    cpu: Cpu, image: Tensor, values: Tensor, nodes: Tensor, grad: Tensor, _: bool, __: bool, to: Tensor, shares: Tensor
) -> None:
    # Parts of a fixed length keep the sum the same on any number of threads.
    parts = 1 + image[0, 0].numel() // max(64 * values.shape[2], 1 << 13)
    sums = shares.new_empty(len(shares), parts, *shares.shape[1:])
    cpu.launch("curves_backward", image, values, nodes, grad, to, sums, parts)
    torch.sum(sums, 1, out=shares)


def _backward_on_cuda(
    cuda: Cuda,
    image: Tensor,
    values: Tensor,
    nodes: Tensor,
    grad: Tensor,
    _: bool,
    __: bool,
    to: Tensor,
    shares: Tensor,
) -> None:
    image, grad, to = join_rows(image, grad, to)
    with summing(shares, grad) as sums:
        arguments = as_image(image), _as_curves(values, nodes), as_image(grad), as_image(to), sums
        cuda.launch("curves_backward", image, blocks_over(image, 1), *arguments)


def _cost(image: torch.Size, values: torch.Size, nodes: torch.Size, luts: torch.Size, *_: object) -> int:
    return (2 + 8 * bool(luts.numel())) * image.numel()


def _comparison(image: Tensor, random: Random) -> Comparison:
    count = len(image)
    curves = random(count, 3, 6), (torch.arange(6, device=image.device) + random(count, 3, 6) / 2) / 5.5
    kernel = partial(torch.ops.benchkit.apply_curves, clamp=False)
    return kernel, plain_apply_curves, [*curves, random(count, 3, 2, 2, 2)]


register("apply_curves", _output, _on_cpu, _on_cuda)
register("apply_curves_backward", _backward_outputs, _backward_on_cpu, _backward_on_cuda)
register_gradients("apply_curves", _gradients, plain_apply_curves)
register_check("apply_curves", _comparison)
register_cost("apply_curves", _cost)
