"""UIE's training: a policy tries sliders on thumbnails, and is rewarded by a critic that knows unrelated photos."""

from collections.abc import Mapping

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from benchkit.models.architectures.uie import Uie, as_sliders, convolutions, feature_side, started
from benchkit.models.parts.editor import develop
from benchkit.ops import from_float, to_float
from benchkit.training.feed import Batch
from benchkit.training.objective import Setup
from benchkit.training.objectives.agent import Agent, Memory, sampled
from benchkit.training.recipe import Settings


class Critic(nn.Sequential):
    def __init__(self, side: int) -> None:
        layers = (part for each in convolutions(64) for part in (each, nn.LeakyReLU(0.2)))
        super().__init__(*layers, nn.Flatten(), started(nn.Linear(64 * feature_side(side) ** 2, 1)), nn.Flatten(0))

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.contiguous(memory_format=torch.channels_last))


class PolicyGradient(Agent):
    own_terms = ("adversarial", "content", "entropy", "value", "gradient_penalty")
    is_unpaired = takes_critic_steps = True
    method, architecture = "uie", Uie
    model: Uie

    class Algorithm(Settings):
        memory: PositiveInt = 1000  # Results.
        centre: bool = False  # Whether a reward counts against its batch's mean.

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        shape = 2, max(self.size, self.algorithm.memory), 3, self.model.side, self.model.side
        # A ring of targets, and one of results.
        self.memory = Memory(pictures=torch.zeros(shape, dtype=torch.uint8, device=self.device), count=0)
        self.state["memory"] = self.memory

    def others(self, model: Uie) -> Mapping[str, nn.Module]:
        return {"critic": Critic(model.side)}

    def thumbnail(self, image: Tensor) -> Tensor:
        return from_float(self.model.look(image), torch.uint8)

    def play(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        [images], [real] = (self.views(self.size, rng, files) for files in (self.inputs, self.targets))
        images = self.jittered(images, rng)
        with self.autocast():
            logits, value = self.model.consider(images)
        with torch.no_grad():
            levels = sampled(logits)
            results = develop(images, as_sliders(levels))
            fake, content = (results * 255).floor() / 255, (results - images).square().mean((1, 2, 3))
            reward = self.weighed({"adversarial": self.networks["critic"](fake), "content": -content})
        self.seen |= {"reward": reward.mean(), "content": content.mean()}
        reward = reward - reward.mean() if self.algorithm.centre else reward
        loss = self.minimise("model", self._loss, batch, logits.log_softmax(2), levels, reward - value)

        self.train_critic(batch, real, fake)
        memory, length = self.memory, self.memory.pictures.shape[1]
        places = self.sent((memory.count + np.arange(self.size)) % length)
        memory.pictures[:, places], memory.count = (
            from_float(torch.stack([real, fake]), torch.uint8),
            memory.count + self.size,
        )
        for _ in range(self.schedule.critic_steps - 1):  # On remembered results.
            places = self.sent(rng.choice(min(memory.count, length), self.size, replace=False))
            self.train_critic(batch, *to_float(memory.pictures[:, places]))
        return loss

    def _loss(self, log_chances: Tensor, levels: Tensor, advantage: Tensor) -> Tensor:
        entropy = -(log_chances.exp() * log_chances).sum((1, 2))
        self.seen["entropy"] = entropy.mean()
        gain = advantage.detach() * log_chances.gather(2, levels[..., None]).sum((1, 2))
        return (self.weighed({"entropy": -entropy, "value": advantage.square()}) - gain).mean()
