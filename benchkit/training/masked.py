"""Losses that weigh people above the background, as PPR10K's authors train."""

import torch
from torch import Tensor

PEOPLE = 5  # The factor on both pictures, so 25 on a squared error.
MASKED = {"l1_hc": torch.abs, "l2_hc": torch.square}


def emphasised(error: Tensor, mask: Tensor) -> Tensor:
    """Both are (B, 3, H, W). A resized mask counts wherever it is not 0."""
    return torch.where(mask > 0, error * PEOPLE, error)
