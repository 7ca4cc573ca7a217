"""Random changes to training pictures, drawn as plain numbers. `gather` carries them out.

The order of the draws is part of every run's result.
"""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from benchkit.training.recipe import Augment


class Span(NamedTuple):
    start: int
    length: int


Window = tuple[Span, Span]  # Its rows and its columns.


class Orientation(NamedTuple):
    flip: bool = False  # Left for right, and then
    turns: int = 0  # quarter turns against the clock.


class Tint(NamedTuple):
    brightness: float = 1
    saturation: float = 1


class Cut(NamedTuple):
    """A window of a picture, in some orientation."""

    picture: Tensor  # (3, H, W), of any sample type.
    window: Window
    orientation: Orientation

    @property
    def size(self) -> tuple[int, int]:
        rows, columns = self.window[::-1] if self.orientation.turns % 2 else self.window
        return rows.length, columns.length


def random_window(picture: Tensor, settings: Augment, rng: np.random.Generator) -> Window:
    def kept(side: int) -> int:
        return min(side, settings.patch or max(1, round(side * rng.uniform(settings.crop, 1))))

    square = kept(min(picture.shape[1:])) if settings.square else None

    def span(side: int) -> Span:
        length = square or kept(side)
        start = int(rng.integers(side - length + 1))
        most = min(settings.trim, length // 4)
        before, after = rng.integers(most + 1, size=2).tolist() if settings.trim else (0, 0)
        return Span(start + before, length - before - after)

    return span(picture.shape[1]), span(picture.shape[2])


def random_spots(window: Window, count: int, rng: np.random.Generator) -> np.ndarray:
    """(2, count): rows and columns of the whole picture, within the window."""
    return np.stack([span.start + rng.integers(span.length, size=count) for span in window])


def random_orientation(settings: Augment, rng: np.random.Generator) -> Orientation:
    return Orientation(settings.flip and rng.random() < 0.5, int(rng.integers(4)) if settings.turn else 0)


def random_tint(settings: Augment, rng: np.random.Generator) -> Tint:
    return Tint(*(1 + rng.uniform(-most, most) if most else 1 for most in (settings.brightness, settings.saturation)))
