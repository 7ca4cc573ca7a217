"""From stored pictures to the batch of each step."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchkit.data.stored_pictures import File
from benchkit.training.recipe import Schedule

CACHE_BYTES = 1 << 30
VALUES_PER_PASS = 1 << 24

Group = tuple[Tensor, ...]  # Samples of equal shapes, joined along a leading axis.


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
    return (tuple(map(torch.cat, zip(*alike, strict=True))) for alike in _stackable(samples))


def _stackable(samples: Iterable[Group]) -> Iterator[list[Group]]:
    """Groups of samples with equal shapes. Large ones go as they come, so a batch never has to fit in memory."""
    groups: dict[tuple[torch.Size, ...], list[Group]] = {}
    waiting = 0
    for sample in samples:
        groups.setdefault(tuple(tensor.shape for tensor in sample), []).append(sample)
        waiting += sum(tensor.numel() for tensor in sample)
        if waiting >= VALUES_PER_PASS:
            yield from groups.values()
            groups, waiting = {}, 0
    yield from groups.values()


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
