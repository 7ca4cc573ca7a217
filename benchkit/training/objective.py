"""What the training loop asks of a way to train."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from torch import Tensor

CACHE_BYTES = 1 << 30


class Objective(Protocol):
    def __len__(self) -> int:
        """Examples in an epoch."""

    def read(self, index: int) -> Any:
        """Load an example. This runs ahead on other threads, so it uses no randomness and little PyTorch."""

    def draw(self, example: Any, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """A random sample of an example: tensors with a leading batch axis of 1."""

    def loss(self, *batch: Tensor) -> Tensor:
        """The mean loss of samples of equal shapes, joined along that axis."""


def remembering(read: Callable[[int], tuple[Tensor, ...]]) -> Callable[[int], tuple[Tensor, ...]]:
    """Keep the first CACHE_BYTES read. Under shuffling, evicting old entries would gain nothing."""
    kept: dict[int, tuple[Tensor, ...]] = {}
    room = CACHE_BYTES

    def cached(index: int) -> tuple[Tensor, ...]:
        nonlocal room
        if index in kept:
            return kept[index]
        tensors = read(index)
        if (size := sum(tensor.nbytes for tensor in tensors)) <= room:
            room -= size
            kept[index] = tensors
        return tensors

    return cached
