"""Local tone mapping: compress the base layer of log luminance, and keep the detail above it."""

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.imaging.encodings import luma
from benchkit.ops.pieces import Places

RADIUS = 16  # In pixels of the thumbnail, so that the look does not depend on the photo's size.
EDGE = 0.3  # A step in log luma well above this belongs to the base.
BLACK = 0.02  # Keeps the noise in black from counting as huge steps.


def _log_luma(image: Tensor) -> Tensor:
    return (luma(image).clamp(0, 1) + BLACK).log()


def _local_mean(planes: Tensor) -> Tensor:
    for window, padding in (((1, 2 * RADIUS + 1), (0, RADIUS)), ((2 * RADIUS + 1, 1), (RADIUS, 0))):
        planes = F.avg_pool2d(planes, window, 1, padding, count_include_pad=False)
    return planes


def plan_gains(thumbnail: Tensor, compression: float) -> Tensor:
    """(B, 3, h, w) -> (B, 2, h, w): around each place, log gain as a slope and an offset on log luma.

    The base is a guided filter's (He, Sun and Tang). It is drawn toward its own mean, which keeps the exposure.
    """
    level = _log_luma(thumbnail)
    middle = level.mean((2, 3), keepdim=True)
    level = level - middle
    mean, square = _local_mean(torch.cat([level, level**2], dim=1)).split(1, dim=1)
    slope = 1 - EDGE**2 / (square - mean**2 + EDGE**2)
    return -compression * _local_mean(torch.cat([slope, (1 - slope) * mean - slope * middle], dim=1))


def tone_map(gains: Tensor, pixels: Tensor, places: Places) -> Tensor:
    rows, columns = places
    positions = torch.stack(torch.broadcast_tensors(columns, rows[:, None]), dim=-1).to(gains.dtype) * 2 - 1
    here = F.grid_sample(gains, positions.expand(len(gains), -1, -1, -1), padding_mode="border", align_corners=False)
    return pixels * (here[:, :1] * _log_luma(pixels) + here[:, 1:]).exp()
