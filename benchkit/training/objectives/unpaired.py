"""Training toward the look of unrelated photos: WGAN-GP, as in the 3D LUT paper."""

from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.models.parts.backbone import feature_extractor, predict
from benchkit.ops import resize
from benchkit.training.augment import Cut
from benchkit.training.critics import gradient_penalty
from benchkit.training.gather import resized
from benchkit.training.objective import Setup
from benchkit.training.objectives.adversarial import Adversarial
from benchkit.training.objectives.unrelated import Unrelated


class Unpaired(Adversarial, Unrelated):
    own_terms = ("adversarial", "content", "gradient_penalty")

    def __init__(self, setup: Setup) -> None:
        # The critic is the unpaired predictor with one output, so it takes the predictor's settings.
        settings = setup.recipe.model
        features = feature_extractor(norms=1, dropout=0, normalise=settings.get("normalise", True))
        self.critic = nn.Sequential(features, nn.Conv2d(128, 1, 8))
        self.pooled, self.size = bool(settings.get("pooled")), (settings.get("pooled") or 256,) * 2
        super().__init__(setup, {"critic": self.critic})

    def view_of_target(self, cut: Cut) -> Tensor:
        """As the critic sees it."""
        return resized([cut], self.size, self.device)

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
