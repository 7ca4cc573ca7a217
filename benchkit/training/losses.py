"""Losses by name. Each takes an output and a target, (B, 3, H, W), and gives a mean over the batch."""

from collections.abc import Callable
from functools import cache, partial, reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.errors import BenchkitError
from benchkit.imaging.encodings import mix_channels
from benchkit.imaging.matrices import matrix
from benchkit.metrics.perceptual import MIN_SIDE, load_lpips, vgg_lpips
from benchkit.metrics.ssim import C1, C2, WINDOW, similarities
from benchkit.models.parts import vgg
from benchkit.ops.blurring import blur
from benchkit.ops.histogram import joint_histogram

SIGMAS = (0.5, 1, 2, 4, 8)
VGG_SHARES = {"conv1_1": 0.1, "conv2_1": 0.1, "conv3_1": 1, "conv4_1": 1, "conv5_1": 1}


def _cosines(output: Tensor, target: Tensor) -> Tensor:
    # Summed by hand: PyTorch's norm along the channel axis is many times slower.
    return (output * target).sum(1) / (output.square().sum(1) * target.square().sum(1)).clamp(min=1e-16).sqrt()


def cosine(output: Tensor, target: Tensor) -> Tensor:
    """One minus the mean cosine between RGB vectors."""
    return 1 - _cosines(output, target).mean()


def angle(output: Tensor, target: Tensor) -> Tensor:
    """The mean angle between RGB vectors, in radians. Its slope would be infinite where they agree."""
    return _cosines(output, target).clamp(-1 + 1e-6, 1 - 1e-6).acos().mean()


def total_variation(output: Tensor, _: Tensor) -> Tensor:
    return 2 * (output.diff(dim=2).square().mean() + output.diff(dim=3).square().mean())


def charbonnier(output: Tensor, target: Tensor) -> Tensor:
    return ((output - target).square() + 1e-6).sqrt().mean()


@cache
def _to_xyz(device: torch.device, dtype: torch.dtype) -> Tensor:
    """Kept, as copying it to a GPU would make each step wait."""
    with torch.inference_mode(False):
        return matrix("srgb", "relative-xyz").to(dtype).to(device)


def _bent_xyz(output: Tensor, target: Tensor) -> Tensor:
    """(2, B, 3, H, W), of which CIELAB is a linear map. Unlike the metric's, its slope is finite, beyond [0, 1] too."""
    both = torch.stack([output, target])
    light = torch.where(both <= 0.04045, both / 12.92, ((both.clamp(min=0) + 0.055) / 1.055) ** 2.4)
    xyz, knee = mix_channels(_to_xyz(light.device, light.dtype), light), 6 / 29
    return torch.where(xyz > knee**3, xyz.clamp(min=knee**3) ** (1 / 3), xyz / (3 * knee**2) + 4 / 29)


def delta_e(output: Tensor, target: Tensor) -> Tensor:
    """ΔE76."""
    bent = _bent_xyz(output, target)
    x, y, z = (bent[0] - bent[1]).unbind(1)
    return ((116 * y) ** 2 + (500 * (x - y)) ** 2 + (200 * (y - z)) ** 2 + 1e-6).sqrt().mean()


def delta_e94(output: Tensor, target: Tensor) -> Tensor:
    """With the output as the reference colour, whose chroma discounts the differences in chroma and hue."""
    x, y, z = _bent_xyz(output, target).unbind(2)
    a, b = 500 * (x - y), 200 * (y - z)
    chroma = (a.square() + b.square() + 1e-12).sqrt()
    d_lightness, d_a, d_b, d_chroma = ((own - other).square() for own, other in (116 * y, a, b, chroma))
    d_hue = d_a + d_b - d_chroma  # All four are squared.
    total = d_lightness + d_chroma / (1 + 0.045 * chroma[0]) ** 2 + d_hue / (1 + 0.015 * chroma[0]) ** 2
    return (total.clamp(min=0) + 1e-12).sqrt().mean()


def lpips(output: Tensor, target: Tensor, signed: bool = True) -> Tensor:
    if min(output.shape[2:]) < MIN_SIDE:
        raise BenchkitError(f"loss.lpips needs {MIN_SIDE} pixels a side; train on larger pictures or patches")
    return load_lpips(output.device)(output, target, signed=signed)


def content_style(output: Tensor, target: Tensor) -> Tensor:
    """The L1 distance of VGG-19's features, and a tenth of their Gram matrices'. One term, so that VGG runs once."""
    pairs = zip(*(vgg.features(vgg.VGG19, image, VGG_SHARES) for image in (output, target)), strict=True)
    gaps = [F.l1_loss(x, y) + F.l1_loss(_gram(x), _gram(y)) / 10 for x, y in pairs]
    return reduce(torch.add, map(torch.mul, gaps, VGG_SHARES.values()))


def _gram(maps: Tensor) -> Tensor:
    return maps.flatten(2) @ maps.flatten(2).mT / maps[0].numel()


def ssim(output: Tensor, target: Tensor) -> Tensor:
    """One minus the metric."""
    if min(output.shape[2:]) < WINDOW:
        raise BenchkitError(f"loss.ssim needs {WINDOW} pixels a side; train on larger pictures or patches")
    return 1 - similarities(output, target).mean()


def ssim_l1(output: Tensor, target: Tensor) -> Tensor:
    """Zhao, Gallo, Frosio and Kautz (2017). The scales are Gaussians at full size, with zeros beyond the edges."""
    # With the sum and the difference of the two, each of SSIM's ratios is 1 - 2·d / (s + d + 2·C).
    difference = output - target
    both = torch.cat([output + target, difference])
    squares, ratios = both * both, []
    for sigma in SIGMAS:
        means = blur(both, sigma)
        powers = means * means
        ratios.append(_similarity(blur(squares, sigma) - powers, C2))
    similarity = reduce(torch.mul, ratios, _similarity(powers, C1))
    return 0.025 * (1 - similarity.mean()) + 0.975 * blur(difference.abs(), SIGMAS[-1]).mean()


def _similarity(moments: Tensor, constant: float) -> Tensor:
    of_sum, of_difference = moments.chunk(2)
    return torch.rsub(of_difference / (of_sum + of_difference).add_(2 * constant), 1, alpha=2)


def histogram(output: Tensor, target: Tensor) -> Tensor:
    """DeepHist's: one minus mutual information over joint entropy, for each channel's soft joint histogram."""
    joint = joint_histogram(output, target)
    joint = joint / joint.sum((2, 3), keepdim=True).clamp(min=1e-12)
    together = _entropy(joint.flatten(2))
    mutual = _entropy(torch.cat([joint.sum(2), joint.sum(3)], dim=2)) - together
    return 1 - (mutual / together.clamp(min=1e-12)).mean()


def _entropy(probabilities: Tensor) -> Tensor:
    return -(probabilities * (probabilities + 1e-12).log()).sum(2)


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "l1": F.l1_loss,
    "l2": F.mse_loss,
    "charbonnier": charbonnier,
    "delta_e": delta_e,
    "delta_e94": delta_e94,
    "lpips": lpips,
    "unsigned_lpips": partial(lpips, signed=False),
    "vgg_lpips": vgg_lpips,
    "cosine": cosine,
    "angle": angle,
    "tv": total_variation,
    "content_style": content_style,
    "ssim": ssim,
    "ssim_l1": ssim_l1,
    "histogram": histogram,
}
PRETRAINED = {"lpips", "unsigned_lpips", "content_style", "vgg_lpips"}  # Their networks may have to be fetched.
NEED_NEIGHBOURS = {"tv", "ssim", "ssim_l1", *PRETRAINED}
ASSISTING = {"cosine", "angle", "tv", "histogram", *PRETRAINED}  # These alone would leave some of the result free.
