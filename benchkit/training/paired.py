"""Training on inputs and their targets."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from benchkit.data.dataset import Dataset, Pair
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.models.colour_map import ColourMap
from benchkit.ops import to_float
from benchkit.training.augment import as_floats, random_crops, random_pixels, recolour, reorient
from benchkit.training.losses import LOSSES, NEED_NEIGHBOURS
from benchkit.training.objective import remembering
from benchkit.training.recipe import Recipe


def check_output(output: object, image: Tensor) -> Tensor:
    """Losses and metrics would broadcast a wrong shape into a wrong number."""
    if not isinstance(output, Tensor) or output.shape != image.shape:
        found = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise BenchkitError(f"the model made {found} from {tuple(image.shape)}; return one image of the input's shape")
    return output


class Paired:
    def __init__(
        self, model: nn.Module, recipe: Recipe, dataset: Dataset, pairs: Sequence[Pair], device: torch.device
    ) -> None:
        self.model, self.augment, self.device, self.pairs = model, recipe.augment, device, pairs
        self.weights = {name: weight for name, weight in recipe.loss.items() if weight}
        self.read_file = remembering(dataset.read)

        known = [*LOSSES, *getattr(model, "penalty_names", ())]
        for name in recipe.loss.keys() - known:
            raise unknown("setting", f"loss.{name}", [f"loss.{term}" for term in known])
        if not self.weights.keys() & LOSSES.keys() - {"tv"}:
            raise UsageError("the recipe has no loss that compares with the target; add one, as in --set loss.l1=1")
        if self.augment.pixels and not isinstance(model, ColourMap):
            raise UsageError("augment.pixels needs a model that maps colours alone; use augment.resize instead")
        if self.augment.pixels and (spatial := self.weights.keys() & NEED_NEIGHBOURS):
            raise UsageError(f"loss.{min(spatial)} needs whole pictures; add --set augment.pixels=none")

    def __len__(self) -> int:
        return len(self.pairs)

    def read(self, index: int, rng: np.random.Generator) -> list[Tensor]:
        return [self.read_file(self.pairs[index].input), self.read_file(self.pairs[index].target)]

    def draw(self, pair: list[Tensor], rng: np.random.Generator) -> tuple[Tensor, ...]:
        """The input and target or, with `augment.pixels`, some of their pixels and the input's thumbnail."""
        crops = [crop.to(self.device) for crop in random_crops(pair, self.augment, rng)]
        if self.augment.pixels and isinstance(self.model, ColourMap):
            pixels, target = map(to_float, random_pixels(crops, self.augment.pixels, rng))
            [thumbnail] = reorient([self.model.thumbnail(crops[0])], self.augment, rng)
            pixels, thumbnail = recolour([pixels, thumbnail], self.augment, rng)
            return pixels, target, thumbnail
        image, target = reorient(as_floats(crops, self.augment), self.augment, rng)
        return *recolour([image], self.augment, rng), target

    def loss(self, *batch: Tensor) -> Tensor:
        image, target, *thumbnail = batch
        if isinstance(self.model, ColourMap):
            output, terms = self.model.map_colours(image, *(thumbnail or [self.model.thumbnail(image)]))
        else:
            output, terms = check_output(self.model(image.contiguous()), image), {}
        terms |= {name: LOSSES[name](output, target) for name in self.weights if name in LOSSES}
        return torch.stack([weight * terms[name] for name, weight in self.weights.items()]).sum()
