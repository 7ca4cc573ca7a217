"""CycleGAN's training: least-squares critics, which also see earlier results."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.models.architectures.pix2pix import check_patches, patch_critic
from benchkit.training.feed import Batch, Group, grouped
from benchkit.training.objective import Setup
from benchkit.training.objectives.two_way import CRITICS, TwoWay, inverse_of

POOL = 50


class Pool:
    """Once it is full, half of the pictures that pass through it change places with a stored one."""

    def __init__(self) -> None:
        self.pictures: list[Tensor] = []

    def exchanged(self, picture: Tensor) -> Tensor:
        if len(self.pictures) < POOL:
            self.pictures.append(picture.clone())
        elif (index := int(torch.randint(2 * POOL, ()))) < POOL:
            picture, self.pictures[index] = self.pictures[index].to(picture.device), picture.clone()
        return picture

    def state_dict(self) -> dict[str, Any]:
        return {"pictures": self.pictures}

    def load_state_dict(self, state: dict[str, Any], /) -> None:
        self.pictures = state["pictures"]


class CycleGan(TwoWay):
    """Its critics and its distances take pictures from −1 to 1."""

    own_terms = ("adversarial", "cycle", "identity")

    def __init__(self, setup: Setup) -> None:
        self.inverse = inverse_of(setup.model)
        critic = partial(patch_critic, 3, getattr(setup.model, "width", 64), nn.InstanceNorm2d)
        super().__init__(setup, {"inverse": self.inverse.own_module()}, critic)
        self.pools = [Pool() for _ in CRITICS]
        self.state |= {f"{name} pool": pool for name, pool in zip(CRITICS, self.pools, strict=True)}

    def step(self, batch: Batch) -> Tensor:
        judged: list[list[Group]] = [[], []]  # For each critic: real pictures, and results.

        def generators_loss(*reals: Tensor) -> Tensor:
            for each in reals:
                check_patches(each)
            output, terms = self.run_model(reals[0])
            fakes, generators = (output, self.made(self.inverse, reals[1])), (self.model, self.inverse)
            for way, back in ((0, 1), (1, 0)):
                own = {"adversarial": _miss(self.critics[way], fakes[way], 1)}
                if "cycle" in self.weights:
                    own["cycle"] = 2 * F.l1_loss(self.made(generators[back], fakes[way]), reals[way])
                if "identity" in self.weights:
                    own["identity"] = 2 * F.l1_loss(self.made(generators[way], reals[back]), reals[back])
                terms |= {name: terms.get(name, 0) + term for name, term in own.items()}
                judged[way] += zip(reals[back].split(1), fakes[way].detach().split(1), strict=True)
            return self.total(terms)

        loss = self.move_generators(generators_loss, batch)
        for name, critic, pool, pairs in zip(CRITICS, self.critics, self.pools, judged, strict=True):
            groups = grouped((real, pool.exchanged(fake)) for real, fake in pairs)
            self.descend(name, partial(_critics_loss, critic), batch._replace(groups=groups))
        return loss


def _miss(critic: nn.Module, pictures: Tensor, wanted: float) -> Tensor:
    return (critic(pictures * 2 - 1) - wanted).square().mean()


def _critics_loss(critic: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    return (_miss(critic, real, 1) + _miss(critic, fake, 0)) / 2
