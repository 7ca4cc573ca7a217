"""PSNR and the CIE colour differences. Images are sRGB, (3, H, W) in [0, 1]."""

import math

import torch
from torch import Tensor

from benchkit.imaging.encodings import to_lab
from benchkit.metrics.strips import mean_over_strips, reads_in_parts


@reads_in_parts
def psnr(output: Tensor, target: Tensor) -> float:
    error = mean_over_strips(lambda x, y: (x - y).square(), output, target)
    return -10 * math.log10(error) if error else math.inf


@reads_in_parts
def delta_e(output: Tensor, target: Tensor) -> float:
    return mean_over_strips(colour_distances, output, target)


def colour_distances(first: Tensor, second: Tensor) -> Tensor:
    """sRGB (3, H, W) -> each pixel's ΔE76, (H, W)."""
    return (to_lab(first) - to_lab(second)).square().sum(0).sqrt()


@reads_in_parts
def delta_e2000(output: Tensor, target: Tensor) -> float:
    return mean_over_strips(lambda x, y: ciede2000(to_lab(x), to_lab(y)), output, target)


def ciede2000(first: Tensor, second: Tensor) -> Tensor:
    """Lab (3, ...) -> (...)."""
    lightness, a, b = torch.stack([first, second], dim=1)

    def vividness(chroma: Tensor) -> Tensor:
        seventh = chroma * (chroma**3) ** 2
        return (seventh / (seventh + 25.0**7)).sqrt()

    a = a * (1.5 - 0.5 * vividness(torch.hypot(a, b).mean(0)))
    chroma, hue = torch.hypot(a, b), torch.atan2(b, a)
    # The short way round. Where either colour is neutral, the hue terms vanish whatever these two are.
    turn = (hue[1] - hue[0] + math.pi) % math.tau - math.pi
    mean_hue = (hue[0] + turn / 2) % math.tau
    mean_chroma, off_middle = chroma.mean(0), (lightness.mean(0) - 50) ** 2

    ripples = ((-0.17, 1, -30), (0.24, 2, 0), (0.32, 3, 6), (-0.20, 4, -63))
    hue_weight = 1 + sum(size * torch.cos(n * mean_hue + math.radians(phase)) for size, n, phase in ripples)
    d_lightness = (lightness[1] - lightness[0]) / (1 + 0.015 * off_middle / (20 + off_middle).sqrt())
    d_chroma = (chroma[1] - chroma[0]) / (1 + 0.045 * mean_chroma)
    d_hue = 2 * (chroma[0] * chroma[1]).sqrt() * torch.sin(turn / 2) / (1 + 0.015 * mean_chroma * hue_weight)
    blueness = torch.exp(-(((mean_hue.rad2deg() - 275) / 25) ** 2).clamp(max=50))
    rotation = -2 * vividness(mean_chroma) * torch.sin(math.radians(60) * blueness)
    return (d_lightness**2 + d_chroma**2 + d_hue**2 + rotation * d_chroma * d_hue).sqrt()
