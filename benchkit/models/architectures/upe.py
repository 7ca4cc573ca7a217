"""Underexposed photo enhancement by estimating illumination (Wang et al., CVPR 2019), on HDRNet's network."""

import torch
from torch import Tensor

from benchkit.models.architectures.hdrnet import HDRNet
from benchkit.models.contract import Penalties
from benchkit.ops import Curves, slice_chain
from benchkit.ops.pieces import Places, places_of
from benchkit.ops.slicing import illumination

DARKEST = 0.01  # The least illumination, so the gain is at most 100.
EDGE_POWER, EDGE_FLOOR = 1.2, 1e-4


class UPE(HDRNet):
    """The grid gives each pixel's illumination, and the result is the input divided by it."""

    penalty_names = ("smoothness",)

    def __init__(self) -> None:
        super().__init__()
        # Halfway between its two bounds, beyond which it has no gradient.
        self.start_at(torch.cat([torch.eye(3), torch.ones(3, 1)], dim=1) / 2)

    def illumination(self, grid: Tensor, pixels: Tensor, places: Places) -> Tensor:
        return illumination(super().edit(grid, pixels, places), pixels, DARKEST)

    def edit(self, plan: Tensor, pixels: Tensor, places: Places) -> Tensor:
        return pixels / self.illumination(plan, pixels, places)

    def edit_fused(self, plan: Tensor, image: Tensor, clamp: bool) -> Tensor | None:
        return slice_chain(image, [(plan, Curves(**self.curves))], clamp=clamp, darkest=DARKEST)

    def penalties(self, plan: Tensor, image: Tensor, output: Tensor) -> Penalties:
        light, level = self.illumination(plan, image, places_of(image)), image.clamp(min=DARKEST).log()
        across, down = (
            (light.diff(dim=axis).square() / (level.diff(dim=axis).abs() ** EDGE_POWER + EDGE_FLOOR)).mean()
            for axis in (3, 2)
        )
        return {"smoothness": across + down}
