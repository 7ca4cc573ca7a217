"""Deep Photo Enhancer's unpaired training: Wasserstein critics, whose penalties gain weight as they need it."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.models.architectures import dpe
from benchkit.models.contract import Model
from benchkit.training.critics import gradient_penalty
from benchkit.training.feed import Batch
from benchkit.training.objective import Setup
from benchkit.training.objectives.two_way import CRITICS, TwoWay, inverse_of
from benchkit.training.recipe import Settings

DECAY, MOST_PENALTY, REST = 0.99, 0.05, 50


class RisingWeight(nn.Module):
    """It doubles when the penalty's moving average is too high, and then rests. No step waits to learn whether."""

    weight: Tensor
    average: Tensor
    rest: Tensor

    def __init__(self, weight: float) -> None:
        super().__init__()
        for name, value in {"weight": float(weight), "average": 0.0, "rest": 0}.items():
            self.register_buffer(name, torch.tensor(value))

    def update(self, penalty: Tensor) -> None:
        average = self.average.lerp(penalty, 1 - DECAY)
        doubles = (average > MOST_PENALTY) & (self.rest == 0)
        self.weight, self.average = self.weight * (1 + doubles), average * ~doubles
        self.rest = (self.rest - 1).clamp(min=0) + REST * doubles


class Turns:
    """The count of steps, and what the generators saw in their last, which stands until their next."""

    def __init__(self) -> None:
        self.count, self.seen = 0, dict[str, float | Tensor]()

    def state_dict(self) -> dict[str, Any]:
        return {"count": self.count, "seen": self.seen}

    def load_state_dict(self, state: dict[str, Any], /) -> None:
        self.count, self.seen = state["count"], state["seen"]


def _norms(model: nn.Module) -> list[nn.Module]:
    return [part for part in model.modules() if isinstance(part, nn.BatchNorm2d)]


def with_own_norms(model: Model[Any]) -> Model[Any]:
    """It shares every other parameter with `model`."""
    shared = {*model.parameters()} - {each for norm in _norms(model) for each in norm.parameters()}
    return copy.deepcopy(model, {id(each): each for each in shared}).train()


class TwoWayWgan(TwoWay):
    """Every batch moves the critics, and one in `critic_steps` moves the generators."""

    own_terms = ("adversarial", "content", "cycle", "gradient_penalty")
    takes_critic_steps = True

    class Algorithm(Settings):
        critic_norms: bool = True

    def __init__(self, setup: Setup) -> None:
        self.generators = setup.model, inverse_of(setup.model)
        self.twins = [*map(with_own_norms, self.generators)]  # Each takes the other generator's results.
        networks = {"inverse": self.generators[1].own_module()}
        networks |= {"norms": nn.ModuleList(norms)} if (norms := _norms(nn.ModuleList(self.twins))) else {}
        self.side = -(-setup.model.side // 64) * 64
        width, settings = getattr(setup.model, "width", 16), self.Algorithm(**setup.recipe.algorithm)
        super().__init__(setup, networks, partial(dpe.critic, self.side, width, settings.critic_norms))
        self.critic_steps, self.turns = setup.recipe.critic_steps, Turns()
        self.rising = [RisingWeight(self.weights.get("gradient_penalty", 0)).to(self.device) for _ in CRITICS]
        self.state |= {"turns": self.turns, "penalty weights": nn.ModuleList(self.rising)}

    def step(self, batch: Batch) -> float | Tensor:
        batch = batch._replace(groups=[*batch.groups])
        if self.turns.count % self.critic_steps == 0:
            loss = self.move_generators(self._generators_loss, batch)
            self.turns.seen = {name: self.seen[name] for name in self.weights if name in self.seen} | {"loss": loss}
        self.turns.count += 1
        self.seen |= self.turns.seen
        for way in (0, 1):
            self._move_critic(way, batch)
        return self.seen.pop("loss")

    def _generators_loss(self, *reals: Tensor) -> Tensor:
        output, terms = self.run_model(reals[0])
        for way, fake in enumerate((output, self.made(self.generators[1], reals[1]))):
            own = {"adversarial": -self.critics[way](dpe.framed(fake, self.side)).mean()}
            own["content"] = F.mse_loss(fake, reals[way])
            if "cycle" in self.weights:
                own["cycle"] = F.mse_loss(self.made(self.twins[1 - way], fake.clamp(0, 1)), reals[way])
            terms |= {name: terms.get(name, 0) + term for name, term in own.items()}
        return self.total(terms)

    def _move_critic(self, way: int, batch: Batch) -> None:
        critic, generator, rising, penalties = self.critics[way], self.generators[way], self.rising[way], []

        def loss(*reals: Tensor) -> Tensor:
            with torch.no_grad():
                real, fake = (
                    dpe.framed(each, self.side) for each in (reals[1 - way], self.made(generator, reals[way]))
                )
            penalty = gradient_penalty(critic, real, fake, one_sided=True, squared=False)
            penalties.append(penalty.detach() * len(real) / batch.size)
            return critic(fake).mean() - critic(real).mean() + rising.weight * penalty

        learning = [norm for norm in _norms(generator) if norm.training]
        nn.ModuleList(learning).eval()  # The critic judges what enhancing would give.
        self.descend(CRITICS[way], loss, batch)
        nn.ModuleList(learning).train()
        rising.update(torch.stack(penalties).sum())
        self.seen[f"{CRITICS[way]}_penalty_weight"] = rising.weight
