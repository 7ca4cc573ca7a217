"""Paired training on blends of two pairs, as MIRNet's authors train."""

from collections.abc import Callable

import torch
from torch import Tensor

from benchkit.training.feed import Batch, Group
from benchkit.training.gather import upload
from benchkit.training.objectives.paired import Paired

UNMIXED = 5 / 60  # The share of the training that comes first.


class Mixup(Paired):
    def learn(self, batch: Batch, step: Callable[[Batch], float | Tensor] | None = None) -> dict[str, float | Tensor]:
        """Blended before the step, which can then be replayed."""
        groups = map(blended, batch.groups) if batch.progress > UNMIXED else batch.groups
        return super().learn(batch._replace(groups=groups), step)


def blended(group: Group) -> Group:
    """Each sample with a random one of its group, by a share from Beta(1.2, 1.2)."""
    count, device = len(group[0]), group[0].device
    others = upload(torch.randperm(count), device)
    shares = upload(torch.distributions.Beta(1.2, 1.2).sample((count, 1, 1, 1)), device)
    return tuple(each.lerp(each[others], shares) for each in group)
