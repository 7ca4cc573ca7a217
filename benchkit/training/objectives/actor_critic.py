"""White-Box's training: a critic rewards each filter, and a value network foresees what the later ones will earn."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.errors import UsageError
from benchkit.models.architectures.whitebox import STATE, STEPS, Step, Trunk, WhiteBox, head, shares_of, state_after
from benchkit.models.parts.filters import FILTERS, luminance
from benchkit.ops import from_float, to_float
from benchkit.training.feed import Batch
from benchkit.training.objective import Setup
from benchkit.training.objectives.agent import Agent, Memory, sampled
from benchkit.training.recipe import Settings

ROOM_TO_CROP = 5 / 4
FIRST_ROUNDS, ROUNDS_BETWEEN_BURSTS = 10, 500


class Judge(nn.Module):
    """A picture -> (B,). With a state beside the picture it is the value network, and without one the critic."""

    def __init__(self, model: WhiteBox, state: int = 0) -> None:
        super().__init__()
        self.trunk = Trunk(state + 3, model.side, model.width)
        self.head = head(self.trunk.outputs, model.hidden, 1)

    def forward(self, image: Tensor, *state: Tensor) -> Tensor:
        level, shown = luminance(image).flatten(1) + 1e-5, image.clamp(0, 1).flatten(2)
        top, bottom = shown.amax(1), shown.amin(1)
        saturation = (top - bottom) / (torch.minimum(top + bottom, 2 - top - bottom) + 0.01)
        statistics = torch.stack([level.mean(1), level.var(1, correction=0), saturation.mean(1)], 1)
        return self.head(self.trunk(image, torch.cat([*state, statistics], 1)))[:, 0]


class Move(NamedTuple):
    """One filter on each picture of a batch."""

    images: Tensor
    states: Tensor
    results: Tensor
    chances: Tensor  # (B, 8)
    shares: Tensor


class ActorCritic(Agent):
    own_terms = ("adversarial", "overexposure", "entropy", "reuse", "gradient_penalty")
    is_unpaired = takes_critic_steps = True
    method, architecture = "whitebox", WhiteBox
    model: WhiteBox

    class Algorithm(Settings):
        pool: PositiveInt = 128  # Pictures that are being edited, or are finished.
        # The moves that first fill the pool, and the critic's steps in each of the first rounds and in every 500th.
        burst: NonNegativeInt = 100

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if (size := self.algorithm.pool) < self.size:
            raise UsageError(f"the pool of {size} is smaller than a batch; add --set algorithm.pool={2 * self.size}")
        self.pool = self.state["pool"] = Memory(
            images=torch.zeros(size, 3, self.model.side, self.model.side, device=self.device),
            states=torch.zeros(size, STATE, device=self.device),
            taken=torch.full([size], STEPS),  # The host's count of each one's steps. So the first move fills it.
            rounds=0,
        )

    def others(self, model: WhiteBox) -> Mapping[str, nn.Module]:
        return {"critic": Judge(model), "value": Judge(model, STATE)}

    def thumbnail(self, image: Tensor) -> Tensor:
        scale = self.model.side * ROOM_TO_CROP / min(image.shape[2:])
        size = [round(side * scale) for side in image.shape[2:]]
        return from_float(F.interpolate(to_float(image), size, mode="area"), torch.uint16)

    def play(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        pool, settings = self.pool, self.algorithm
        with torch.no_grad():
            for _ in range(0 if pool.rounds else settings.burst):
                self._move(rng)
        move = self._move(rng)
        value = self.networks["value"](move.images, move.states)
        with self.others_frozen():
            reward, worth = self.appraise(move, batch.progress)
        self.seen["reward"] = reward.mean()
        surprise = worth.detach() - value
        gain = worth + surprise.detach() * (move.chances * move.shares).sum(1).log()
        loss = self.minimise("model", torch.mean, batch, -gain)
        self.minimise("value", torch.mean, batch, surprise.square())

        is_burst = pool.rounds < FIRST_ROUNDS or pool.rounds % ROUNDS_BETWEEN_BURSTS == 0
        taken = pool.taken.numpy()
        finished = np.flatnonzero(taken == taken.max())  # A small pool may hold none, and then the nearest serve.
        for _ in range(max(self.schedule.critic_steps, settings.burst * is_burst)):
            fake = pool.images[self.sent(np.resize(rng.permutation(finished), self.size))]
            [real] = self.views(self.size, rng, self.targets)
            self.train_critic(batch, real, fake, one_sided=True, floor=1e-6)
        pool.rounds += 1
        return loss

    def appraise(self, move: Move, progress: float) -> tuple[Tensor, Tensor]:
        """Each picture's reward, and that together with the value of the steps to come."""
        critic, after = self.networks["critic"], state_after(move.states, move.shares)
        certainty = math.log(len(FILTERS)) + (move.chances * move.chances.log()).sum(1)
        reward = self.weighed(
            {
                "adversarial": critic(move.results) - critic(move.images),
                "overexposure": -(move.results - 1).relu().square().mean((1, 2, 3)),
                "entropy": -(1 - progress) * certainty,
                "reuse": -(move.states[:, 3:] * move.shares).sum(1),
            }
        )
        return reward, reward + (1 - after[:, 0]) * self.networks["value"](move.results, after)

    def _move(self, rng: np.random.Generator) -> Move:
        """On a batch from the pool, which gets the results in their place."""
        pool, places = self.pool, self._unfinished(rng)
        images, states = pool.images[places], pool.states[places]
        with self.autocast():
            chances, parameters = self.model.consider(images, states)
        shares = shares_of(sampled(chances.detach().log()))
        results = Step(shares, parameters).apply(images)
        pool.images[places], pool.states[places] = results.detach(), state_after(states, shares)
        return Move(images, states, results, chances, shares)

    def _unfinished(self, rng: np.random.Generator) -> Tensor:
        """The places of a random batch. The finished pictures that are met on the way give way to new inputs."""
        pool, taken = self.pool, self.pool.taken.numpy()
        order = rng.permutation(len(taken))
        met = order[: np.searchsorted(np.cumsum(taken[order] < STEPS), self.size) + 1]
        kept, dropped = met[taken[met] < STEPS], met[taken[met] == STEPS]
        if len(dropped):
            [new] = self.views(len(dropped), rng, self.inputs)
            pool.images[self.sent(dropped)], taken[dropped] = self.model.linear(self.jittered(new, rng)), 0
            pool.states.index_fill_(0, self.sent(dropped), 0)
        chosen = np.concatenate([kept, dropped])[: self.size]
        taken[chosen] += 1
        return self.sent(chosen)
