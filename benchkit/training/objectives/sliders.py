"""Phase I of the sequential methods: each operator learns to imitate its slider."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.data.operators import open_operator_data
from benchkit.data.prepare.operators import prepare_scenes
from benchkit.data.stored_pictures import read_picture
from benchkit.errors import BenchkitError, UsageError
from benchkit.imaging.encodings import convert, convertible
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.sliders import adjust
from benchkit.models.parts.sequential import Sequential
from benchkit.progress import note
from benchkit.training.augment import as_floats, random_crops, recolour, reorient
from benchkit.training.feed import Batch, Group, remembering
from benchkit.training.objective import Objective, Setup

# For each operator: the pictures of two levels, the slider strengths still to apply to them, and the
# operator's strength that leads from the first to the second.
Example = list[tuple[list[Tensor], list[float], float]]


class Sliders(Objective):
    model: Sequential[Any]

    def __init__(self, setup: Setup) -> None:
        if not (settings := setup.recipe.operators) or not setup.model.order:
            raise UsageError("this model has no operators to train; remove `operators` from the recipe")
        if settings.augment.pixels:
            raise UsageError("operators need whole pictures; use operators.augment.resize instead of pixels")
        super().__init__(setup, schedule=settings)
        dataset = setup.dataset
        if settings.data:
            self.data = (named := open_operator_data(settings.data)).without_scored(dataset, setup.split)
            if dropped := len(named.manifest.scenes) - len(self.data.manifest.scenes):
                note(f"Leaving out {dropped} operator scenes that have the name or a picture of a pair to be scored.")
        else:
            self.data = prepare_scenes(dataset, setup.split, settings.scenes, settings.levels)
        self.held = InputKind(encoding=self.data.manifest.encoding)
        self.wanted = InputKind(encoding=dataset.manifest.input.encoding)
        self.read_file = remembering(lambda file: read_picture(self.data.folder, file))
        if not convertible(self.held, self.wanted):
            raise BenchkitError(f"the operator data is {self.held} and the dataset {self.wanted}; export it as that")

    def __len__(self) -> int:
        return len(self.data.manifest.scenes)

    def read(self, index: int, rng: np.random.Generator) -> Example:
        example = []
        for operator in self.model.order:
            levels = rng.choice(self.data.manifest.levels, 2, replace=False).tolist()
            sources = [self.data.source(self.data.manifest.scenes[index], operator, level) for level in levels]
            strength = (self.data.position(levels[1]) - self.data.position(levels[0])) / 2
            example.append(([self.read_file(file) for file, _ in sources], [rest for _, rest in sources], strength))
        return example

    def draw(self, example: Example, rng: np.random.Generator) -> Group:
        """Both levels of each operator, (1, operators, 2, 3, H, W), and the strengths, (1, operators)."""
        # A rendered scene is one picture for all its levels, so it is cropped and resized once.
        pictures = {id(picture): picture for levels, _, _ in example for picture in levels}
        crops = [crop.to(self.device) for crop in random_crops(list(pictures.values()), self.augment, rng)]
        views = recolour(reorient(as_floats(crops, self.augment), self.augment, rng), self.augment, rng)
        view_of = dict(zip(pictures, views, strict=True))
        rendered = [
            adjust(view_of[id(picture)], operator, rest, self.held.encoding)
            for operator, (levels, rests, _) in zip(self.model.order, example, strict=True)
            for picture, rest in zip(levels, rests, strict=True)
        ]
        images = convert(torch.cat(rendered), self.held, self.wanted).unflatten(0, (1, -1, 2))
        return images, images.new_tensor([[strength for _, _, strength in example]])

    def step(self, batch: Batch) -> float:
        return self.descend("model", self.loss, batch)

    def loss(self, images: Tensor, moves: Tensor) -> Tensor:
        """L1(op(A, 0), A) + L1(op(A, s), B), summed over the operators."""
        losses = []
        for operator, levels, strength in zip(self.model.order, images.unbind(1), moves.unbind(1), strict=True):
            before, after = levels.unbind(1)
            strengths = torch.cat([torch.zeros_like(strength), strength])
            with self.autocast():
                outputs = self.model.operate(operator, torch.cat([before, before]), strengths)
            losses.append(2 * F.l1_loss(outputs.float(), torch.cat([before, after])))
        return torch.stack(losses).sum()
