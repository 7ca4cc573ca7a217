"""What the training loop asks of a way to train, and what those ways share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from benchkit.data.dataset import Dataset
from benchkit.errors import UsageError, unknown
from benchkit.models.contract import Model, Penalties
from benchkit.ops.pieces import places_of
from benchkit.progress import note
from benchkit.records.runs import Split
from benchkit.training.feed import Batch, Group
from benchkit.training.optimizer import learning_rate, make_optimizers
from benchkit.training.recipe import OperatorPhase, Recipe


class Setup(NamedTuple):
    model: Model[Any]
    recipe: Recipe
    dataset: Dataset
    split: Split
    device: torch.device


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state_dict: dict[str, Any], /) -> object: ...


class Objective(ABC):
    """It owns a step: its networks, their optimizers, and whatever else lasts from one step to the next."""

    own_terms: ClassVar[tuple[str, ...]] = ()  # What `loss` in a recipe may name, beside the model's penalties.

    def __init__(
        self, setup: Setup, networks: Mapping[str, nn.Module] = {}, schedule: OperatorPhase | None = None
    ) -> None:
        """`networks` are trained beside the model, each by its own optimizer. `schedule` is an earlier phase's."""
        self.model, self.device, self.schedule = setup.model, setup.device, schedule or setup.recipe
        self.augment = self.schedule.augment
        self.networks = {"model": self.model.own_module()} | {name: n.to(self.device) for name, n in networks.items()}
        self.optimizers = make_optimizers(self.networks, self.schedule.optimizer)
        # All that a checkpoint holds. An objective adds its replay buffers and averages.
        self.state: dict[str, Stateful] = {**self.networks}
        self.state |= {f"{name} optimizer": optimizer for name, optimizer in self.optimizers.items()}
        if setup.recipe.alternate and not (networks or schedule):
            raise UsageError("`alternate` needs a critic, and this objective has none; leave it out")
        loss = {} if schedule else setup.recipe.loss
        self.weights = {name: weight for name, weight in loss.items() if weight}
        known = [*self.own_terms, *self.model.penalty_names]
        for name in loss.keys() - known:
            raise unknown("setting", f"loss.{name}", [f"loss.{term}" for term in known])
        for name in () if schedule else self.model.penalty_names:
            if name in self.own_terms:
                raise UsageError(f"the model's penalty {name!r} has the name of a built-in loss; rename it")
            if name not in loss:
                note(
                    f"The model's penalty {name!r} has no weight, so it is left out; --set loss.{name}=1 gives it one."
                )

    @abstractmethod
    def __len__(self) -> int:
        """Examples in an epoch."""

    @abstractmethod
    def read(self, index: int, rng: np.random.Generator) -> Any:
        """Load an example. This runs ahead on other threads, so it should use little PyTorch."""

    @abstractmethod
    def draw(self, example: Any, rng: np.random.Generator) -> Group:
        """A random sample of an example: tensors with a leading batch axis of 1."""

    @abstractmethod
    def step(self, batch: Batch) -> float:
        """Learn from a batch, and return the loss to record. Only the global generators may be drawn from."""

    def descend(self, network: str, loss: Callable[..., Tensor], batch: Batch) -> float:
        """One step of a network's optimizer on the batch's mean loss. `loss` gives the mean of one group."""
        optimizer, total = self.optimizers[network], 0.0
        optimizer.zero_grad()
        for group in batch.groups:
            share = loss(*group) * (len(group[0]) / batch.size)
            share.backward()
            total += share.item()
        for part in optimizer.param_groups:
            part["lr"] = learning_rate(self.schedule.optimizer, part["part"], batch.epoch, batch.progress)
        optimizer.step()
        return total

    def run_model(self, pixels: Tensor, look: Tensor | None = None) -> tuple[Tensor, Penalties]:
        """The output and the model's own regularisers. Without a look, the pixels are the whole image."""
        if look is None:
            output, plan = self.model.plain(pixels)
        else:
            plan = self.model.plan(look)
            output = self.model.edit(plan, pixels, places_of(pixels))
        is_penalised = self.weights.keys() & self.model.penalty_names
        return output, self.model.penalties(plan, pixels, output) if is_penalised else {}

    def total(self, terms: Mapping[str, Tensor]) -> Tensor:
        return torch.stack([weight * terms[name] for name, weight in self.weights.items() if name in terms]).sum()
