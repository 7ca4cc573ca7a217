"""What training there and back shares: a second generator, from targets to inputs, and a critic for each side."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

from benchkit.errors import UsageError
from benchkit.models.contract import Model
from benchkit.training.feed import Batch
from benchkit.training.objective import Setup
from benchkit.training.objectives.unrelated import Unrelated

CRITICS = ("critic", "inverse_critic")  # Of targets, and of inputs.


def inverse_of(model: Model[Any]) -> Model[Any]:
    """The second generator starts as a copy of the first."""
    return copy.deepcopy(model).train()


class TwoWay(Unrelated):
    """Whatever comes in twos is for the model first, and then for its inverse."""

    is_replayable = False

    def __init__(self, setup: Setup, with_model: Mapping[str, nn.Module], critic: Callable[[], nn.Module]) -> None:
        """The networks `with_model` learn from its loss."""
        super().__init__(setup, {**with_model} | {name: critic() for name in CRITICS})
        self.with_model, self.critics = [*with_model], [self.networks[name] for name in CRITICS]
        if setup.recipe.alternate:
            raise UsageError("this objective has its own order of steps; leave out `alternate`")

    def made(self, generator: Model[Any], image: Tensor) -> Tensor:
        with self.autocast():
            return generator.plain(image)[0].float()

    def move_generators(self, loss: Callable[[Tensor, Tensor], Tensor], batch: Batch) -> Tensor:
        for critic in self.critics:
            critic.requires_grad_(False)
        total = self.descend("model", loss, batch, *self.with_model)
        for critic in self.critics:
            critic.requires_grad_(True)
        return total
