"""Structural similarity, in the three forms that the protocols use. Images are (3, H, W) in [0, 1]."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.metrics.strips import as_floats, mean_over_strips, reads_in_parts, strip_pixels
from benchkit.ops.samples import pick

C1, C2 = 0.01**2, 0.03**2
WINDOW = 11
_BELL = [math.exp(-((offset - WINDOW // 2) ** 2) / (2 * 1.5**2)) for offset in range(WINDOW)]
_GAUSSIAN = [weight / sum(_BELL) for weight in _BELL]


def _window_means(planes: Tensor, taps: Sequence[float]) -> Tensor:
    """A separable filter over whole windows. Not a convolution, which a GPU may do in TF32."""
    for axis in (-2, -1):
        length = planes.shape[axis] - len(taps) + 1
        total = planes.narrow(axis, 0, length) * taps[0]
        for offset, tap in enumerate(taps[1:], 1):
            total.add_(planes.narrow(axis, offset, length), alpha=tap)
        planes = total
    return planes


def similarities(x: Tensor, y: Tensor, taps: Sequence[float] = _GAUSSIAN, variance_scale: float = 1) -> Tensor:
    """(..., H, W) -> the SSIM of each whole window."""
    # Written with the difference, and about mid-grey, so that float32 loses few digits to cancellation.
    x, y, gap = x - 0.5, y - 0.5, x - y
    mean_x, mean_y, squares, gap_square = _window_means(torch.stack([x, y, x * x + y * y, gap * gap]), taps)
    mean_gap_square = (mean_x - mean_y) ** 2
    variances = variance_scale * (squares - mean_x**2 - mean_y**2)
    gap_variance = variance_scale * (gap_square - mean_gap_square)
    luminance = 1 - mean_gap_square / ((mean_x + 0.5) ** 2 + (mean_y + 0.5) ** 2 + C1)
    return luminance * (1 - gap_variance / (variances + C2))


def _ssim(output: Tensor, target: Tensor, taps: Sequence[float], variance_scale: float = 1) -> float:
    similarity = partial(similarities, taps=taps, variance_scale=variance_scale)
    return mean_over_strips(similarity, output, target, overlap=len(taps) - 1)


@reads_in_parts
def gaussian_ssim(output: Tensor, target: Tensor) -> float:
    return _ssim(output, target, _GAUSSIAN)


@reads_in_parts
def uniform_ssim(output: Tensor, target: Tensor) -> float:
    """scikit-image's defaults: a 7×7 box and the sample variance."""
    return _ssim(output, target, [1 / 7] * 7, variance_scale=49 / 48)


@reads_in_parts
def side_by_side_ssim(output: Tensor, target: Tensor) -> float:
    """What the MATLAB script for grey images computes when given RGB, as in the 3D LUT paper."""
    _, height, width = target.shape
    factor = max(1, math.floor(min(height, 3 * width) / 256 + 0.5))

    def mirrored(length: int) -> Tensor:
        indices = torch.arange(length + factor - 1, device=target.device) - (factor - 1) // 2
        return torch.minimum(torch.maximum(indices, -1 - indices), 2 * length - 1 - indices)

    def side_by_side(image: Tensor) -> Tensor:
        return image.transpose(0, 1).flatten(1)[None]

    def plane(image: Tensor) -> Tensor:
        if factor == 1:
            return side_by_side(image)
        rows, columns = mirrored(height)[: -(-height // factor) * factor], mirrored(width)
        kept = torch.empty(1, len(rows) // factor, -(-3 * width // factor), device=image.device)
        step = max(1, strip_pixels(image) // (width * factor))
        for boxed, strip in zip(rows.split(step * factor), kept.split(step, dim=1), strict=True):
            boxes = F.avg_pool2d(as_floats(pick(image[None], boxed[:, None], columns)[0]), factor, stride=(factor, 1))
            strip.copy_(side_by_side(boxes)[:, :, ::factor])
        return kept

    return gaussian_ssim(plane(output), plane(target))
