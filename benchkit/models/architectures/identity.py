"""The input unchanged."""

from torch import Tensor

from benchkit.models.contract import Network
from benchkit.ops.pieces import Places


class Identity(Network):
    is_global, is_quick, tile_margin = True, True, 0

    def edit(self, plan: None, pixels: Tensor, places: Places) -> Tensor:
        return pixels

    def edit_fused(self, plan: None, image: Tensor, clamp: bool) -> Tensor:
        return image
