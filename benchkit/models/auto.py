"""Automatic levels and white balance, with nothing learned."""

import math

import torch
from torch import Tensor, nn

from benchkit.ops import to_float

CLIPPED = 0.005
MAX_GAIN = 32
SAMPLED_PIXELS = 250_000


class AutoLevels(nn.Module):
    """Stretches each channel to clip 0.5% at either end, which also makes black and white neutral."""

    def forward(self, image: Tensor) -> Tensor:
        image = to_float(image)
        step = max(1, math.isqrt(image[0, 0].numel() // SAMPLED_PIXELS))
        sample = image[..., ::step, ::step].flatten(2)
        rank = int(CLIPPED * sample.shape[2])
        black, white = (sample.kthvalue(k).values[..., None, None] for k in (rank + 1, sample.shape[2] - rank))
        # A nearly flat channel has no levels to find, and stretching it would only show its noise.
        flat = (white - black) * MAX_GAIN < 1
        gain = torch.where(flat, 1, 1 / (white - black))
        return (image - torch.where(flat, 0, black)).mul_(gain).clamp_(0, 1)
