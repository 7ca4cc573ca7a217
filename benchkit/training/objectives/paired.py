"""Training on inputs and their targets."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor, nn

from benchkit.errors import BenchkitError, UsageError
from benchkit.ops import to_float
from benchkit.training.augment import as_floats, random_crops, random_pixels, recolour, reorient
from benchkit.training.feed import Batch, Group, remembering
from benchkit.training.losses import LOSSES, NEED_NEIGHBOURS
from benchkit.training.objective import Objective, Setup
from benchkit.training.users_losses import UsersLoss


class Paired(Objective):
    own_terms = tuple(LOSSES)
    takes_users_losses = True

    def __init__(self, setup: Setup, networks: Mapping[str, nn.Module] = {}) -> None:
        super().__init__(setup, networks)
        self.pairs, self.read_file = setup.dataset.divide(setup.split)[0], remembering(setup.dataset.read)
        if not self.pairs:
            raise BenchkitError(
                f"{setup.dataset.manifest.name!r} leaves no pairs to train on; prepare it with more or, "
                "for unrelated folders, use --recipe unpaired"
            )
        self.users_losses = {name: UsersLoss(name, self.device) for name in self.weights if ":" in name}
        self.state |= {f"loss {name}": loss for name, loss in self.users_losses.items()}
        if not self.weights.keys() & {*LOSSES, *self.own_terms, *self.users_losses} - {"tv", "adversarial"}:
            raise UsageError("the recipe has no loss that compares with the target; add one, as in --set loss.l1=1")
        if self.augment.pixels and not self.model.is_global:
            raise UsageError("augment.pixels needs a model that maps colours alone; add --set augment.pixels=none")
        if self.augment.pixels:
            spatial = [name for name, loss in self.users_losses.items() if not loss.is_pointwise()]
            for name in sorted([*spatial, *self.weights.keys() & NEED_NEIGHBOURS]):
                raise UsageError(
                    f"loss.{name} needs whole pictures; add --set augment.pixels=none --set augment.resize=128"
                )

    def __len__(self) -> int:
        return len(self.pairs)

    def read(self, index: int, rng: np.random.Generator) -> list[Tensor]:
        return [self.read_file(self.pairs[index].input), self.read_file(self.pairs[index].target)]

    def draw(self, example: list[Tensor], rng: np.random.Generator) -> Group:
        """The input and target or, with `augment.pixels`, some of their pixels and the model's look at the input."""
        crops = [crop.to(self.device) for crop in random_crops(example, self.augment, rng)]
        if self.augment.pixels:
            pixels, target = random_pixels(crops, self.augment.pixels, rng)
            [look] = reorient([to_float(self.model.look(crops[0]))], self.augment, rng)
            pixels, look = recolour([pixels, look], self.augment, rng)
            return pixels, target, look
        image, target = reorient(as_floats(crops, self.augment), self.augment, rng)
        return *recolour([image], self.augment, rng), target

    def compare(self, image: Tensor, target: Tensor, look: Tensor | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        """The output, and the terms of the loss by name."""
        output, terms = self.run_model(image, look)
        terms |= {name: loss(output, target, self.model.extras) for name, loss in self.users_losses.items()}
        return output, terms | {name: LOSSES[name](output, target) for name in self.weights if name in LOSSES}

    def step(self, batch: Batch) -> float:
        return self.descend("model", lambda *group: self.total(self.compare(*group)[1]), batch)
