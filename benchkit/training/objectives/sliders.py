"""Phase I of the sequential methods: each operator learns to imitate its slider."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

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
from benchkit.imaging.sliders import adjust_each
from benchkit.models.parts.sequential import Sequential
from benchkit.ops.resizing import Size
from benchkit.progress import note
from benchkit.training.augment import Cut, Tint, random_orientation, random_tint, random_window
from benchkit.training.feed import Batch, Group, alike
from benchkit.training.gather import recoloured, size_viewed, upload, viewed
from benchkit.training.objective import Objective, Setup
from benchkit.training.store import Store

# For each operator: the pictures of two levels, the slider strengths still to apply to them, and the
# operator's strength that leads from the first to the second.
Example = list[tuple[list[Tensor], list[float], float]]


class Sample(NamedTuple):
    cuts: list[Cut]  # One for each level of each operator, or only one if they are all rendered from it.
    rests: list[list[float]]
    moves: list[float]
    tint: Tint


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
        files = [file for scene in self.data.manifest.scenes for file in scene.files()]
        self.store = Store(lambda file: read_picture(self.data.folder, file), files, self.device)
        if not convertible(self.held, self.wanted):
            raise BenchkitError(f"the operator data is {self.held} and the dataset {self.wanted}; export it as that")

    def __len__(self) -> int:
        return len(self.data.manifest.scenes)

    def read(self, index: int, rng: np.random.Generator) -> Example:
        example, pictures = [], dict[str, Tensor]()
        for operator in self.model.order:
            levels = rng.choice(self.data.manifest.levels, 2, replace=False).tolist()
            sources = [self.data.source(self.data.manifest.scenes[index], operator, level) for level in levels]
            strength = (self.data.position(levels[1]) - self.data.position(levels[0])) / 2
            pictures |= {file.path: self.store(file) for file, _ in sources if file.path not in pictures}
            example.append(([pictures[file.path] for file, _ in sources], [rest for _, rest in sources], strength))
        return example

    def draw(self, example: Example, rng: np.random.Generator) -> Group:
        """Both levels of each operator, (1, operators, 2, 3, H, W), and the strengths, (1, operators)."""
        return self._group([self._sample(example, rng)])

    def gather(self, examples: Iterable[Example], rng: np.random.Generator) -> Iterable[Group]:
        return map(self._group, alike((self._sample(example, rng) for example in examples), self._measure))

    def _sample(self, example: Example, rng: np.random.Generator) -> Sample:
        levels, rests, moves = zip(*example, strict=True)
        pictures = [picture for both in levels for picture in both]
        window, orientation = random_window(pictures[0], self.augment, rng), random_orientation(self.augment, rng)
        pictures = pictures[:1] if all(picture is pictures[0] for picture in pictures) else pictures
        cuts = [Cut(picture, window, orientation) for picture in pictures]
        return Sample(cuts, [*rests], [*moves], random_tint(self.augment, rng))

    def _measure(self, sample: Sample) -> tuple[tuple[Size, int], int]:
        size = size_viewed(sample.cuts[0], self.augment)
        return (size, len(sample.cuts)), len(sample.moves) * (6 * size[0] * size[1] + 1)

    def _group(self, samples: Sequence[Sample]) -> Group:
        views = viewed([cut for sample in samples for cut in sample.cuts], self.augment, self.device)
        images = recoloured(views, [sample.tint for sample in samples for _ in sample.cuts])
        if len(samples[0].cuts) == 1:
            rests = upload(np.array([sample.rests for sample in samples], np.float32), self.device)
            images = adjust_each(images, self.model.order, rests, self.held.encoding)
        else:
            images = images.unflatten(0, (len(samples), -1, 2))
        moves = upload(np.array([sample.moves for sample in samples], np.float32), self.device)
        return convert(images, self.held, self.wanted), moves

    def step(self, batch: Batch) -> Tensor:
        return self.descend("model", self.loss, batch)

    def loss(self, images: Tensor, moves: Tensor) -> Tensor:
        """L1(op(A, 0), A) + L1(op(A, s), B), summed over the operators."""
        losses = []
        for operator, levels, strength in zip(self.model.order, images.unbind(1), moves.unbind(1), strict=True):
            before, after = levels.unbind(1)
            with self.autocast():
                kept, moved = self.model.operate_at(operator, before, [torch.zeros_like(strength), strength])
            losses += [F.l1_loss(kept.float(), before), F.l1_loss(moved.float(), after)]
        return torch.stack(losses).sum()
