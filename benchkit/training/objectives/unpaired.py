"""Training toward the look of unrelated photos: WGAN-GP, as in the 3D LUT paper."""

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.errors import BenchkitError, UsageError
from benchkit.models.architectures.lut3d import feature_extractor, predict
from benchkit.ops import resize
from benchkit.training.augment import Cut, random_orientation, random_tint, random_window
from benchkit.training.critics import gradient_penalty
from benchkit.training.feed import Group
from benchkit.training.gather import recoloured, resized, viewed
from benchkit.training.objective import Setup
from benchkit.training.objectives.adversarial import Adversarial
from benchkit.training.store import Store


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
        self.store = Store(setup.dataset.read, [*self.inputs, *self.targets], self.device)
        if not self.inputs or not self.targets:
            raise BenchkitError(f"{setup.dataset.manifest.name!r} is too small to halve; prepare it with more pairs")
        if "adversarial" not in self.weights:
            raise UsageError("unpaired training learns only from its critic; add --set loss.adversarial=1")
        if self.augment.pixels:
            raise UsageError("the critic needs whole pictures; add --set augment.pixels=none")

    def __len__(self) -> int:
        return len(self.inputs)

    def read(self, index: int, rng: np.random.Generator) -> list[Tensor]:
        return [self.store(self.inputs[index]), self.store(self.targets[rng.integers(len(self.targets))])]

    def draw(self, example: list[Tensor], rng: np.random.Generator) -> Group:
        """An input, and an unrelated target as the critic sees it."""
        image, target = ((picture, random_window(picture, self.augment, rng)) for picture in example)
        view = viewed([Cut(*image, random_orientation(self.augment, rng))], self.augment, self.device)
        view = recoloured(view, [random_tint(self.augment, rng)])
        return view, resized([Cut(*target, random_orientation(self.augment, rng))], self.size, self.device)

    def models_terms(self, image: Tensor, real: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        output, terms = self.run_model(image)
        fake = resize(output, self.size)
        return fake, terms | {"adversarial": -self._rate(fake).mean(), "content": F.mse_loss(output, image)}

    def critics_loss(self, image: Tensor, real: Tensor, output: Tensor) -> Tensor:
        fake = resize(output, self.size)
        steepness = gradient_penalty(self._rate, real, fake)
        return self._rate(fake).mean() - self._rate(real).mean() + self.weights.get("gradient_penalty", 0) * steepness

    def _rate(self, thumbnails: Tensor) -> Tensor:
        return predict(self.critic[0], self.critic[1], thumbnails, self.pooled)
