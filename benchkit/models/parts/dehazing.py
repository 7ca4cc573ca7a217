"""Haze by the dark channel prior (He, Sun and Tang 2009), refined by their guided filter."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.imaging.encodings import luma
from benchkit.ops.bilateral import mirrored

HAZIEST_ONE_IN = 1000
SMOOTHING = 1e-4 / 255**2
DIMMEST_AIR = 1 / 255


class Haze(NamedTuple):
    airlight: Tensor  # (B, 3, 1, 1)
    density: Tensor  # (B, 1, H, W): about 0 where the air is clear, and 1 where only the airlight is seen.


def find_haze(image: Tensor, window: int, guide_window: int) -> Haze:
    """Of float (B, 3, H, W) in [0, 1]."""
    airlight = _airlight(image, _dark_channel(image, window))
    density = _dark_channel(image / airlight.clamp(min=DIMMEST_AIR), window)
    return Haze(airlight, _guided(density, luma(image), guide_window))


def _dark_channel(image: Tensor, window: int) -> Tensor:
    """Each pass doubles the span of the minimum. An even window leans up and left."""
    dark = F.pad(image.amin(1, keepdim=True), (window // 2, (window - 1) // 2) * 2, mode="replicate")
    span = 1
    while step := min(span, window - span):
        dark = torch.minimum(dark[:, :, step:], dark[:, :, :-step])
        dark, span = torch.minimum(dark[..., step:], dark[..., :-step]), span + step
    return dark


def _airlight(image: Tensor, dark: Tensor) -> Tensor:
    """Ties are common, and go to the earlier pixel. A float of 0 or more ranks as its bits do."""
    ranks = dark.detach().flatten(2).float().view(torch.int32).long().mul_(1 << 32)
    ranks -= torch.arange(ranks.shape[2], device=dark.device)
    haziest = ranks.topk(max(1, ranks.shape[2] // HAZIEST_ONE_IN), sorted=False).indices
    rows, columns = haziest // image.shape[3], haziest % image.shape[3]
    own = torch.arange(len(image), device=dark.device)[:, None, None]
    return image[own, :, rows, columns].amax((1, 2))[..., None, None]


def _guided(plane: Tensor, guide: Tensor, window: int) -> Tensor:
    def mean(maps: Tensor) -> Tensor:
        for axis in (3, 2):
            sums, length = mirrored(maps, axis, window // 2 + 1, (window - 1) // 2).cumsum(axis), maps.shape[axis]
            maps = sums.narrow(axis, window, length) - sums.narrow(axis, 0, length)
        return maps / window**2

    guide = guide - guide.mean((2, 3), keepdim=True)  # Or the variances would lose digits.
    of_guide, of_plane = mean(guide), mean(plane)
    variance = (mean(guide.square()) - of_guide.square()).relu()
    slope = (mean(guide * plane) - of_guide * of_plane) / (variance + SMOOTHING)
    return mean(of_plane - slope * of_guide).addcmul(mean(slope), guide)
