"""What SABLUT and SVDLUT share: a LUT, and grids that a pixel reads at its place in the picture."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from benchkit.errors import UsageError
from benchkit.models.parts.backbone import Pooled
from benchkit.models.parts.bank import Banked
from benchkit.ops.pieces import Places
from benchkit.ops.placed_lut import placed_lut

WIDTH, RANK, GRID = 8, 8, 17
MARK = "trained_at_true_positions"


class Plan(NamedTuple):
    weights: Tensor  # (B, RANK), of the LUT.
    grid_weights: Tensor  # (B, RANK)
    luts: Tensor
    grids: Tensor  # Both as `placed_lut` takes them.


class Placed(Banked[Plan]):
    """As released, a position is 1 in the last row or column and 0 elsewhere, since the authors divide integers.

    So the model is global but for that border, and only the corners of its grids ever learn.
    """

    in_series: ClassVar[bool]
    tile_margin = None  # A position needs the picture's size. `edit_fused` is in flat memory all the same.

    def __init__(self, true_positions: bool, normalise: bool, pooled: Pooled) -> None:
        super().__init__(WIDTH, nn.AvgPool2d(5, 2), normalise, pooled)
        self.true_positions, self.is_global = true_positions, not true_positions
        if true_positions:  # Among the weights, so that even a bare state dict says so.
            self.register_buffer(MARK, torch.tensor(True))

    def grid_weights(self, image: Tensor) -> Tensor:
        """(B, 3, H, W) -> (B, RANK)."""
        return self.plan_for(image).grid_weights

    def edits_by_colour(self) -> bool:
        return False  # A list of colours has no border.

    def for_colours(self, plan: Plan) -> Plan:
        """The map of all but the border. In training it is the mean of the four maps, so that they learn alike."""
        corners = plan.grids[..., :: GRID - 1, :: GRID - 1]
        curves = corners.mean((4, 5), keepdim=True) if self.training else corners[..., :1, :1]
        return plan._replace(grids=curves.expand_as(plan.grids))

    def mix_plans(self, earlier: Plan, plan: Plan, share: float) -> Plan:
        """Its grids come from one code for the whole picture, so they follow no content."""
        return Plan(*(old.lerp(new, share) for old, new in zip(earlier, plan, strict=True)))

    def edit(self, plan: Plan, pixels: Tensor, places: Places) -> Tensor:
        output = self.edit_fused(plan, pixels, clamp=False)
        # At inference the clamp stands for this ReLU, and a .cube is closer without its corner.
        return output.relu() if self.training else output

    def edit_fused(self, plan: Plan, image: Tensor, clamp: bool) -> Tensor:
        rows, columns = (self._positions(side, image.device) for side in image.shape[2:])
        return placed_lut(image, plan.grids, plan.luts, rows, columns, self.in_series, clamp)

    def _positions(self, side: int, device: torch.device) -> Tensor:
        steps = torch.arange(side, device=device)
        last = steps[-1:].clamp(min=1)
        return steps / last if self.true_positions else (steps == last).float()

    def _load_from_state_dict(self, state: Mapping[str, Tensor], prefix: str, *others: Any) -> None:
        if f"{prefix}grids.basis" in state and (prefix + MARK in state) != self.true_positions:
            raise UsageError(
                "these weights were trained without true positions, so their grids hold nothing for them; "
                "leave out model.true_positions, or train from the start with it"
                if self.true_positions
                else "these weights were trained with true positions; give them with model.true_positions=true"
            )
        super()._load_from_state_dict(state, prefix, *others)
