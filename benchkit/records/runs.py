"""What a run leaves in its folder."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from benchkit.errors import BenchkitError
from benchkit.imaging.input_kind import InputKind
from benchkit.progress import skipping
from benchkit.records.environment import Environment
from benchkit.records.stored import Stored
from benchkit.storage import Fields

TRAINING_FILE = "training.json"
WEIGHTS_FILE = "weights.safetensors"
STATE_FILE = "state.pt"
NAME_FILE = "name.json"
EVALUATIONS = "evaluations"
NOTHING = "none"  # What a user declares as `trained_on` for a method that learned from no pictures.

HeldOut = Literal["test", "val"]
Split = Literal["test", "val", "all", "train"]  # The last two are scored in folds: with the test pairs, or without.
Origin = Literal["trained here", "re-scored", "no training", "outside outputs"]


class DatasetLabel(Fields):
    name: str
    fingerprint: str
    synthetic: bool
    partial: bool = False
    published_as: str | None = None
    published_split: bool = False  # Its test pairs are its publisher's choice, even if it is partial.
    augmented: bool = False  # Its training pairs include further renderings of their inputs.

    def __str__(self) -> str:
        marks = ["synthetic"] * self.synthetic + ["partial"] * self.partial + ["augmented"] * self.augmented
        return f"{self.name} ({', '.join(marks)})" if marks else self.name


class Lesson(Fields):
    """A training that weights went through, as in `Provenance`."""

    trained_on: str | None = None
    training_fingerprint: str | None = None
    declared: bool = False


class Provenance(Stored):
    """Kept in the header of a weights file. None stands for what a bare state dict does not say."""

    method: str
    code: str | None = None  # Of the model, as `records.identity` names it.
    model: dict[str, Any] = {}
    seed: int | None = None  # That the model was made with.
    input: InputKind | None = None
    trained_on: str | None = None
    training_fingerprint: str | None = None
    declared: bool = False  # Whether those two are only a user's word.
    earlier: list[Lesson] = []  # Of the weights that these started from.
    tensors: str | None = None  # Their digest, in a file of format 2.

    @property
    def lessons(self) -> list[Lesson]:
        return [*self.earlier, Lesson.model_validate(self, from_attributes=True)]


class Budget(Fields):
    steps: int
    seconds: float
    machines: list[str] = []  # Those that the seconds were spent on: several, if it was resumed elsewhere.


class Training(Stored):
    """Written when a training starts, and again with its budget and curve when it has finished."""

    method: str
    label: str
    recipe: dict[str, Any]
    decided: dict[str, float] = {}  # Those of its settings that the training pairs chose.
    configuration: str  # Equal for trainings that differ only in their seed.
    code: str | None = None  # Of the loop and the objective, as `records.identity` names it.
    seed: int
    dataset: DatasetLabel
    split: Split
    environment: Environment
    budget: Budget | None = None
    curve: dict[str, list[float]] = {}
    # By tag, and then by epoch from 1: PHASE/loss, PHASE/TERM (unweighted), PHASE/rate and validation/METRIC.
    traces: dict[str, dict[int, float]] = {}
    kept_epoch: int | None = None  # That of the weights, if validation chose it.
    init: str | None = None  # The weights that it started from, as they were named.

    @classmethod
    def from_format_1(cls, content: dict[str, Any]) -> dict[str, Any]:
        return _with_machine(content)


class Name(Stored):
    """What a user calls a run. It lies beside the other records, as it is no part of the run's identity."""

    name: str
    configuration: str
    design: str  # Equal for runs that differ only in their seed and their data, which may share a name.
    data: str  # Equal for runs that are scored on the same pairs.

    @classmethod
    def of(cls, run: Path) -> Self:
        return cls.read(run / NAME_FILE, "repeat the `benchkit run` with its --name")


class ProtocolScores(Fields):
    """The metrics that were asked for. Any other is simply absent."""

    version: int
    mean: dict[str, float | None]
    per_image: dict[str, list[float | None]]  # In the order of `Scored.images`.
    per_group: dict[str, dict[str, float]] = {}  # Of a metric that no single image has, by `Scored.group_names`.


class UsersMetric(Fields):
    """All that a report needs of it, so that none imports it."""

    code: str  # As `records.identity` names it.
    higher_is_better: bool | None  # None if its user has not said.


class Scored(Fields):
    images: list[str]
    protocols: dict[str, ProtocolScores]
    lpips_missing: str | None  # The reason.
    code: str | None = None  # Of the metrics, if they were edited.
    users_metrics: dict[str, UsersMetric] = {}
    has_targets: bool = True
    group_names: list[str] = []  # Each image's, if they are in groups.
    # Where PSNR was not asked for, each output's all the same, against black if it has no target. It is no score:
    # it tells whether outputs made later are the same ones.
    witness: list[float] = []

    def psnrs(self, protocol: str = "standard") -> list[float]:
        """For each image, as scored or else as witnessed."""
        return [each or 0 for each in self.protocols[protocol].per_image.get("psnr", self.witness)]


class Evaluation(Stored):
    """One set of weights, or of outside outputs, on one split. A report's tables and charts need nothing else."""

    method: str
    label: str = ""
    origin: Origin
    configuration: str
    code: str | None = None  # Of the model, as `records.identity` names it.
    training_code: str | None = None
    model: dict[str, Any] = {}  # Its settings.
    parameters: int | None = None
    multiply_adds: dict[str, int] = {}  # For one picture, by its size, as in "256x256".
    weights: str | None = None  # A released name or a path, unless they lie in this run's folder.
    outside_folder: str | None = None
    recipe: dict[str, Any] | None = None
    decided: dict[str, float] = {}
    seed: int | None = None
    budget: Budget | None = None
    curve: dict[str, list[float]] = {}
    trained_on: str | None = None
    training_fingerprint: str | None = None
    declared: bool = False  # Whether `trained_on` is only a user's word.
    earlier: list[Lesson] = []
    ranked: bool  # False when the weights may have seen these images.
    overlapping: list[str] = []  # Those of their training datasets that are known to show some.
    # Of the scored pairs, how many share a picture with the dataset's own training pairs; and for each, a number
    # that those of one target, scene or group have in common. Format 1 recorded neither.
    overlap: int | None = None
    groups: list[int] | None = None
    dataset: DatasetLabel
    split: Split
    folds: list[int] | None = None  # For each image, which of the run's `fold_folder`s has the weights that made it.
    conversion: tuple[InputKind, InputKind] | None = None  # From the dataset's inputs to the weights'.
    scores: Scored
    untouched_psnr: float | None = None  # What `identity` scores, under the standard protocol.
    environment: Environment
    folder: Path = Field(default=Path(), exclude=True)  # Where the run lies now.
    name: str | None = Field(default=None, exclude=True)  # The `Name` in that folder.

    @property
    def file(self) -> Path:
        return evaluation_path(self.folder, self.dataset.fingerprint, self.split)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        columns = [column for each in self.scores.protocols.values() for column in each.per_image.values()]
        if not self.scores.images or {*map(len, [*columns, self.groups or self.scores.images])} != {
            len(self.scores.images)
        }:
            raise ValueError("it lacks some scores")
        return self

    @classmethod
    def from_format_1(cls, content: dict[str, Any]) -> dict[str, Any]:
        if content["origin"] == "outside outputs":  # They were ranked on nobody's word.
            content["ranked"] = False
        if content["dataset"]["synthetic"] and content["dataset"]["name"] == "demo-synthetic":
            photos = [name.partition("-")[0] for name in content["scores"]["images"]]
            content["groups"] = [photos.index(photo) for photo in photos]
        return _with_machine(content)


def _with_machine(content: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has one environment in each record. An evaluation's stands in only where its training's is gone."""
    if content.get("budget"):
        content["budget"]["machines"] = [Environment(**content["environment"]).machine]
    return content


def evaluation_path(run: Path, fingerprint: str, split: Split) -> Path:
    return run / EVALUATIONS / f"{split}-{fingerprint[:10]}.json"


def fold_folder(run: Path, fold: int) -> Path:
    """A training of its own, with a record and weights. Folds count from 1."""
    return run / f"fold-{fold}"


def read_evaluation(path: Path) -> Evaluation:
    remedy = "repeat the `benchkit run` or `score` that made it"
    evaluation, run = Evaluation.read(path, remedy), path.parents[1]
    budget = evaluation.budget
    if budget and evaluation.format_version == 1:
        with suppress(FileNotFoundError, BenchkitError):
            budget = read_training(run).budget or budget
    name = None
    with suppress(FileNotFoundError, BenchkitError):  # `list runs` tells of damage. The scores do not depend on it.
        name = Name.of(run).name
    return evaluation.model_copy(update={"folder": run, "budget": budget, "name": name})


def read_training(folder: Path) -> Training:
    return Training.read(folder / TRAINING_FILE, "move it away and repeat the run")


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
