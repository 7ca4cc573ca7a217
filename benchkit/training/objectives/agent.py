"""What learning by trial shares. Agents play on thumbnails, and each step draws as many as it needs.

The host makes every choice of a place in a memory, so that no step waits for the device.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from benchkit.data.stored_pictures import File
from benchkit.errors import BenchkitError, UsageError
from benchkit.models.contract import Model
from benchkit.training.augment import Cut, Orientation, random_orientation, random_tint, random_window
from benchkit.training.critics import gradient_penalty
from benchkit.training.feed import Batch, Group
from benchkit.training.gather import crop_of, cropped, recoloured, upload
from benchkit.training.objective import Objective, Setup
from benchkit.training.recipe import Augment, Recipe
from benchkit.training.store import Store


class Memory(SimpleNamespace):
    """Tensors and plain values that last from one step to the next."""

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any], /) -> None:
        for name, held in vars(self).items():
            setattr(self, name, held.copy_(state[name]) if isinstance(held, Tensor) else state[name])


class Agent(Objective):
    schedule: Recipe
    is_replayable = False
    method: ClassVar[str]  # The one that it trains,
    architecture: ClassVar[type[Model[Any]]]  # and its class.

    def __init__(self, setup: Setup) -> None:
        recipe, dataset = setup.recipe, setup.dataset
        if not isinstance(setup.model, self.architecture):
            raise UsageError(f"the objective {recipe.objective} trains only {self.method}; choose another")
        for name in recipe.augment.model_dump(exclude_defaults=True).keys() & {"resize", "pixels"}:
            raise UsageError(f"{self.method} learns from thumbnails of a size of its own; leave out augment.{name}")
        if recipe.alternate:
            raise UsageError(f"{self.method} has its own order of steps; leave out `alternate`")
        super().__init__(setup, self.others(setup.model))
        if self.own_terms[0] not in self.weights:
            raise UsageError(f"{self.method} would learn nothing; add --set loss.{self.own_terms[0]}=1")
        self.algorithm: Any = self.Algorithm(**recipe.algorithm)
        self.crops = bool(self.augment.crop < 1 or self.augment.trim or self.augment.patch)
        pairs = dataset.divide(setup.split)[0]
        both = [pair.input for pair in pairs], [pair.target for pair in pairs]
        self.inputs, self.targets = dataset.unpaired(setup.split) if self.is_unpaired else both
        if not (self.inputs and self.targets):
            raise BenchkitError(f"{dataset.manifest.name!r} has too few pairs for {self.method}; prepare it with more")
        self.count, self.size = len(pairs) or len(self.inputs), recipe.batch_size
        self.store = Store(lambda file: self.kept(dataset.read(file)), [*self.inputs, *self.targets], self.device)

    def others(self, model: Any) -> Mapping[str, nn.Module]:
        """The networks that are trained beside the model."""
        return {}

    @abstractmethod
    def thumbnail(self, image: Tensor) -> Tensor:
        """(1, 3, H, W) -> integers, with sides of at least the model's."""

    @abstractmethod
    def play(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        """A `step`, whose batch is empty."""

    def __len__(self) -> int:
        return self.count

    def read(self, index: int, rng: np.random.Generator) -> None:
        return None

    def draw(self, example: None, rng: np.random.Generator) -> Group:
        return ()

    def gather(self, examples: Iterable[None], rng: np.random.Generator) -> Iterable[Group]:
        return ()

    def step(self, batch: Batch) -> Tensor:
        return self.play(batch, np.random.default_rng(np.random.randint(1 << 31)))

    def kept(self, picture: Tensor) -> Tensor:
        """Without crops, a thumbnail is all that is needed of it."""
        return picture if self.crops else self.thumbnail(picture[None])[0]

    def views(self, count: int, rng: np.random.Generator, *sides: Sequence[File]) -> list[Tensor]:
        """(count, 3, side, side) from each list of files, drawn at random, and alike from all."""
        square, rows = Augment(patch=self.model.side), []
        for number in rng.integers(len(sides[0]), size=count).tolist():
            pictures = [self.store(files[number]) for files in sides]
            if self.crops:
                window = random_window(pictures[0], self.augment, rng)
                pictures = [self.thumbnail(crop_of(Cut(each, window, Orientation())))[0] for each in pictures]
            window, orientation = random_window(pictures[0], square, rng), random_orientation(self.augment, rng)
            rows.append([Cut(each, window, orientation) for each in pictures])
        return [cropped(cuts, self.device) for cuts in zip(*rows, strict=True)]

    def jittered(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        return recoloured(images, [random_tint(self.augment, rng) for _ in range(len(images))])

    def sent(self, places: np.ndarray) -> Tensor:
        return upload(places, self.device)

    def minimise(self, network: str, loss: Callable[..., Tensor], batch: Batch, *group: Tensor) -> Tensor:
        """`descend` on one group."""
        return self.descend(network, loss, batch._replace(groups=[group], size=len(group[0])))

    def weighed(self, terms: Mapping[str, Tensor]) -> Tensor:
        """Each picture's weighted sum of (B,) terms."""
        return torch.stack([self.weights.get(name, 0) * term for name, term in terms.items()]).sum(0)

    def train_critic(self, batch: Batch, real: Tensor, fake: Tensor, **penalty: Any) -> None:
        critic = self.networks["critic"]

        def loss(real: Tensor, fake: Tensor) -> Tensor:
            of_real, of_fake = critic(torch.cat([real, fake])).chunk(2)
            steepness = gradient_penalty(critic, real, fake, **penalty)
            return (of_fake - of_real).mean() + self.weights.get("gradient_penalty", 0) * steepness

        self.minimise("critic", loss, batch, real, fake)

    @contextmanager
    def others_frozen(self) -> Iterator[None]:
        """Gradients pass through them, and none is found for their weights."""
        others = nn.ModuleList(network for name, network in self.networks.items() if name != "model")
        others.requires_grad_(False)
        try:
            yield
        finally:
            others.requires_grad_(True)


def sampled(log_chances: Tensor) -> Tensor:
    """One choice along the last axis. Unlike `multinomial`, it takes NaN, which the loop then names."""
    return (log_chances - torch.empty_like(log_chances).exponential_().log()).argmax(-1)
