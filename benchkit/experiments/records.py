"""What a run leaves in its folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from benchkit.data.dataset import Split
from benchkit.experiments.environment import Environment
from benchkit.imaging.encodings import InputKind
from benchkit.progress import skipping
from benchkit.storage import Fields, Stored

TRAINING_FILE = "training.json"
EVALUATIONS = "evaluations"

Origin = Literal["trained here", "re-scored", "no training"]


class DatasetLabel(Fields):
    name: str
    fingerprint: str
    synthetic: bool

    def __str__(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name


class Budget(Fields):
    steps: int
    seconds: float


class Training(Stored):
    """Written when a training starts, and again with its budget and curve when it has finished."""

    method: str
    label: str
    recipe: dict[str, Any]
    configuration: str  # Equal for trainings that differ only in their seed.
    seed: int
    dataset: DatasetLabel
    split: Split
    environment: Environment
    budget: Budget | None = None
    curve: dict[str, list[float]] = {}


class ProtocolScores(Fields):
    version: int
    mean: dict[str, float | None]
    per_image: dict[str, list[float | None]]  # In the order of `Scored.images`.


class Scored(Fields):
    images: list[str]
    protocols: dict[str, ProtocolScores]
    lpips_missing: str | None  # The reason.


class Evaluation(Stored):
    """One set of weights on one split. A report needs nothing else."""

    method: str
    label: str
    origin: Origin
    configuration: str
    seed: int | None
    budget: Budget | None
    parameters: int
    trained_on: str | None
    ranked: bool  # False when the weights may have seen these images.
    dataset: DatasetLabel
    split: Split
    conversion: tuple[InputKind, InputKind] | None  # From the dataset's inputs to the weights'.
    scores: Scored
    environment: Environment


def read_training(folder: Path) -> Training:
    return Training.read(folder / TRAINING_FILE, "delete it and repeat the run")


def run_folders(runs: Path) -> list[Path]:
    return sorted(runs.glob("[!.]*/"))


def read_evaluations(folders: Iterable[Path]) -> list[Evaluation]:
    """Every readable evaluation of these runs; any other is named and skipped."""
    evaluations = []
    for folder in folders:
        for path in sorted(folder.glob(f"{EVALUATIONS}/[!.]*.json")):
            with skipping():
                evaluations.append(Evaluation.read(path, "repeat its run to score it again"))
    return evaluations
