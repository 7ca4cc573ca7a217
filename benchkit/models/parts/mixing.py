"""For `Model.mix_plans`."""

from torch import Tensor


def mix_overall(earlier: Tensor, maps: Tensor, share: float, places: tuple[int, int] = (-2, -1)) -> Tensor:
    """These maps, with only their mean over `places` drawn toward the earlier one. So none recalls old content."""
    return maps + (1 - share) * (earlier.mean(places, keepdim=True) - maps.mean(places, keepdim=True))
