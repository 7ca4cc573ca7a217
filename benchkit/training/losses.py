"""Losses by name. Each takes an output and a target, (B, 3, H, W), and gives a mean over the batch."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F

LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "l1": F.l1_loss,
    "l2": F.mse_loss,
}
