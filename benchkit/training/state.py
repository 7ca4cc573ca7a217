"""What a training needs in order to resume."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import nn

from benchkit.errors import BenchkitError
from benchkit.models.checkpoints import read_tensors
from benchkit.storage import replacing
from benchkit.training.phases import Phase

FORMAT_VERSION = 1
_REMEDY = "delete it to train from the start"


@dataclass
class Progress:
    phase: int = 0
    step: int = 0  # Finished in this phase.
    steps: int = 0  # Finished in all.
    seconds: float = 0
    curve: dict[str, list[float]] = field(default_factory=dict)  # Each phase's mean loss by epoch.

    def advance(self, phase_name: str, epoch: int, share_of_loss: float, seconds: float) -> None:
        losses = self.curve.setdefault(phase_name, [])
        if epoch == len(losses):
            losses.append(0.0)
        losses[epoch] += share_of_loss
        self.step += 1
        self.steps += 1
        self.seconds += seconds


def save_state(path: Path, model: nn.Module, phase: Phase, progress: Progress) -> None:
    state = {
        "format_version": FORMAT_VERSION,
        "model": model.state_dict(),
        "optimizer": phase.optimizer.state_dict(),
        "critic": phase.objective.critic and phase.objective.critic.state_dict(),
        "progress": asdict(progress),
    }
    with replacing(path) as temporary, temporary.open("wb") as file:
        torch.save(state, file)


def load_state(path: Path, model: nn.Module, phases: Sequence[Phase]) -> Progress:
    """Restore the model, and the optimizer and critic of the phase that was under way."""
    state = read_tensors(path, _REMEDY)
    if state.get("format_version", 0) > FORMAT_VERSION:
        raise BenchkitError(f"{path} was written by a newer benchkit; upgrade to resume it")
    try:
        progress = Progress(**state["progress"])
        model.load_state_dict(state["model"])
        phase = phases[progress.phase]
        phase.optimizer.load_state_dict(state["optimizer"])
        if phase.objective.critic:
            phase.objective.critic.load_state_dict(state["critic"])
    except (LookupError, RuntimeError, TypeError, ValueError):
        raise BenchkitError(f"{path} is not this run's state; {_REMEDY}") from None
    return progress
