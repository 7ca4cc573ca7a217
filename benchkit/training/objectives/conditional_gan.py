"""Paired training with a critic that sees input and result together, as in pix2pix."""

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.errors import UsageError
from benchkit.models.architectures.pix2pix import check_patches, patch_critic
from benchkit.training.objective import Setup
from benchkit.training.objectives.adversarial import Adversarial
from benchkit.training.objectives.paired import Paired


class ConditionalGan(Adversarial, Paired):
    own_terms = (*Paired.own_terms, "adversarial")

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, {"critic": patch_critic()})
        if self.augment.pixels:
            raise UsageError("the critic needs whole pictures; add --set augment.pixels=none")

    def models_terms(self, image: Tensor, real: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        check_patches(image)
        output, terms = self.compare(image, real)
        return output, terms | {"adversarial": F.softplus(-self._rate(image, output)).mean()}

    def critics_loss(self, image: Tensor, real: Tensor, output: Tensor) -> Tensor:
        return (F.softplus(-self._rate(image, real)).mean() + F.softplus(self._rate(image, output)).mean()) / 2

    def _rate(self, image: Tensor, result: Tensor) -> Tensor:
        return self.networks["critic"](torch.cat([image, result], dim=1) * 2 - 1)
