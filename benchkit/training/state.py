"""What a training needs in order to resume."""

import io
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from benchkit.errors import BenchkitError
from benchkit.models.checkpoints import read_tensors
from benchkit.records.stored import FORMAT_VERSION, check_version
from benchkit.storage import write_file
from benchkit.training.objective import Objective
from benchkit.training.phases import Phases

_REMEDY = "move it away to train from the start"


@dataclass
class Progress:
    phase: int = 0
    step: int = 0  # Finished in this phase.
    steps: int = 0  # Finished in all.
    seconds: float = 0
    machine: str = ""  # The one at work now.
    machines: list[str] = field(default_factory=list)  # Those that the seconds were spent on.
    curve: dict[str, list[float]] = field(default_factory=dict)  # Each phase's mean loss by epoch.
    traces: dict[str, dict[int, float]] = field(default_factory=dict)  # As in `Training`.

    def trace(self, tag: str, epoch: int, share: float) -> None:
        values = self.traces.setdefault(tag, {})
        values[epoch + 1] = values.get(epoch + 1, 0) + share

    def advance(self, phase_name: str, epoch: int, share_of_loss: float) -> None:
        losses = self.curve.setdefault(phase_name, [])
        if epoch == len(losses):
            losses.append(0.0)
        losses[epoch] += share_of_loss
        self.step += 1
        self.steps += 1

    def spend(self, seconds: float) -> None:
        self.seconds += seconds
        self.machines += [self.machine] * (self.machine not in self.machines)


def save_state(path: Path, objective: Objective, progress: Progress) -> None:
    parts = {name: part.state_dict() for name, part in objective.state.items()}
    content = io.BytesIO()  # Given a file, PyTorch would hide a full disk behind an error of its own.
    torch.save({"format_version": FORMAT_VERSION, "progress": asdict(progress), **parts}, content)
    write_file(path, content.getvalue())


def resume(path: Path, phases: Phases) -> Progress:
    """Restore the phase that was under way, if any was."""
    if not path.exists():
        return Progress()
    state = read_tensors(path, _REMEDY)
    check_version(state.get("format_version"), path)
    try:
        state = _from_format_1(state) if state["format_version"] == 1 else state
        progress = Progress(**state["progress"])
        for name, part in list(phases.values())[progress.phase].state.items():
            part.load_state_dict(state[name])
    except (LookupError, RuntimeError, TypeError, ValueError):
        raise BenchkitError(f"{path} is not this run's state; {_REMEDY}") from None
    return progress


def _from_format_1(state: Mapping[str, Any]) -> dict[str, Any]:
    """One optimizer moved the model and, in its last group, any critic."""

    def optimizer(groups: list[dict[str, Any]]) -> dict[str, Any]:
        own = {index for group in groups for index in group["params"]}
        return {"param_groups": groups, "state": {i: v for i, v in state["optimizer"]["state"].items() if i in own}}

    groups = state["optimizer"]["param_groups"]
    count = len(groups) - bool(state["critic"])
    return {**state, "model optimizer": optimizer(groups[:count]), "critic optimizer": optimizer(groups[count:])}
