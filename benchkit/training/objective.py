"""What the training loop asks of a way to train, and what those ways share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from benchkit.data.dataset import Dataset
from benchkit.data.stored_pictures import File
from benchkit.errors import BenchkitError, unknown
from benchkit.models.planned import Penalties, Planned
from benchkit.ops.pieces import places_of
from benchkit.records.runs import Split
from benchkit.training.recipe import Recipe

CACHE_BYTES = 1 << 30


class Setup(NamedTuple):
    model: nn.Module
    recipe: Recipe
    dataset: Dataset
    split: Split
    device: torch.device


class Objective(ABC):
    own_terms: ClassVar[tuple[str, ...]] = ()  # What `loss` in a recipe may name, beside the model's penalties.
    critic: nn.Module | None = None  # Trained and checkpointed beside the model.

    def __init__(self, setup: Setup) -> None:
        self.model, self.augment, self.device = setup.model, setup.recipe.augment, setup.device
        self.weights = {name: weight for name, weight in setup.recipe.loss.items() if weight}
        known = [*self.own_terms, *getattr(self.model, "penalty_names", ())]
        for name in setup.recipe.loss.keys() - known:
            raise unknown("setting", f"loss.{name}", [f"loss.{term}" for term in known])

    @abstractmethod
    def __len__(self) -> int:
        """Examples in an epoch."""

    @abstractmethod
    def read(self, index: int, rng: np.random.Generator) -> Any:
        """Load an example. This runs ahead on other threads, so it should use little PyTorch."""

    @abstractmethod
    def draw(self, example: Any, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """A random sample of an example: tensors with a leading batch axis of 1."""

    @abstractmethod
    def loss(self, *batch: Tensor) -> Tensor:
        """The mean loss of samples of equal shapes, joined along that axis."""

    def total(self, terms: dict[str, Tensor]) -> Tensor:
        return torch.stack([weight * terms[name] for name, weight in self.weights.items() if name in terms]).sum()


def check_output(output: object, image: Tensor) -> Tensor:
    """Losses and metrics would broadcast a wrong shape into a wrong number."""
    if not isinstance(output, Tensor) or output.shape != image.shape:
        found = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise BenchkitError(f"the model made {found} from {tuple(image.shape)}; return one image of the input's shape")
    return output


def run_model(model: nn.Module, pixels: Tensor, thumbnail: Tensor | None = None) -> tuple[Tensor, Penalties]:
    """The output and the model's own regularisers. Without a thumbnail, the pixels are the whole image."""
    if not isinstance(model, Planned):
        return check_output(model(pixels.contiguous()), pixels), {}
    edit = model.plan(model.thumbnail(pixels) if thumbnail is None else thumbnail)
    return model.edit(edit, pixels, places_of(pixels)), model.penalties(edit, pixels)


@contextmanager
def frozen(critic: nn.Module) -> Iterator[None]:
    """Gradients pass through what is computed here, but do not reach the critic's own parameters."""
    critic.requires_grad_(False)
    try:
        yield
    finally:
        critic.requires_grad_(True)


def contest(models_loss: Tensor, critics_loss: Tensor) -> Tensor:
    """The value of the first with the gradients of both, so that one step moves model and critic together."""
    return models_loss + (critics_loss - critics_loss.detach())


def remembering(read: Callable[[File], Tensor]) -> Callable[[File], Tensor]:
    """Keep the first CACHE_BYTES read. Under shuffling, evicting old entries would gain nothing."""
    kept: dict[File, Tensor] = {}
    room = CACHE_BYTES

    def cached(file: File) -> Tensor:
        nonlocal room
        if file in kept:
            return kept[file]
        pixels = read(file)
        if pixels.nbytes <= room:
            room -= pixels.nbytes
            kept[file] = pixels
        return pixels

    return cached
