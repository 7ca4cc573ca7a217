"""Deep bilateral learning (Gharbi, Chen, Barron, Hasinoff and Durand, SIGGRAPH 2017)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from benchkit.models.contract import Model, Penalties
from benchkit.models.parts.mixing import mix_overall
from benchkit.ops import Curves, curve_guide, slice_apply, slice_chain
from benchkit.ops.pieces import Places, places_of
from benchkit.ops.slicing import illumination as bounded

DEPTH, KNOTS = 8, 16
DARKEST = 0.01  # The least illumination, so the gain is at most 100.
EDGE_POWER, EDGE_FLOOR = 1.2, 1e-4


class BilateralGrid(Model[Tensor]):
    """Predicts a 12×8×16×16 grid of colour transforms from a thumbnail, and slices it at full size."""

    # If set, the grid gives an illumination of at least this, and the result is the input divided by it.
    darkest: float | None = None

    def __init__(self, splat: nn.Module, local: nn.Module, overall: nn.Module) -> None:
        super().__init__()
        self.splat, self.local, self.overall = splat, local, overall
        self.grid = nn.Conv2d(64, 12 * DEPTH, 1)
        self.curves = nn.ParameterDict(Curves.identity(KNOTS)._asdict())
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
        self._start_at(torch.eye(3, 4))

    def illuminate(self, darkest: float) -> None:
        """The illumination starts halfway between the input and white, beyond which it has no gradient."""
        self.darkest, self.penalty_names = darkest, ("smoothness",)
        self._start_at(torch.cat([torch.eye(3), torch.ones(3, 1)], dim=1) / 2)

    @torch.no_grad()
    def _start_at(self, transform: Tensor) -> None:
        """Make a fresh grid hold nearly this (3, 4) transform everywhere."""
        weight, bias = self.grid.parameters()
        weight.normal_(0, 0.005)
        bias.copy_(transform.flatten().repeat(DEPTH))

    def plan(self, look: Tensor) -> Tensor:
        splat = self.splat(look.contiguous(memory_format=torch.channels_last))
        fused = (self.local(splat) + self.overall(splat)[..., None, None]).relu_()
        return self.grid(fused).unflatten(1, (DEPTH, 12)).transpose(1, 2)

    def sliced(self, grid: Tensor, pixels: Tensor, places: Places) -> Tensor:
        if torch.is_grad_enabled() or torch.compiler.is_exporting():  # Then the pixels are the whole image.
            return slice_apply(grid, curve_guide(pixels, Curves(**self.curves)), pixels)
        return slice_chain(pixels, [(grid, Curves(**self.curves))], places)

    def mix_plans(self, earlier: Tensor, plan: Tensor, share: float) -> Tensor:
        return mix_overall(earlier, plan, share)

    def edit(self, plan: Tensor, pixels: Tensor, places: Places) -> Tensor:
        sliced = self.sliced(plan, pixels, places)
        return pixels / bounded(sliced, pixels, self.darkest) if self.darkest else sliced

    def edit_fused(self, plan: Tensor, image: Tensor, clamp: bool) -> Tensor | None:
        return slice_chain(image, [(plan, Curves(**self.curves))], clamp=clamp, darkest=self.darkest)


def dense_layers() -> list[nn.Module]:
    return [nn.Linear(1024, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 64)]


def _halving(*widths: int) -> list[nn.Module]:
    return [layer for a, b in pairwise(widths) for layer in (nn.Conv2d(a, b, 3, 2, 1), nn.ReLU(inplace=True))]


class HDRNet(BilateralGrid):
    def __init__(self, illumination: bool = False) -> None:
        splat = nn.Sequential(*_halving(3, 8, 16, 32, 64))
        local = nn.Sequential(nn.Conv2d(64, 64, 3, 1, 1), nn.ReLU(), nn.Conv2d(64, 64, 3, 1, 1, bias=False))
        dense = dense_layers()  # A seed's weights follow from the order in which layers are made.
        super().__init__(splat, local, nn.Sequential(*_halving(64, 64, 64), nn.Flatten(), *dense))
        if illumination:
            self.illuminate(DARKEST)

    def penalties(self, plan: Tensor, image: Tensor, output: Tensor) -> Penalties:
        if not self.darkest:
            return {}
        light = bounded(self.sliced(plan, image, places_of(image)), image, DARKEST)
        level = image.clamp(min=DARKEST).log()
        across, down = (
            (light.diff(dim=axis).square() / (level.diff(dim=axis).abs() ** EDGE_POWER + EDGE_FLOOR)).mean()
            for axis in (3, 2)
        )
        return {"smoothness": across + down}
