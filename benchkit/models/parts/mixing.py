"""For `Model.mix_plans`."""

from torch import Tensor


def mix_overall(earlier: Tensor, maps: Tensor, share: float) -> Tensor:
    """(..., H, W): these maps, with only their mean drawn toward the earlier one. So no place recalls old content."""
    return maps + (1 - share) * (earlier.mean((-2, -1), keepdim=True) - maps.mean((-2, -1), keepdim=True))
