"""What keeps a Wasserstein critic's slope near 1."""

from collections.abc import Callable

import torch
from torch import Tensor


def gradient_penalty(
    critic: Callable[[Tensor], Tensor],
    real: Tensor,
    fake: Tensor,
    *,
    one_sided: bool = False,
    squared: bool = True,
    floor: float = 1e-12,
) -> Tensor:
    """How far the critic's slope is from 1, in the mean, at a random blend of each two (B, C, H, W) pictures.

    Args:
        one_sided: count only slopes above 1.
        floor: added under the norm's root, which has no gradient at 0.
    """
    between = real.lerp(fake, torch.rand_like(real[:, :1, :1, :1])).requires_grad_()
    [slopes] = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    excess = (slopes.square().sum((1, 2, 3)) + floor).sqrt() - 1
    excess = excess.relu() if one_sided else excess
    return (excess.square() if squared else excess.abs()).mean()
