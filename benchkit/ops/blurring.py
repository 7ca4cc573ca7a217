"""The Gaussian blur of the SSIM loss. Unlike cuDNN's convolutions, its kernel needs no plan for each image size."""

import math
from functools import partial
from numbers import Real

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.backend import has_kernel
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import Cuda, as_image, blocks_over
from benchkit.ops.registration import register, register_cost, register_gradients
from benchkit.ops.samples import check_image, from_float, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

MAX_RADIUS = 16  # The kernels have this too.


def blur(image: Tensor, sigma: float) -> Tensor:
    """(B, 3, H, W) -> the same shape and type, with zeros beyond the edges. It reaches 5·sigma, or MAX_RADIUS."""
    check_image(image)
    if not (isinstance(sigma, (float, Real)) and 0.01 <= sigma <= 1e6):
        raise ValueError(f"sigma must be a number from 0.01 to a million, not {sigma!r}")
    return torch.ops.benchkit.blur(image, sigma) if has_kernel("blur", image) else plain_blur(image, sigma)


def plain_blur(image: Tensor, sigma: float) -> Tensor:
    if not image.numel():
        return image.clone()
    planes, radius = to_float(image).contiguous(memory_format=torch.channels_last), _radius(sigma)
    offsets = torch.arange(-radius, radius + 1, dtype=planes.dtype, device=planes.device)
    taps = (-(offsets**2) / (2 * sigma**2)).softmax(0).expand(3, 1, 1, -1)
    across = F.conv2d(planes, taps, padding=(0, radius), groups=3)
    return from_float(F.conv2d(across, taps.mT, padding=(radius, 0), groups=3), image.dtype)


def _radius(sigma: float) -> int:
    return min(MAX_RADIUS, math.ceil(5 * sigma))


def _output(image: Tensor, sigma: float) -> Tensor:
    return torch.empty_like(image)


def _on_cpu(cpu: Cpu, image: Tensor, sigma: float, out: Tensor) -> None:
    cpu.launch("blur", image, float(sigma), _radius(sigma), out)


def _on_cuda(cuda: Cuda, image: Tensor, sigma: float, out: Tensor) -> None:
    bell = [math.exp(-((offset / sigma) ** 2) / 2) for offset in range(MAX_RADIUS + 1)]
    total = 2 * sum(bell[: _radius(sigma) + 1]) - 1
    taps = _radius(sigma), *(height / total for height in bell), 0.0  # As `Taps` in cuda/blur.cu.
    between, blocks = image.new_empty(image.shape, dtype=torch.float32), blocks_over(image, 1)
    cuda.launch("blur_down", image, blocks, as_image(image), taps, as_image(between))
    cuda.launch("blur_across", image, blocks, as_image(between), taps, as_image(out))


def _comparison(image: Tensor, random: Random) -> Comparison:
    return partial(torch.ops.benchkit.blur, sigma=2.0), partial(plain_blur, sigma=2.0), []


register("blur", _output, _on_cpu, _on_cuda)
register_gradients("blur", lambda grad, wanted, image, sigma: [torch.ops.benchkit.blur(grad, sigma)])
register_check("blur", _comparison)
register_cost("blur", lambda image, sigma: image.numel() * 2 * (2 * _radius(sigma) + 1))
