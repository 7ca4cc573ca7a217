"""Deep bilateral learning (Gharbi, Chen, Barron, Hasinoff and Durand, SIGGRAPH 2017)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from benchkit.models.contract import Model
from benchkit.ops import Curves, curve_guide, slice_apply, slice_chain
from benchkit.ops.pieces import Places

DEPTH, KNOTS = 8, 16


def _halving(*widths: int) -> list[nn.Module]:
    return [layer for a, b in pairwise(widths) for layer in (nn.Conv2d(a, b, 3, 2, 1), nn.ReLU(inplace=True))]


class HDRNet(Model[Tensor]):
    """Predicts a 12×8×16×16 grid of colour transforms from a thumbnail, and slices it at full size."""

    def __init__(self) -> None:
        super().__init__()
        self.splat = nn.Sequential(*_halving(3, 8, 16, 32, 64))
        self.local = nn.Sequential(nn.Conv2d(64, 64, 3, 1, 1), nn.ReLU(), nn.Conv2d(64, 64, 3, 1, 1, bias=False))
        dense = [nn.Linear(1024, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 64)]
        self.overall = nn.Sequential(*_halving(64, 64, 64), nn.Flatten(), *dense)
        self.grid = nn.Conv2d(64, 12 * DEPTH, 1)
        self.curves = nn.ParameterDict(Curves.identity(KNOTS)._asdict())
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
        self.start_at(torch.eye(3, 4))

    @torch.no_grad()
    def start_at(self, transform: Tensor) -> None:
        """Make a fresh grid hold nearly this (3, 4) transform everywhere."""
        weight, bias = self.grid.parameters()
        weight.normal_(0, 0.005)
        bias.copy_(transform.flatten().repeat(DEPTH))

    def plan(self, look: Tensor) -> Tensor:
        splat = self.splat(look.contiguous(memory_format=torch.channels_last))
        fused = (self.local(splat) + self.overall(splat)[..., None, None]).relu_()
        return self.grid(fused).unflatten(1, (DEPTH, 12)).transpose(1, 2)

    def edit(self, plan: Tensor, pixels: Tensor, places: Places) -> Tensor:
        if torch.is_grad_enabled() or torch.compiler.is_exporting():  # Then the pixels are the whole image.
            return slice_apply(plan, curve_guide(pixels, Curves(**self.curves)), pixels)
        return slice_chain(pixels, [(plan, Curves(**self.curves))], places)

    def edit_fused(self, plan: Tensor, image: Tensor, clamp: bool) -> Tensor | None:
        return slice_chain(image, [(plan, Curves(**self.curves))], clamp=clamp)
