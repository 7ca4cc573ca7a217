"""What training without pairs shares: an example is an input and a random target."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor, nn

from benchkit.errors import BenchkitError, UsageError
from benchkit.training.augment import Cut, random_orientation, random_tint, random_window
from benchkit.training.feed import Group
from benchkit.training.gather import recoloured, viewed
from benchkit.training.objective import Objective, Setup
from benchkit.training.store import Store


class Unrelated(Objective):
    is_unpaired = True

    def __init__(self, setup: Setup, networks: Mapping[str, nn.Module] = {}) -> None:
        super().__init__(setup, networks)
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
        image, target = ((picture, random_window(picture, self.augment, rng)) for picture in example)
        view = viewed([Cut(*image, random_orientation(self.augment, rng))], self.augment, self.device)
        view = recoloured(view, [random_tint(self.augment, rng)])
        return view, self.view_of_target(Cut(*target, random_orientation(self.augment, rng)))

    def view_of_target(self, cut: Cut) -> Tensor:
        return viewed([cut], self.augment, self.device)
