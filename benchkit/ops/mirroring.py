"""Padding by reflection without repeating the edge. Unlike PyTorch's, it takes an axis however short."""

import torch
from torch import Tensor


def mirrored_places(length: int, before: int, after: int, device: torch.device) -> Tensor:
    """For each line of the padded axis, the one of its own that stands there."""
    period = max(1, 2 * length - 2)
    places = torch.arange(-before, length + after, device=device) % period
    return torch.minimum(places, period - places)


def mirrored(maps: Tensor, axis: int, before: int, after: int) -> Tensor:
    return maps.index_select(axis, mirrored_places(maps.shape[axis], before, after, maps.device))
