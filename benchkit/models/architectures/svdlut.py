"""SVDLUT (Kim, Lee and Cho, ICCV 2025): a sum of planes, over two colours or over a colour and a position."""

from collections.abc import Mapping

import torch
from torch import Tensor

from benchkit.models.parts.backbone import Pooled
from benchkit.models.parts.bank import Bank, from_banks, precise_product
from benchkit.models.parts.placed import GRID, RANK, Placed, Plan

SIZE, TERMS = 33, 8
FACTORS = (3, 3, (2 * SIZE + 1) * TERMS)  # U, s and V of each output's planes: [g, r], [b, r] and [b, g].
GRIDS = (3, 2, 3, GRID, GRID)  # Two for each output, of three planes: [row, column], [value, column] and [value, row].


class SvdLut(Placed):
    """The settings mean what they do in sablut. As published, it starts brighter than the identity."""

    in_series = False
    # The XYZ weights read Z, Y, X. No other weights could stand for that, as each output's grids read one input.
    reads_backwards: Tensor

    def __init__(
        self, true_positions: bool = False, identity_start: bool = False, normalise: bool = True, pooled: Pooled = None
    ) -> None:
        super().__init__(true_positions, normalise, pooled)
        self.register_buffer("reads_backwards", torch.tensor(False))
        grids = torch.zeros(GRIDS)
        grids[:, :, 1:] = torch.linspace(0, 1, GRID)[:, None]
        lut_gains = torch.tensor([[0.5, 0.5, 0, 0], [0.5, 0, 0.5, 0], [0, 0.5, 0.5, 0]])
        grid_gains = torch.zeros(2, 12) if identity_start else torch.tensor([0, 0.25, 0.25, 0]).repeat(2, 3)
        self.luts, self.lut_gains, self.grids, self.grid_gains = (
            Bank(self.code_length, RANK, start, identity_start)
            for start in (_identity_factors(), lut_gains, grids, grid_gains)
        )

    def plan(self, look: Tensor) -> Plan:
        """A sum of bilinear planes is exactly a trilinear table."""
        code = self.code(look)
        (weights, factors), (grid_weights, grids) = self.luts(code), self.grids(code)
        luts, grids = self._luts(factors, self.lut_gains(code)[1]), self._grids(grids, self.grid_gains(code)[1])
        return Plan(weights, grid_weights, luts, grids)

    def _luts(self, factors: Tensor, gains: Tensor) -> Tensor:
        """(B, *FACTORS) and (B, 3, 4), with an offset last -> (B, 3, SIZE, SIZE, SIZE)."""
        left, scales, right = factors.split([SIZE * TERMS, TERMS, SIZE * TERMS], 3)
        left = left.unflatten(3, (SIZE, TERMS)) * (scales * gains[..., :3, None])[..., None, :]
        planes = precise_product(left, right.unflatten(3, (TERMS, SIZE)))
        return _summed(torch.where(self.reads_backwards, planes.flip(2).mT, planes), gains[..., 3])

    def _grids(self, planes: Tensor, gains: Tensor) -> Tensor:
        """(B, *GRIDS) and (B, 2, 12), each row of nine gains and three offsets -> (B, 3, 3, GRID, GRID, GRID)."""
        scales, offsets = gains[..., :9].reshape(-1, 3, 2, 3, 1, 1), gains[..., 9:].reshape(-1, 3, 2)
        straight = torch.eye(3, device=planes.device)
        reads = torch.where(self.reads_backwards, straight.flip(0), straight)
        return reads[..., None, None, None] * _summed((planes * scales).sum(2), offsets.sum(2))[:, None]


def _summed(planes: Tensor, offsets: Tensor) -> Tensor:
    """(B, 3, 3, D, D) as [y, x], [z, x] and [z, y], and (B, 3) -> (B, 3, D, D, D) as [z, y, x]."""
    first, second, third = planes.unbind(2)
    return (first + offsets[..., None, None])[:, :, None] + second[:, :, :, None] + third[..., None]


def _identity_factors() -> Tensor:
    """From a true SVD, whose vectors are not zero where its values are. Those terms could otherwise never learn."""
    across = torch.linspace(0, 1, SIZE).expand(SIZE, SIZE)
    down, zero = across.T, torch.zeros(SIZE, SIZE)
    left, scales, right = torch.linalg.svd(torch.stack([across, across, zero, down, zero, across, zero, down, down]))
    return torch.cat([left[..., :TERMS].flatten(1), scales[:, :TERMS], right[:, :TERMS].flatten(1)], 1).view(FACTORS)


def from_release(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    banks = {
        "gen_2d_lut": ("luts", FACTORS),
        "gen_2d_lut_weight_bias": ("lut_gains", (3, 4)),
        "gen_2d_bilateral": ("grids", GRIDS),
        "gen_2d_grid_weight_bias": ("grid_gains", (2, 12)),
    }
    if "gen_2d_lut.basis_luts_bank.weight" not in theirs:
        return dict(theirs)
    return from_banks(theirs, banks) | {"reads_backwards": torch.tensor(False)}


def reverse_inputs(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {**state, "features.0.weight": state["features.0.weight"].flip(1), "reads_backwards": torch.tensor(True)}
