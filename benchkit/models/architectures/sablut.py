"""SABLUT (Kim and Cho, ECCV 2024): six bilateral grids, mixed to a colour that is looked up in a LUT."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from benchkit.models.contract import Penalties
from benchkit.models.parts.backbone import Pooled
from benchkit.models.parts.bank import Bank, from_banks, precise_product
from benchkit.models.parts.placed import GRID, RANK, Placed, Plan
from benchkit.ops import identity_lut
from benchkit.ops.drops import lattice_drops

SIZE = 17
GRIDS = (3, 2, GRID, GRID, GRID)  # Two for each input channel, as [value, row, column].


class SabLut(Placed):
    """`normalise` and `pooled` mean what they do in lut3d.

    Args:
        true_positions: read the grids where each pixel lies, as the paper means to and the released code does not.
        identity_start: start near the identity. As published, the mix starts at random.
    """

    in_series = True
    penalty_names = ("smoothness", "monotonicity")

    def __init__(
        self, true_positions: bool = False, identity_start: bool = False, normalise: bool = True, pooled: Pooled = None
    ) -> None:
        super().__init__(true_positions, normalise, pooled)
        grids = torch.zeros(GRIDS)
        grids[:, 0] = torch.linspace(0, 1, GRID)[:, None, None]
        self.grids = Bank(self.code_length, RANK, grids, identity_start)
        self.luts = Bank(self.code_length, RANK, identity_lut(SIZE), identity_start)
        self.mix = nn.Linear(9, 3)  # Of the six grids, and then the pixel.
        nn.init.xavier_normal_(self.mix.weight)
        if identity_start:
            self.mix.weight.data = torch.cat([torch.eye(3).repeat_interleave(2, 1), torch.zeros(3, 3)], 1)
            nn.init.zeros_(self.mix.bias)

    def plan(self, look: Tensor) -> Plan:
        """The mix is linear, so it is made on the grids' nodes and not on each pixel."""
        code = self.code(look)
        (weights, luts), (grid_weights, grids) = self.luts(code), self.grids(code)
        of_grids, of_pixel = self.mix.weight.split([6, 3], 1)
        mixed = precise_product(of_grids.unflatten(1, (3, 2)).transpose(0, 1), grids.flatten(3))
        direct = of_pixel.T[..., None] * torch.linspace(0, 1, GRID, device=look.device) + self.mix.bias[:, None] / 3
        return Plan(weights, grid_weights, luts, mixed.unflatten(3, GRIDS[2:]) + direct[..., None, None])

    def penalties(self, plan: Plan, image: Tensor, output: Tensor) -> Penalties:
        roughness, reversals = lattice_drops(plan.luts).mean(0).unbind()
        return {"smoothness": roughness + plan.weights.square().mean(), "monotonicity": reversals}


def from_release(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = from_banks(theirs, {"gen_3d_lut": ("luts", (3, SIZE, SIZE, SIZE)), "gen_bilateral": ("grids", GRIDS)})
    state["mix.weight"] = state.pop("slice.conv_1d.weight").flatten(1)
    state["mix.bias"] = state.pop("slice.conv_1d.bias")
    return state


def reverse_inputs(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    flipped = {
        key: state[key].flip(axis) for key, axis in (("features.0.weight", 1), ("grids.basis", 1), ("grids.bias", 0))
    }
    return {**state, **flipped, "mix.weight": state["mix.weight"][:, [4, 5, 2, 3, 0, 1, 8, 7, 6]]}
