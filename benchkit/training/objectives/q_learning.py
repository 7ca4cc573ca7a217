"""Distort-and-Recover's training: deep Q-learning, where an action earns the colour error that it takes away."""

import copy
from bisect import bisect
from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from benchkit.data.stored_pictures import File
from benchkit.errors import UsageError
from benchkit.imaging.encodings import convert, convertible, to_lab
from benchkit.imaging.input_kind import InputKind
from benchkit.models.architectures.disrec import ACTIONS, DisRec, apply_edit, as_edit, flagged, shrunk
from benchkit.ops import from_float, to_float
from benchkit.training.distortions import colour_error, distorted
from benchkit.training.feed import Batch
from benchkit.training.objective import Setup
from benchkit.training.objectives.agent import Agent, Memory
from benchkit.training.recipe import Settings
from benchkit.training.store import Store

DISCOUNT, ERROR_FOR_A_POINT = 0.95, 10
TOGETHER = 4  # Pictures that share a counter, and so begin and end together.
PATIENCE, COST_OF_FAILING = 50, 5  # On that counter, where a move that mostly helped costs 1.
# The chance of a random action, and the shares of the exploration at which it falls to the next.
CHANCES, FALLS = (1, 0.8, 0.6, 0.4, 0.2, 0.1), (1 / 32, 1 / 8, 1 / 4, 1 / 2, 1)


class Transitions(NamedTuple):
    states: Tensor
    actions: Tensor
    rewards: Tensor
    afters: Tensor
    counts: Tensor  # 0 where a new picture came in place of an action.


class QLearning(Agent):
    own_terms = ("q",)
    method, architecture = "disrec", DisRec
    model: DisRec

    class Algorithm(Settings):
        uses: PositiveInt = 3  # Of each transition, and so the network's updates in a step.
        memory: PositiveInt = 1000  # Transitions.
        renewal: PositiveInt = 1000  # Updates between copies of the network that gives the targets.
        exploration: Annotated[float, Field(gt=0, le=1)] = 0.1067  # The share of the training.
        double: bool = False  # Whether a target's action is the best in the next state, and not in the present one.
        distort: bool = False  # Whether the inputs are distorted targets.

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.lagging = self.state["lagging"] = copy.deepcopy(self.model.q).requires_grad_(False)
        if self.algorithm.distort:
            self._distort_targets(setup)

        def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(shape, dtype=dtype, device=self.device)

        size, length, picture = self.size, max(self.size, self.algorithm.memory), (3, self.model.side, self.model.side)
        self.games = self.state["games"] = Memory(
            images=zeros(size, *picture),
            goals=zeros(size, *picture),  # In CIELAB.
            errors=zeros(size),
            used=zeros(size, ACTIONS),
            states=zeros(size, self.model.inputs),
            counters=zeros(size) + PATIENCE + 1,  # So the first move brings pictures.
        )
        states, afters = zeros(length, self.model.inputs), zeros(length, self.model.inputs)
        self.queue = Transitions(states, zeros(length, dtype=torch.long), zeros(length), afters, zeros(length))
        self.memory = self.state["memory"] = Memory(**self.queue._asdict(), filled=0, updates=0)
        groups = torch.arange(size, device=self.device) // TOGETHER
        self.together = (groups[:, None] == groups).float()

    def _distort_targets(self, setup: Setup) -> None:
        """Each once, as the authors prepare their data. The result depends on the picture alone."""
        dataset, srgb = setup.dataset, InputKind()
        if not convertible(srgb, kind := dataset.shown_as or dataset.manifest.input):
            raise UsageError(f"distorted targets do not convert to {kind}; leave out algorithm.distort")
        sources = {file.path: target for file, target in zip(self.inputs, self.targets, strict=True)}

        def decode(file: File) -> Tensor:
            picture = self.kept(dataset.read(target := sources.get(file.path, file)))
            if file is target:
                return picture
            result = distorted(to_float(picture[None]), np.random.default_rng(int(file.sha256, 16)))
            return from_float(convert(result, srgb, kind), torch.uint8)[0]

        self.store = Store(decode, [*self.inputs, *self.targets], self.device)

    def thumbnail(self, image: Tensor) -> Tensor:
        return from_float(shrunk(image, self.model.side), torch.uint8)

    def play(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        """A transition enters the queue `uses` times, and each time drives out a random one, which is learned from."""
        memory, length = self.memory, len(self.queue.rewards)
        if self.model.context and not (memory.updates or self.is_fine_tuning):
            self.model.context.take_pretrained()
        new, losses = self._move(CHANCES[bisect(FALLS, batch.progress / self.algorithm.exploration)], rng), []
        for _ in range(self.algorithm.uses):
            if memory.updates % self.algorithm.renewal == 0:
                self.lagging.load_state_dict(self.model.q.state_dict())
            if memory.filled < length:  # Until then it learns as they come.
                places, old = self.sent((memory.filled + np.arange(self.size)) % length), [*new]
                memory.filled += self.size
            else:
                places = self.sent(rng.choice(length, self.size, replace=False))
                old = [part[places] for part in self.queue]
            for part, values in zip(self.queue, new, strict=True):
                part[places] = values
            losses.append(self.minimise("model", self._loss, batch, *old))
            memory.updates += 1
        return torch.stack(losses).mean()

    @torch.no_grad()
    def _move(self, chance: float, rng: np.random.Generator) -> Transitions:
        """One action on each picture, or a new picture in its place. Only the device knows which."""
        games, is_over = self.games, self.games.counters > PATIENCE
        inputs, targets = self.views(self.size, rng, self.inputs, self.targets)
        inputs = self.jittered(inputs, rng)

        is_random, random = self.sent(rng.random(self.size) < chance), self.sent(rng.integers(ACTIONS, size=self.size))
        actions = torch.where(is_random, random, self._worth(games.states).argmax(1))
        edited = apply_edit(as_edit(actions, games.images), games.images)
        games.images = torch.where(is_over[:, None, None, None], inputs, edited)
        games.goals = torch.where(is_over[:, None, None, None], to_lab(targets), games.goals)
        games.used = flagged(games.used, actions).masked_fill(is_over[:, None], 0)

        lab, before, error_before = to_lab(games.images), games.states, games.errors
        with self.autocast():
            games.states = self.model.observe(games.images, lab, games.used)
        games.errors = colour_error(lab, games.goals)
        rewards = ((error_before - games.errors) / ERROR_FOR_A_POINT).masked_fill(is_over, 0)
        has_failed = (self.together * (rewards <= 0)).sum(1) >= 0.75 * self.together.sum(1)
        games.counters = (games.counters + 1 + (COST_OF_FAILING - 1) * has_failed).masked_fill(is_over, 0)
        self.seen |= {"reward": rewards.mean(), "delta_e": games.errors.mean()}
        return Transitions(before, actions, rewards, games.states, (~is_over).float())

    def _worth(self, states: Tensor) -> Tensor:
        with self.autocast():
            return self.model.q(states).float()

    def _loss(self, states: Tensor, actions: Tensor, rewards: Tensor, afters: Tensor, counts: Tensor) -> Tensor:
        """An action that earned nothing is taken to end its game."""
        worth = self._worth(states)
        with torch.no_grad():
            best = (self._worth(afters) if self.algorithm.double else worth).argmax(1, keepdim=True)
            target = rewards + DISCOUNT * (rewards > 0) * self.lagging(afters).gather(1, best)[:, 0]
        error = (worth.gather(1, actions[:, None])[:, 0] - target).clamp(-1, 1)
        return self.weighed({"q": counts * error.square()}).mean()
