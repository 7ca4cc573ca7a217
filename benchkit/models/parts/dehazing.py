"""Haze by the dark channel prior (He, Sun and Tang 2009), refined by their guided filter."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.imaging.encodings import luma
from benchkit.ops.mirroring import mirrored

HAZIEST_ONE_IN = 1000
SMOOTHING = 1e-4 / 255**2
DIMMEST_AIR = 1 / 255
STRIP_VALUES = 1 << 18


class Haze(NamedTuple):
    airlight: Tensor  # (B, 3, 1, 1)
    density: Tensor  # (B, 1, H, W): about 0 where the air is clear, and 1 where only the airlight is seen.


def find_haze(image: Tensor, window: int, guide_window: int) -> Haze:
    """Of float (B, 3, H, W) in [0, 1]."""
    airlight = _airlight(image, _dark_channel(image, window))
    density = _dark_channel(image, window, airlight.clamp(min=DIMMEST_AIR))
    return Haze(airlight, _guided(density, _in_strips(luma, image, 2), guide_window))


def _in_strips(function: Callable[[Tensor], Tensor], maps: Tensor, axis: int) -> Tensor:
    """On a CPU, cut across an axis into strips that stay in its cache."""
    if not maps.is_cpu or maps.numel() <= STRIP_VALUES:
        return function(maps)
    lines = max(16, STRIP_VALUES * maps.shape[axis] // maps.numel())
    return torch.cat([function(strip) for strip in maps.split(lines, axis)], axis)


def _over_windows(along: Callable[[Tensor, int], Tensor], plane: Tensor) -> Tensor:
    """Along the rows, and then down the columns."""
    return _in_strips(lambda strip: along(strip, 2), _in_strips(lambda strip: along(strip, 3), plane, 2), 3)


def _dark_channel(image: Tensor, window: int, white: Tensor | float = 1) -> Tensor:
    def least(plane: Tensor, axis: int) -> Tensor:
        """Each pass doubles its span. An even window leans up and left."""
        ends, span = (window // 2, (window - 1) // 2), 1
        plane = F.pad(plane, (*ends, 0, 0) if axis == 3 else (0, 0, *ends), mode="replicate")
        while step := min(span, window - span):
            length, span = plane.shape[axis] - step, span + step
            plane = torch.minimum(plane.narrow(axis, 0, length), plane.narrow(axis, step, length))
        return plane

    return _over_windows(least, _in_strips(lambda strip: (strip / white).amin(1, keepdim=True), image, 2))


def _airlight(image: Tensor, dark: Tensor) -> Tensor:
    """Ties are common, and go to the earlier pixel. A float of 0 or more ranks as its bits do."""
    ranks = dark.detach().flatten(2).float().view(torch.int32).long().mul_(1 << 32)
    ranks -= torch.arange(ranks.shape[2], device=dark.device)
    haziest = ranks.topk(max(1, ranks.shape[2] // HAZIEST_ONE_IN), sorted=False).indices
    rows, columns = haziest // image.shape[3], haziest % image.shape[3]
    own = torch.arange(len(image), device=dark.device)[:, None, None]
    return image[own, :, rows, columns].amax((1, 2))[..., None, None]


def _guided(plane: Tensor, guide: Tensor, window: int) -> Tensor:
    def along(lines: Tensor, axis: int) -> Tensor:
        sums, length = mirrored(lines, axis, window // 2 + 1, (window - 1) // 2).cumsum(axis), lines.shape[axis]
        return (sums.narrow(axis, window, length) - sums.narrow(axis, 0, length)).div_(window)

    mean = partial(_over_windows, along)
    guide = guide - guide.mean((2, 3), keepdim=True)  # Or the variances would lose digits.
    of_guide, of_plane = mean(guide), mean(plane)
    variance = mean(guide.square()).addcmul_(of_guide, of_guide, value=-1).clamp_(min=0).add_(SMOOTHING)
    slope = mean(guide * plane).addcmul_(of_guide, of_plane, value=-1).div_(variance)
    return mean(of_plane.addcmul(slope, of_guide, value=-1)).addcmul_(mean(slope), guide)
