"""The bilateral filter, as OpenCV defines it for colour pictures."""

import math
from collections.abc import Iterator
from numbers import Integral, Real

import torch
from torch import Tensor

from benchkit.ops.backend import has_kernel
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import Cuda, as_image, blocks_over
from benchkit.ops.mirroring import mirrored
from benchkit.ops.registration import register, register_cost
from benchkit.ops.samples import check_image, from_float, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

MAX_RADIUS = 1 << 20
LEAST_EXPONENT = -60  # Of two, in a weight. The kernels have this too: smaller ones would be slow and change nothing.


def bilateral_filter(image: Tensor, radius: int, space_sigma: float, colour_sigma: float, stride: int = 1) -> Tensor:
    """(B, 3, H, W) -> the same shape and type: each pixel's weighted mean over a disc. It has no gradient.

    The weights are Gaussians of the distance, and of the sum of the channels' absolute differences. The picture is
    mirrored about its edges. Only every `stride`-th row and column from the disc's centre counts.
    """
    check_image(image)
    if not all(isinstance(each, (int, Integral)) and 1 <= each <= MAX_RADIUS for each in (radius, stride)):
        raise ValueError(f"radius and stride must be whole numbers from 1 to {MAX_RADIUS}, not {radius!r}, {stride!r}")
    if not all(isinstance(each, (float, Real)) and 1e-3 <= each <= 1e6 for each in (space_sigma, colour_sigma)):
        raise ValueError(f"sigmas must be numbers from 0.001 to a million, not {space_sigma!r}, {colour_sigma!r}")
    run = torch.ops.benchkit.bilateral_filter if has_kernel("bilateral_filter", image) else plain_bilateral_filter
    return run(image.detach(), radius, space_sigma, colour_sigma, stride)


def plain_bilateral_filter(image: Tensor, radius: int, space_sigma: float, colour_sigma: float, stride: int) -> Tensor:
    if not image.numel():
        return image.clone()
    centre, (height, width) = to_float(image.detach()), image.shape[2:]
    around = mirrored(mirrored(centre, 2, radius, radius), 3, radius, radius)
    total, weights = torch.zeros_like(centre), torch.zeros_like(centre[:, :1])
    for down, across in _disc(radius, stride):
        change = around.narrow(2, radius + down, height).narrow(3, radius + across, width) - centre
        exponent = _fall(colour_sigma) * change.abs().sum(1, keepdim=True).square()
        weight = (exponent + _fall(space_sigma) * (down**2 + across**2)).clamp(min=LEAST_EXPONENT).exp2()
        total, weights = total.addcmul_(weight, change), weights.add_(weight)
    return from_float(centre + total / weights, image.dtype)


def _disc(radius: int, stride: int) -> Iterator[tuple[int, int]]:
    steps = range(-(radius // stride) * stride, radius + 1, stride)
    return ((down, across) for down in steps for across in steps if down**2 + across**2 <= radius**2)


def _fall(sigma: float) -> float:
    """A Gaussian is 2 to the power of this times the squared distance."""
    return -0.5 / (math.log(2) * sigma**2)


def _output(image: Tensor, radius: int, space_sigma: float, colour_sigma: float, stride: int) -> Tensor:
    return torch.empty_like(image)


def _on_cpu(cpu: Cpu, image: Tensor, radius: int, space: float, colour: float, stride: int, out: Tensor) -> None:
    cpu.launch("bilateral_filter", image, radius, stride, _fall(space), _fall(colour), out)


def _on_cuda(cuda: Cuda, image: Tensor, radius: int, space: float, colour: float, stride: int, out: Tensor) -> None:
    arguments = as_image(image), radius, stride, _fall(space), _fall(colour), as_image(out)
    cuda.launch("bilateral_filter", image, blocks_over(image, 1), *arguments)


def _comparison(image: Tensor, random: Random) -> Comparison:
    kernel, settings = torch.ops.benchkit.bilateral_filter, (2, 2.0, 0.5, 1)
    return lambda each: kernel(each.detach(), *settings), lambda each: plain_bilateral_filter(each, *settings), []


register("bilateral_filter", _output, _on_cpu, _on_cuda)
register_check("bilateral_filter", _comparison)
register_cost("bilateral_filter", lambda image, radius, _, __, stride: image.numel() * len([*_disc(radius, stride)]))
