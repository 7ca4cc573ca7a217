"""What training against a critic shares: the model steps, and then its critic."""

from abc import abstractmethod

import torch
from torch import Tensor

from benchkit.training.feed import Batch, Group
from benchkit.training.objective import Objective
from benchkit.training.recipe import Recipe


class Adversarial(Objective):
    schedule: Recipe

    @abstractmethod
    def models_terms(self, image: Tensor, real: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The output, at any size that `critics_loss` takes, and the terms of the model's loss by name."""

    @abstractmethod
    def critics_loss(self, image: Tensor, real: Tensor, output: Tensor) -> Tensor: ...

    def step(self, batch: Batch) -> Tensor:
        judged: list[Group] = []

        def models_loss(image: Tensor, real: Tensor) -> Tensor:
            output, terms = self.models_terms(image, real)
            judged.append((image, real, output.detach()))
            return self.total(terms)

        self.networks["critic"].requires_grad_(False)
        loss = self.descend("model", models_loss, batch)
        self.networks["critic"].requires_grad_(True)
        if self.schedule.alternate:
            with torch.no_grad():
                judged = [(image, real, self.model.plain(image)[0]) for image, real, _ in judged]
        self.descend("critic", self.critics_loss, batch._replace(groups=judged))
        return loss
