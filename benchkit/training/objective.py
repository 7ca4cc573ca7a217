"""What the training loop asks of a way to train."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from benchkit.data.stored_pictures import File

CACHE_BYTES = 1 << 30


class Objective(Protocol):
    def __len__(self) -> int:
        """Examples in an epoch."""

    def read(self, index: int, rng: np.random.Generator) -> Any:
        """Load an example. This runs ahead on other threads, so it should use little PyTorch."""

    def draw(self, example: Any, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """A random sample of an example: tensors with a leading batch axis of 1."""

    def loss(self, *batch: Tensor) -> Tensor:
        """The mean loss of samples of equal shapes, joined along that axis."""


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
