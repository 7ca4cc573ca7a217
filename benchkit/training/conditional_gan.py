"""Paired training with a critic that sees input and result together, as in pix2pix."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.errors import BenchkitError
from benchkit.models.architectures.pix2pix import patch_critic
from benchkit.training.objective import Setup, contest, frozen
from benchkit.training.paired import Paired

MIN_SIDE = 24


class ConditionalGan(Paired):
    own_terms = (*Paired.own_terms, "adversarial")
    critic: nn.Module

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.critic = patch_critic().to(setup.device)

    def loss(self, *batch: Tensor) -> Tensor:
        image, target = batch[:2]
        if min(image.shape[2:]) < MIN_SIDE:
            raise BenchkitError(f"the critic needs {MIN_SIDE} pixels a side; train on larger pictures or patches")
        output, terms = self.compare(*batch)
        real, fake = (torch.cat([image, result], dim=1) * 2 - 1 for result in (target, output))
        with frozen(self.critic):
            terms["adversarial"] = F.softplus(-self.critic(fake)).mean()
        critics_loss = (F.softplus(-self.critic(real)).mean() + F.softplus(self.critic(fake.detach())).mean()) / 2
        return contest(self.total(terms), critics_loss)
