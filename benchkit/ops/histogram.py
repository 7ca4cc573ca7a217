"""Soft joint histograms of two images, as in DeepHist (Avi-Aharon, Arbelle and Raviv, 2020)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from benchkit.ops.backend import has_kernel
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import Cuda, as_image, blocks_over, summing
from benchkit.ops.registration import gradient_like, register, register_cost, register_gradients
from benchkit.ops.samples import check_floats, check_image, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

# The kernels have these too.
BINS = 256
SHARPNESS = 2.5  # A bin's width over its sigmoids'.
REACH = 4  # Bins further than this from a value's own get under 0.005% of it.

PIXELS_AT_A_TIME = 1 << 14
_PADDED = BINS + 2 * REACH


def joint_histogram(image: Tensor, other: Tensor) -> Tensor:
    """Two of (B, 3, H, W) -> float counts, (B, 3, BINS of `image`, BINS of `other`). Bins span 0 to 1."""
    check_image(image)
    check_floats("other", image, other)
    if other.shape != image.shape:
        raise ValueError(f"other must be {tuple(image.shape)} as the image is, not {tuple(other.shape)}")
    if not has_kernel("joint_histogram", image):
        return plain_joint_histogram(image, other)
    return torch.ops.benchkit.joint_histogram(to_float(image), other.float())


def plain_joint_histogram(image: Tensor, other: Tensor) -> Tensor:
    """The backward pass computes each chunk again instead of keeping it."""
    first = to_float(image).flatten(2)
    second, counts = other.to(first.dtype).flatten(2), first.new_zeros(len(first), 3, _PADDED**2)
    length = max(1, PIXELS_AT_A_TIME // max(1, len(first)))
    for chunks in zip(first.split(length, 2), second.split(length, 2), strict=True):
        counts = counts + checkpoint(_count, *chunks, use_reentrant=False, preserve_rng_state=False)
    return counts.unflatten(2, (_PADDED, _PADDED))[..., REACH:-REACH, REACH:-REACH]


def _count(first: Tensor, second: Tensor) -> Tensor:
    (rows, row_shares), (columns, column_shares) = _nearby_bins(first), _nearby_bins(second)
    cells = rows[:, :, :, None] * _PADDED + columns[:, :, None]
    shares = row_shares[:, :, :, None] * column_shares[:, :, None]
    return first.new_zeros(len(first), 3, _PADDED**2).scatter_add(2, cells.flatten(2), shares.flatten(2))


def _nearby_bins(values: Tensor) -> tuple[Tensor, Tensor]:
    """(B, 3, N) -> the padded indices of the bins around each value, and its share in them; (B, 3, 2·REACH + 1, N)."""
    positions = values[:, :, None] * BINS
    own = positions.detach().nan_to_num().clamp(0, BINS - 1).long()
    edges = own + torch.arange(-REACH, REACH + 2, device=values.device)[:, None]
    return edges[:, :, :-1] + REACH, -torch.sigmoid(SHARPNESS * (positions - edges)).diff(dim=2)


def _output(image: Tensor, other: Tensor) -> Tensor:
    return other.new_empty(image.shape[0], 3, BINS, BINS)


def _on_cpu(cpu: Cpu, image: Tensor, other: Tensor, out: Tensor) -> None:
    # Parts that follow from the size alone keep the sum the same on any number of threads.
    sums = out.new_empty(min(8, 2 + image[0, 0].numel() // (1 << 18) * 2), *out.shape)
    cpu.launch("histogram_forward", image, other, sums)
    torch.sum(sums, 0, out=out)


def _on_cuda(cuda: Cuda, image: Tensor, other: Tensor, out: Tensor) -> None:
    with summing(out, out.new_ones(()).expand(image.shape[2:])) as sums:
        cuda.launch("histogram_forward", image, blocks_over(image, 1), as_image(image), as_image(other), sums)


def _gradients(grad: Tensor, wanted: Sequence[bool], image: Tensor, other: Tensor) -> Sequence[Tensor]:
    backward = torch.ops.benchkit.joint_histogram_backward
    of_image = backward(image, other, grad) if wanted[0] else gradient_like(image, False)
    return [of_image, backward(other, image, grad.mT)] if wanted[1] else [of_image]


def _backward_output(image: Tensor, other: Tensor, grad: Tensor) -> Tensor:
    return torch.empty_like(image)


def _backward_on_cpu(cpu: Cpu, image: Tensor, other: Tensor, grad: Tensor, out: Tensor) -> None:
    padded = torch.constant_pad_nd(grad, (REACH, 16 - REACH, REACH, REACH))  # As `kBinsInRow` in the kernel.
    cpu.launch("histogram_backward", image, other, padded.contiguous(), out)


def _backward_on_cuda(cuda: Cuda, image: Tensor, other: Tensor, grad: Tensor, out: Tensor) -> None:
    arguments = as_image(image), as_image(other), grad.contiguous(), as_image(out)
    cuda.launch("histogram_backward", image, blocks_over(image, 1), *arguments)


def _comparison(image: Tensor, random: Random) -> Comparison:
    def kernel(image: Tensor, other: Tensor) -> Tensor:
        return torch.ops.benchkit.joint_histogram(to_float(image), other)

    return kernel, plain_joint_histogram, [random(image.shape)]


register("joint_histogram", _output, _on_cpu, _on_cuda)
register("joint_histogram_backward", _backward_output, _backward_on_cpu, _backward_on_cuda)
register_gradients("joint_histogram", _gradients, plain_joint_histogram)
register_check("joint_histogram", _comparison)
register_cost("joint_histogram", lambda image, other: image.numel() * (2 * REACH + 1) ** 2)
