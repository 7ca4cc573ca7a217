"""Automatic levels and white balance, with nothing learned."""

import math

import torch
from torch import Tensor

from benchkit.models.contract import Model
from benchkit.ops import to_float
from benchkit.ops.pieces import Places

CLIPPED = 0.005
MAX_GAIN = 32
SAMPLED_PIXELS = 250_000

Plan = tuple[Tensor, Tensor]  # Black and gain, each (B, 3, 1, 1).


class AutoLevels(Model[Plan]):
    """Stretches each channel to clip 0.5% at either end, which also makes black and white neutral."""

    is_global = True

    def look(self, image: Tensor) -> Tensor:
        step = max(1, math.isqrt(image[0, 0].numel() // SAMPLED_PIXELS))
        return to_float(image[..., ::step, ::step]).nan_to_num(0, 1, 0)

    def plan(self, look: Tensor) -> Plan:
        sample = look.flatten(2)
        rank = int(CLIPPED * sample.shape[2])
        darkest, brightest = (
            sample.topk(rank + 1, largest=end, sorted=False).values[..., None] for end in (False, True)
        )
        black, white = darkest.amax(2, keepdim=True), brightest.amin(2, keepdim=True)
        # A nearly flat channel has no levels to find, and stretching it would only show its noise.
        flat = (white - black) * MAX_GAIN < 1
        return torch.where(flat, 0, black), torch.where(flat, 1, 1 / (white - black))

    def edit(self, plan: Plan, pixels: Tensor, places: Places) -> Tensor:
        black, gain = plan
        return (pixels - black).mul_(gain)
