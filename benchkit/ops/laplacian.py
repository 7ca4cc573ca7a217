"""One level of LLF-LUT's local Laplacian filter: a small network decides how each pixel's detail is remapped.

Between levels goes a *state*, (B, 12, h, w). Its four pictures are the Gaussian level, the guide that the next
network sees, the remapped detail, and the result so far.
"""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.backend import has_kernel, needs_gradient
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import Cuda, as_image
from benchkit.ops.lut import apply_lut, checked_luts
from benchkit.ops.pieces import joined_bands
from benchkit.ops.pyramid import blocks_over_strips, doubled, expanded, halved_size, lattice_or_none
from benchkit.ops.registration import register, register_cost
from benchkit.ops.samples import check_floats, check_image, from_float, saturate, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

UNITS, LEAK, INTERVALS = 16, 0.2, 9  # The kernels have these too.
# Each layer's weight and bias: 1×1, depthwise 3×3, and 1×1 to alpha and sigma.
SHAPES = ((UNITS, 9, 1, 1), (UNITS,), (UNITS, 1, 3, 3), (UNITS,), (2, UNITS, 1, 1), (2,))
SIZES = [math.prod(shape) for shape in SHAPES]


def refine_level(level: Tensor, coarser: Tensor, network: Tensor) -> Tensor:
    """The state of a Gaussian level, (B, 3, H, W), in one pass. A gradient goes through the twin.

    Args:
        coarser: the state of the next level, (B, 12, ⌈H/2⌉, ⌈W/2⌉).
        network: the tensors of `SHAPES`, flattened and joined.
    """
    check_image(level)
    return _refine(level, coarser, network, None, False)


def finish_level(image: Tensor, coarser: Tensor, network: Tensor, lut: Tensor, clamp: bool = False) -> Tensor:
    """Only the result of `refine_level(apply_lut(image, lut), …)`, in one pass and in the image's sample type."""
    check_image(image)
    return _refine(image, coarser, network, checked_luts(image, lut), clamp)


def _refine(image: Tensor, coarser: Tensor, network: Tensor, luts: Tensor | None, clamp: bool) -> Tensor:
    check_floats("coarser and network", image, coarser, network)
    if coarser.shape != (expected := (image.shape[0], 12, *halved_size(image))):
        raise ValueError(f"coarser must be {expected}, not {tuple(coarser.shape)}")
    if network.shape != (sum(SIZES),):
        raise ValueError(f"network must be ({sum(SIZES)},), not {tuple(network.shape)}")
    tensors = [coarser, network] if luts is None else [coarser, network, luts]
    if not needs_gradient(image, *tensors) and has_kernel("refine_level", image):
        coarser, network, *tables = (each.float().contiguous() for each in tensors)
        return torch.ops.benchkit.refine_level(image, coarser, network, tables[0] if tables else None, clamp)

    def band(rows: slice) -> Tensor:
        halves = rows if rows.stop is None else slice(rows.start // 2, rows.stop // 2)
        return plain_refine_level(image[:, :, rows], coarser[:, :, halves], network, luts, clamp)

    return joined_bands(band, image, 1 << 17, margin=4, multiple=2)


def plain_refine_level(
    image: Tensor, coarser: Tensor, network: Tensor, luts: Tensor | None = None, clamp: bool = False
) -> Tensor:
    if not image.numel():
        return _output(image, coarser, network, luts, clamp)
    level = to_float(image) if luts is None else apply_lut(to_float(image), luts)
    below, guide, detail, result = coarser.to(level.dtype).split(3, dim=1)
    laplacian, guide = level - expanded(below, level), doubled(guide, level)
    layers = [each.view(shape) for each, shape in zip(network.to(level.dtype).split(SIZES), SHAPES, strict=True)]
    maps = torch.cat([guide, laplacian, doubled(detail, level)], dim=1).contiguous(memory_format=torch.channels_last)
    maps = F.leaky_relu_(F.conv2d(maps, layers[0], layers[1]), LEAK)
    maps = F.leaky_relu_(F.conv2d(maps, layers[2], layers[3], padding=1, groups=UNITS), LEAK)
    detail = remapped(laplacian, level, F.conv2d(maps, layers[4], layers[5]))
    result = expanded(result, level) + detail
    if luts is None:
        return torch.cat([level, guide + detail, detail, result], dim=1)
    return from_float(saturate(result) if clamp else result, image.dtype)


def remapped(detail: Tensor, level: Tensor, shape: Tensor) -> Tensor:
    """Detail and level (B, 3, H, W), alpha and sigma (B, 2, H, W) -> the new detail.

    It takes a step for each of ten tones in turn, but only the two on either side of the level have any weight.
    """
    alpha, sigma = shape.to(detail.dtype).contiguous().split(1, dim=1)
    position, falloff = (INTERVALS * level).clamp(-1, INTERVALS + 1), -2 * sigma.square()
    lower = position.detach().floor()
    for tone, weight in ((lower, 1 + lower - position), (lower + 1, position - lower)):
        gap, is_tone = detail - tone / INTERVALS, (tone >= 0) & (tone <= INTERVALS)
        detail = torch.addcmul(detail, weight * is_tone * alpha, gap * (falloff * gap * gap).exp())
    return detail


def _output(image: Tensor, coarser: Tensor, network: Tensor, luts: Tensor | None, clamp: bool) -> Tensor:
    if luts is None:
        return image.new_empty(image.shape[0], 12, *image.shape[2:], dtype=torch.float32)
    return torch.empty_like(image)


def _on_cpu(
    cpu: Cpu, image: Tensor, coarser: Tensor, network: Tensor, luts: Tensor | None, clamp: bool, out: Tensor
) -> None:
    state, picture = (out, None) if luts is None else (None, out)
    cpu.launch("refine_level", image, coarser, network, luts, clamp, state, picture)


def _on_cuda(
    cuda: Cuda, image: Tensor, coarser: Tensor, network: Tensor, luts: Tensor | None, clamp: bool, out: Tensor
) -> None:
    _nodes, lattice = lattice_or_none(cuda, image, luts)
    state, picture = (out, out[:0]) if luts is None else (None, out)
    arguments = as_image(image), coarser, network, lattice, clamp, state, as_image(picture)
    cuda.launch("refine_level", image, blocks_over_strips(image), *arguments)


def _cost(image: torch.Size, coarser: torch.Size, network: torch.Size, luts: torch.Size | None, clamp: bool) -> int:
    """The network, two expansions of two and a half taps along each axis, and the lookup."""
    return image.numel() // 3 * sum(SIZES[::2]) + image.numel() * 15 // 2 + (0 if luts is None else 8 * image.numel())


def _comparison(image: Tensor, random: Random) -> Comparison:
    luts = [random(len(image), 3, 5, 5, 5)] if image.shape[3] > 64 else []  # The ragged image gives a state.

    @torch.no_grad()
    def kernel(image: Tensor, coarser: Tensor, network: Tensor, luts: Tensor | None = None) -> Tensor:
        return torch.ops.benchkit.refine_level(image, coarser, network, luts, True)

    others = [random(len(image), 12, *halved_size(image)), (random(sum(SIZES)) - 0.5) / 2, *luts]
    return kernel, partial(plain_refine_level, clamp=True), others


register("refine_level", _output, _on_cpu, _on_cuda)
register_check("refine_level", _comparison)
register_cost("refine_level", _cost)
