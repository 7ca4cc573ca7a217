"""From stored pictures to the batch of each step."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from benchkit.training.recipe import Schedule

VALUES_PER_PASS = 1 << 24

Group = tuple[Tensor, ...]  # Samples of equal shapes, joined along a leading axis.
Sample = TypeVar("Sample")


class Batch(NamedTuple):
    groups: Iterable[Group]  # Made as they are asked for, and only once.
    size: int  # Of all of them together.
    epoch: int
    progress: float  # From 0 to 1 over the phase.


def visits(
    count: int, schedule: Schedule, seeds: list[int], first_epoch: int, first_batch: int
) -> Iterator[tuple[int, np.random.Generator]]:
    """The examples still to come, each with a generator for reading it."""
    for epoch in range(first_epoch, schedule.epochs):
        order = np.random.default_rng([*seeds, epoch, 2]).permutation(count).tolist()
        for index in order[first_batch * schedule.batch_size :] if epoch == first_epoch else order:
            yield index, np.random.default_rng([*seeds, epoch, 3, index])


def grouped(samples: Iterable[Group]) -> Iterator[Group]:
    def measure(sample: Group) -> tuple[Hashable, int]:
        return tuple(tensor.shape for tensor in sample), sum(tensor.numel() for tensor in sample)

    return (tuple(map(torch.cat, zip(*each, strict=True))) for each in alike(samples, measure))


def alike(samples: Iterable[Sample], measure: Callable[[Sample], tuple[Hashable, int]]) -> Iterator[list[Sample]]:
    """Groups of samples with equal shapes. Large ones go as they come, so a batch never has to fit in memory.

    `measure` gives a sample's shapes and its count of values.
    """
    groups: dict[Hashable, list[Sample]] = {}
    waiting = 0
    for sample in samples:
        shapes, values = measure(sample)
        groups.setdefault(shapes, []).append(sample)
        waiting += values
        if waiting >= VALUES_PER_PASS:
            yield from groups.values()
            groups, waiting = {}, 0
    yield from groups.values()
