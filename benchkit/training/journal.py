"""What the steps saw. It stays on the device until it is asked for, since reading it means waiting for them all."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from benchkit.training.state import Progress


class Entry(NamedTuple):
    epoch: int
    share: float  # Of its epoch.
    seen: Mapping[str, float | Tensor]
    scores: Mapping[str, float] | None  # Of validation, if the step ends an epoch.


class Journal:
    def __init__(self, phase: str, progress: Progress, after_epoch: Callable[[], object]) -> None:
        self.phase, self.progress, self.after_epoch = phase, progress, after_epoch
        self.unread: list[Entry] = []

    def read(self) -> bool:
        """Advance the progress over the unread steps. False if it stopped before one whose loss is not finite."""
        entries, self.unread = self.unread, []
        tensors = [value for entry in entries for value in entry.seen.values() if isinstance(value, Tensor)]
        numbers = iter(torch.stack(tensors).tolist() if tensors else ())
        for epoch, share, seen, scores in entries:
            values = {tag: next(numbers) if isinstance(value, Tensor) else value for tag, value in seen.items()}
            if not math.isfinite(values["loss"]):
                return False
            self.progress.advance(self.phase, epoch, values["loss"] * share)
            for tag, value in values.items():
                self.progress.trace(f"{self.phase}/{tag}", epoch, value * share)
            if scores is not None:
                for metric, score in scores.items():
                    self.progress.trace(f"validation/{metric}", epoch, score)
                self.after_epoch()
        return True
