"""The one training loop.

Every random choice follows from the seed and the step's number, so a checkpoint needs no generator
state, and a resumed run takes exactly the steps of an unbroken one.
"""

import math
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from benchkit.devices import full_precision
from benchkit.errors import BenchkitError
from benchkit.progress import note, track
from benchkit.threads import map_ahead
from benchkit.training.objective import Objective
from benchkit.training.optimizer import learning_rate
from benchkit.training.phases import Phase
from benchkit.training.recipe import Schedule
from benchkit.training.state import Progress, load_state, save_state

SECONDS_BETWEEN_CHECKPOINTS = 10
VALUES_PER_PASS = 1 << 24


def seed_everything(seed: int) -> None:
    """A user's model may draw from any of the global generators."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@full_precision()
def train(model: nn.Module, phases: Sequence[Phase], seed: int, state_path: Path) -> Progress:
    """Train `model` in place, from the state at `state_path` if there is one."""
    progress = load_state(state_path, model, phases) if state_path.exists() else Progress()
    if progress.step:
        note(f"Resuming from step {progress.step} of {phases[progress.phase].name}.")
    model.train()
    for index in range(progress.phase, len(phases)):
        if index > progress.phase:
            progress.phase, progress.step = index, 0
        _run_phase(model, phases[index], seed, progress, state_path)
    model.eval()
    return progress


def _run_phase(model: nn.Module, phase: Phase, seed: int, progress: Progress, state_path: Path) -> None:
    name, schedule, objective, optimizer = phase
    per_epoch = math.ceil(len(objective) / schedule.batch_size)
    total = schedule.epochs * per_epoch
    order = _visits(len(objective), schedule, [seed, progress.phase], *divmod(progress.step, per_epoch))

    def diverged(what: str) -> BenchkitError:
        return BenchkitError(
            f"{what} NaN or infinite at step {progress.step + 1} of {name}, and the last good state is "
            f"{state_path}; lower optimizer.lr, or check the model"
        )

    save_state(state_path, model, phase, progress)
    saved = clock = time.monotonic()
    with closing(map_ahead(lambda visit: objective.read(*visit), order)) as examples:
        for step in track(range(progress.step, total), f"Training ({name})", total, progress.step):
            epoch, batch = divmod(step, per_epoch)
            size = min(schedule.batch_size, len(objective) - batch * schedule.batch_size)
            rng = np.random.default_rng([seed, progress.phase, step, 1])
            seed_everything(int(rng.integers(1 << 32)))

            optimizer.zero_grad()
            samples = (objective.draw(example, rng) for example in islice(examples, size))
            loss = _backpropagate(objective, samples, size)
            if not math.isfinite(loss):
                raise diverged("the loss became")
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(schedule.optimizer, group["part"], epoch, (step + 0.5) / total)
            optimizer.step()

            now = time.monotonic()
            due = now - saved > SECONDS_BETWEEN_CHECKPOINTS or step + 1 == total
            if due and not all(parameter.isfinite().all() for parameter in model.parameters()):
                raise diverged("a weight became")
            progress.advance(name, epoch, loss * size / len(objective), now - clock)
            clock = now
            if due:
                save_state(state_path, model, phase, progress)
                saved = time.monotonic()


def _visits(
    count: int, schedule: Schedule, seeds: list[int], first_epoch: int, first_batch: int
) -> Iterator[tuple[int, np.random.Generator]]:
    """The examples still to come, each with a generator for reading it."""
    for epoch in range(first_epoch, schedule.epochs):
        order = np.random.default_rng([*seeds, epoch, 2]).permutation(count).tolist()
        for index in order[first_batch * schedule.batch_size :] if epoch == first_epoch else order:
            yield index, np.random.default_rng([*seeds, epoch, 3, index])


def _backpropagate(objective: Objective, samples: Iterable[tuple[Tensor, ...]], batch_size: int) -> float:
    """Add up the gradient of the batch's mean loss, and return that loss."""
    total = 0.0
    for group in _stackable(samples):
        loss = objective.loss(*map(torch.cat, zip(*group, strict=True))) * (len(group) / batch_size)
        loss.backward()
        total += loss.item()
    return total


def _stackable(samples: Iterable[tuple[Tensor, ...]]) -> Iterator[list[tuple[Tensor, ...]]]:
    """Groups of samples with equal shapes. Large ones go as they come, so a batch never has to fit in memory."""
    groups: dict[tuple[torch.Size, ...], list[tuple[Tensor, ...]]] = {}
    waiting = 0
    for sample in samples:
        groups.setdefault(tuple(tensor.shape for tensor in sample), []).append(sample)
        waiting += sum(tensor.numel() for tensor in sample)
        if waiting >= VALUES_PER_PASS:
            yield from groups.values()
            groups, waiting = {}, 0
    yield from groups.values()
