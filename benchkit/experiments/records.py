"""What a run leaves in its folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from benchkit.data.dataset import Split
from benchkit.experiments.environment import Environment
from benchkit.imaging.encodings import InputKind
from benchkit.metrics.protocols import METRICS, PROTOCOLS
from benchkit.progress import skipping
from benchkit.storage import Fields, Stored

TRAINING_FILE = "training.json"
EVALUATIONS = "evaluations"

Origin = Literal["trained here", "re-scored", "no training", "outside outputs"]


class DatasetLabel(Fields):
    name: str
    fingerprint: str
    synthetic: bool
    partial: bool = False
    published_as: str | None = None

    def __str__(self) -> str:
        marks = ["synthetic"] * self.synthetic + ["partial"] * self.partial
        return f"{self.name} ({', '.join(marks)})" if marks else self.name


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
    """One set of weights, or of outside outputs, on one split. A report's tables and charts need nothing else."""

    method: str
    label: str = ""
    origin: Origin
    configuration: str
    code: str | None = None  # The digest of a user's model.
    model: dict[str, Any] = {}  # Its settings.
    parameters: int | None = None
    weights: str | None = None  # A released name or a path, unless they lie in this run's folder.
    outside_folder: str | None = None
    recipe: dict[str, Any] | None = None
    seed: int | None = None
    budget: Budget | None = None
    curve: dict[str, list[float]] = {}
    trained_on: str | None = None
    training_fingerprint: str | None = None
    ranked: bool  # False when the weights may have seen these images.
    dataset: DatasetLabel
    split: Split
    conversion: tuple[InputKind, InputKind] | None = None  # From the dataset's inputs to the weights'.
    scores: Scored
    environment: Environment
    folder: Path = Field(default=Path(), exclude=True)  # Where the run lies now.

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        protocols, count = self.scores.protocols, len(self.scores.images)
        if PROTOCOLS.keys() - protocols.keys() or not count:
            raise ValueError("it has no scores")
        for each in protocols.values():
            if any(metric not in each.mean or len(each.per_image.get(metric, ())) != count for metric in METRICS):
                raise ValueError("it lacks some scores")
        return self


def read_evaluation(path: Path) -> Evaluation:
    return Evaluation.read(path, "repeat its run to score it again").model_copy(update={"folder": path.parents[1]})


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
                evaluations.append(read_evaluation(path))
    return evaluations
