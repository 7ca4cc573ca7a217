"""What the training loop asks of a way to train, and what those ways share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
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
from benchkit.threads import map_ahead
from benchkit.training.average import Average
from benchkit.training.feed import Batch, Group, grouped
from benchkit.training.optimizer import make_optimizers, make_rate
from benchkit.training.recipe import OperatorPhase, Recipe, Settings
from benchkit.training.store import Store

PRECISIONS = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


class Setup(NamedTuple):
    model: Model[Any]
    recipe: Recipe
    dataset: Dataset
    split: Split
    device: torch.device
    is_fine_tuning: bool = False


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state_dict: dict[str, Any], /) -> object: ...


class Objective(ABC):
    """It owns a step: its networks, their optimizers, and whatever else lasts from one step to the next."""

    own_terms: ClassVar[tuple[str, ...]] = ()  # What `loss` in a recipe may name, beside the model's penalties.
    takes_users_losses: ClassVar[bool] = False
    takes_critic_steps: ClassVar[bool] = False
    is_unpaired: ClassVar[bool] = False  # Whether it learns from `dataset.unpaired`.
    is_replayable: ClassVar[bool] = True  # Whether each step launches the same kernels, and changes only networks.
    Algorithm: ClassVar[type[Settings]] = Settings

    def __init__(
        self, setup: Setup, networks: Mapping[str, nn.Module] = {}, schedule: OperatorPhase | None = None
    ) -> None:
        """`networks` are trained beside the model, each by its own optimizer. `schedule` is an earlier phase's."""
        self.model, self.device, self.schedule = setup.model, setup.device, schedule or setup.recipe
        self.augment = self.schedule.augment
        self.networks = {"model": self.model.own_module()} | {name: n.to(self.device) for name, n in networks.items()}
        self.optimizers = make_optimizers(self.networks, self.schedule.optimizer)
        self.rate, self.clip, self.is_fine_tuning = make_rate(self.schedule), setup.recipe.clip, setup.is_fine_tuning
        self.dtype = PRECISIONS[setup.recipe.precision]
        scaled = self.dtype == torch.float16  # Its small gradients would round to 0.
        self.scalers = {name: torch.GradScaler(self.device.type, enabled=scaled) for name in self.optimizers}
        decay = None if schedule else setup.recipe.ema
        self.average = Average(self.networks["model"], decay) if decay else None
        self.store = Store(setup.dataset.read, (), self.device)  # The pictures to decode once, before the phase.
        self.terms: Mapping[str, Tensor] = {}  # Of the last group.
        self.seen: dict[str, float | Tensor] = {}  # Of this step: each term's mean, and whatever else is to be drawn.
        # All that a checkpoint holds. An objective adds its replay buffers and averages.
        self.state: dict[str, Stateful] = {**self.networks}
        self.state |= {f"{name} optimizer": optimizer for name, optimizer in self.optimizers.items()}
        self.state |= {f"{name} scaler": scaler for name, scaler in self.scalers.items() if scaled}
        self.state |= {"average": self.average} if self.average else {}
        if setup.recipe.alternate and not (networks or schedule):
            raise UsageError("`alternate` needs a critic, and this objective has none; leave it out")
        if setup.recipe.critic_steps > 1 and not (self.takes_critic_steps or schedule):
            raise UsageError("this objective takes no `critic_steps`; set it to 1")
        loss = {} if schedule else setup.recipe.loss
        self.weights = {name: weight for name, weight in loss.items() if weight}
        known = [*self.own_terms, *self.model.penalty_names]
        known += [name for name in loss if ":" in name and self.takes_users_losses]
        for name in loss.keys() - known - ({"l1"} - self.weights.keys()):  # The default term can always be turned off.
            if ":" in name:
                raise UsageError(f"this objective has no targets to give the loss {name}; leave it out")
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
        """Load an example. This may run ahead on other threads, so it should use little PyTorch."""

    @abstractmethod
    def draw(self, example: Any, rng: np.random.Generator) -> Group:
        """A random sample of an example: tensors with a leading batch axis of 1."""

    @abstractmethod
    def step(self, batch: Batch) -> float | Tensor:
        """Learn from a batch, and return the loss to record. Only the global generators may be drawn from."""

    def examples(self, visits: Iterable[tuple[int, np.random.Generator]]) -> Generator[Any, None, None]:
        """Each, as `read`. Threads would only slow down the reading of pictures that are already decoded."""
        if self.store.is_whole and _is_ours(type(self).read):
            return (self.read(*visit) for visit in visits)
        return map_ahead(lambda visit: self.read(*visit), visits)

    def gather(self, examples: Iterable[Any], rng: np.random.Generator) -> Iterable[Group]:
        """A batch's samples, as by `draw`, in groups of one shape."""
        return grouped(self.draw(example, rng) for example in examples)

    def is_all_ours(self) -> bool:
        """Whether a step runs no code of a user's, which might do anything."""
        modules = [part for network in (self.model, *self.networks.values()) for part in network.modules()]
        attached = [value for part in modules for value in vars(part).values() if callable(value)]
        hooks = [own for part in modules for name, own in vars(part).items() if name.endswith("_hooks") and own]
        kinds = map(type, [self, *modules, *self.optimizers.values()])
        return not (hooks or any(":" in name for name in self.weights)) and all(map(_is_ours, [*kinds, *attached]))

    def enter_training(self) -> None:
        """Fine-tuning keeps the statistics of batch normalisation, which a few small batches would spoil."""
        self.model.train()
        for part in self.model.modules() if self.is_fine_tuning else ():
            if getattr(part, "track_running_stats", False):
                part.eval()

    def learn(self, batch: Batch, step: Callable[[Batch], float | Tensor] | None = None) -> dict[str, float | Tensor]:
        """A `step`, or a faster way to take it, and what follows every step. Gives the loss and all else it saw."""
        self.seen = {"rate": self.rate("", batch.epoch, batch.progress)}
        seen = {"loss": (step or self.step)(batch), **self.seen}
        if self.average:
            self.average.update()
        return {tag: self._as_recorded(value) for tag, value in seen.items()}

    def _as_recorded(self, value: float | Tensor) -> float | Tensor:
        if not isinstance(value, Tensor) or value.is_cpu:
            return float(value.detach() if isinstance(value, Tensor) else value)
        return value if value.ndim == 0 and not value.requires_grad else value.detach().reshape(())

    def as_it_would_end(self) -> AbstractContextManager[None]:
        """Within it the model has the weights that it would be left with."""
        return self.average.in_place() if self.average else nullcontext()

    def descend(self, network: str, loss: Callable[..., Tensor], batch: Batch, *others: str) -> Tensor:
        """One step of a network's optimizer, and any `others`', on the batch's mean loss. `loss` gives one group's."""
        optimizers = {name: self.optimizers[name] for name in (network, *others)}
        scaler, totals = self.scalers[network], []
        for optimizer in optimizers.values():
            optimizer.zero_grad()
        for group in batch.groups:
            self.terms, share = {}, len(group[0]) / batch.size
            mean = loss(*group)
            scaler.scale(mean if share == 1 else mean * share).backward()
            with torch.no_grad():
                whole, *values = (torch.stack([mean, *self.terms.values()]) * share).unbind()
            for name, value in zip(self.terms, values, strict=True):
                self.seen[name] = self.seen[name] + value if name in self.seen else value
            totals.append(whole)
        total, self.terms = sum(totals[1:], totals[0]), {}  # They would keep autograd's nodes, which a graph remakes.
        for name, optimizer in optimizers.items():
            for part in optimizer.param_groups:
                part["lr"] = self.rate(part.get("part", ""), batch.epoch, batch.progress) * part.get("scale", 1)
            if self.clip:
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(self.networks[name].parameters(), self.clip)
            scaler.step(optimizer)
        scaler.update()
        self.seen |= {} if network == "model" else {network: total}
        return total

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self.dtype) if self.dtype else nullcontext()

    def run_model(self, pixels: Tensor, look: Tensor | None = None, plan: Any = None) -> tuple[Tensor, Penalties]:
        """The output and the model's own regularisers. Without a look or plan, the pixels are the whole image.

        Only the model runs at the recipe's precision, and losses in float32.
        """
        with self.autocast():
            if look is None and plan is None:
                output, plan = self.model.plain(pixels)
            else:
                plan = plan if look is None else self.model.for_colours(self.model.plan(look))
                output = self.model.edit(plan, pixels, places_of(pixels))
        output = output.float() if self.dtype else output
        is_penalised = self.weights.keys() & self.model.penalty_names
        return output, self.model.penalties(plan, pixels, output) if is_penalised else {}

    def total(self, terms: Mapping[str, Tensor]) -> Tensor:
        """Their weighted sum. Each is also recorded, for `report curves`."""
        self.terms = {name: terms[name] for name in self.weights if name in terms}
        weighted = [term if self.weights[name] == 1 else self.weights[name] * term for name, term in self.terms.items()]
        return sum(weighted[1:], weighted[0])


def _is_ours(code: object) -> bool:
    return str(getattr(code, "__module__", "")).partition(".")[0] in ("benchkit", "torch")
