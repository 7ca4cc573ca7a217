"""Losses by name. Each takes an output and a target, (B, 3, H, W), and gives a mean over the batch."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F


def log_l2(output: Tensor, target: Tensor) -> Tensor:
    """Falls as the mean PSNR rises, so that the worst images do not outweigh the rest as they do in L2."""
    return ((output - target).square().mean((1, 2, 3)) + 1e-5).log().mean()


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "l1": F.l1_loss,
    "l2": F.mse_loss,
    "log_l2": log_l2,
}
