"""Training toward the look of unrelated photos: WGAN-GP, as in the 3D LUT paper."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.errors import BenchkitError, UsageError
from benchkit.models.architectures.lut3d import feature_extractor, predict
from benchkit.ops import resize
from benchkit.training.augment import as_floats, random_crops, recolour, reorient
from benchkit.training.feed import Group, remembering
from benchkit.training.objective import Setup
from benchkit.training.objectives.adversarial import Adversarial


class Unpaired(Adversarial):
    own_terms = ("adversarial", "content", "gradient_penalty")

    def __init__(self, setup: Setup) -> None:
        # The critic is the unpaired predictor with one output, so it takes the predictor's settings.
        settings = setup.recipe.model
        features = feature_extractor(norms=1, dropout=0, normalise=settings.get("normalise", True))
        self.critic = nn.Sequential(features, nn.Conv2d(128, 1, 8))
        self.pooled, self.size = bool(settings.get("pooled")), (settings.get("pooled") or 256,) * 2
        super().__init__(setup, {"critic": self.critic})
        self.inputs, self.targets = setup.dataset.unpaired(setup.split)
        self.read_file = remembering(setup.dataset.read)
        if not self.inputs or not self.targets:
            raise BenchkitError(f"{setup.dataset.manifest.name!r} is too small to halve; prepare it with more pairs")
        if "adversarial" not in self.weights:
            raise UsageError("unpaired training learns only from its critic; add --set loss.adversarial=1")
        if self.augment.pixels:
            raise UsageError("the critic needs whole pictures; add --set augment.pixels=none")

    def __len__(self) -> int:
        return len(self.inputs)

    def read(self, index: int, rng: np.random.Generator) -> list[Tensor]:
        return [self.read_file(self.inputs[index]), self.read_file(self.targets[rng.integers(len(self.targets))])]

    def draw(self, example: list[Tensor], rng: np.random.Generator) -> Group:
        """An input, and an unrelated target as the critic sees it."""
        image, target = (random_crops([picture], self.augment, rng)[0].to(self.device) for picture in example)
        [image] = recolour(reorient(as_floats([image], self.augment), self.augment, rng), self.augment, rng)
        return image, *reorient([resize(target, self.size)], self.augment, rng)

    def models_terms(self, image: Tensor, real: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        output, terms = self.run_model(image)
        fake = resize(output, self.size)
        return fake, terms | {"adversarial": -self._rate(fake).mean(), "content": F.mse_loss(output, image)}

    def critics_loss(self, image: Tensor, real: Tensor, output: Tensor) -> Tensor:
        fake = resize(output, self.size)
        between = real.lerp(fake, torch.rand_like(real[:, :1, :1, :1])).requires_grad_()
        [slopes] = torch.autograd.grad(self._rate(between).sum(), between, create_graph=True)
        steepness = ((slopes.square().sum((1, 2, 3)) + 1e-12).sqrt() - 1).square().mean()
        return self._rate(fake).mean() - self._rate(real).mean() + self.weights.get("gradient_penalty", 0) * steepness

    def _rate(self, thumbnails: Tensor) -> Tensor:
        return predict(self.critic[0], self.critic[1], thumbnails, self.pooled)
