"""Training on inputs and their targets."""

import numpy as np
from torch import Tensor

from benchkit.errors import BenchkitError, UsageError
from benchkit.models.planned import Planned
from benchkit.ops import to_float
from benchkit.training.augment import as_floats, random_crops, random_pixels, recolour, reorient
from benchkit.training.losses import LOSSES, NEED_NEIGHBOURS
from benchkit.training.objective import Objective, Setup, remembering, run_model


class Paired(Objective):
    own_terms = tuple(LOSSES)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.pairs, self.read_file = setup.dataset.divide(setup.split)[0], remembering(setup.dataset.read)
        if not self.pairs:
            raise BenchkitError(
                f"{setup.dataset.manifest.name!r} leaves no pairs to train on; prepare it with more or, "
                "for unrelated folders, use --recipe unpaired"
            )
        if not self.weights.keys() & LOSSES.keys() - {"tv"}:
            raise UsageError("the recipe has no loss that compares with the target; add one, as in --set loss.l1=1")
        if self.augment.pixels and not (isinstance(self.model, Planned) and self.model.is_global):
            raise UsageError("augment.pixels needs a model that maps colours alone; add --set augment.pixels=none")
        if self.augment.pixels and (spatial := self.weights.keys() & NEED_NEIGHBOURS):
            raise UsageError(f"loss.{min(spatial)} needs whole pictures; add --set augment.pixels=none")

    def __len__(self) -> int:
        return len(self.pairs)

    def read(self, index: int, rng: np.random.Generator) -> list[Tensor]:
        return [self.read_file(self.pairs[index].input), self.read_file(self.pairs[index].target)]

    def draw(self, example: list[Tensor], rng: np.random.Generator) -> tuple[Tensor, ...]:
        """The input and target or, with `augment.pixels`, some of their pixels and the input's thumbnail."""
        crops = [crop.to(self.device) for crop in random_crops(example, self.augment, rng)]
        if self.augment.pixels and isinstance(self.model, Planned):
            pixels, target = random_pixels(crops, self.augment.pixels, rng)
            [thumbnail] = reorient([to_float(self.model.thumbnail(crops[0]))], self.augment, rng)
            pixels, thumbnail = recolour([pixels, thumbnail], self.augment, rng)
            return pixels, target, thumbnail
        image, target = reorient(as_floats(crops, self.augment), self.augment, rng)
        return *recolour([image], self.augment, rng), target

    def compare(self, *batch: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The output, and the terms of the loss by name."""
        image, target, *thumbnail = batch
        output, terms = run_model(self.model, image, *thumbnail)
        return output, terms | {name: LOSSES[name](output, target) for name in self.weights if name in LOSSES}

    def loss(self, *batch: Tensor) -> Tensor:
        return self.total(self.compare(*batch)[1])
