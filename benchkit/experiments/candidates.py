"""Models to be scored, with all that their row will say. `trainings` makes those that are trained here."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from benchkit.data.dataset import Dataset
from benchkit.errors import UsageError
from benchkit.imaging.input_kind import InputKind
from benchkit.models.catalog import Method, count_parameters
from benchkit.models.weights import build_noting_loads, load_weights
from benchkit.progress import printable
from benchkit.records.renamed import as_identified
from benchkit.records.runs import (
    TRAINING_FILE,
    WEIGHTS_FILE,
    DatasetLabel,
    Origin,
    Provenance,
    Training,
    read_training,
)
from benchkit.seeds import seeded
from benchkit.storage import digest, folder_name
from benchkit.training.recipe import Recipe


class Candidate(NamedTuple):
    module: nn.Module
    provenance: Provenance
    origin: Origin
    label: str
    configuration: str
    folder: Path
    weights: str | None = None  # Their source, unless they lie in the folder.
    training: Training | None = None
    recipe: Recipe | None = None  # While it is still to be trained.
    decided: Mapping[str, float] = {}  # Its settings that the training pairs chose.
    init: str | None = None  # The weights that its training starts from.
    folds: Sequence[tuple["Candidate", Dataset]] = ()  # Each scores the test split of its own view of the dataset.


def label_dataset(dataset: Dataset) -> DatasetLabel:
    return DatasetLabel.model_validate(dataset.manifest, from_attributes=True)


def _spelled(settings: Mapping[str, Any]) -> list[str]:
    return [f"model.{name}={value}" for name, value in settings.items()]


def as_shown(held: InputKind) -> InputKind:
    """What a method without parameters works on: sRGB, at the exposure that it is given."""
    return held if held.encoding == "xyz" else InputKind(exposure=held.exposure)


def untrained(method: Method, settings: Mapping[str, Any], dataset: Dataset, runs: Path) -> Candidate:
    with seeded(0):
        module, loads = build_noting_loads(method, settings)
    if count_parameters(module):
        raise UsageError(f"{method.name} has parameters but no recipe to train them; add one to its card, or --weights")
    settings, kind = method.essential(settings), as_shown(dataset.manifest.input)
    provenance = Provenance(method=method.name, code=method.code(module), model=settings, input=kind)
    configuration = digest([method.name, settings, provenance.code, *(each.sha256 for each in loads)])
    folder, label = runs / folder_name(method.name, configuration[:8]), " ".join(_spelled(settings))
    return Candidate(module, provenance, "re-scored" if loads else "no training", label, configuration, folder)


def loaded(method: Method, source: str, settings: Mapping[str, Any], runs: Path) -> Candidate:
    """A run's weights keep its row only with the code and the settings that trained them."""
    module, provenance, sha256, changes, has_its_code, release = load_weights(method, source, settings)
    path, is_released = Path(source).resolve(), source in method.weights
    weights = source if is_released else printable(path)
    run = path.parent if path.name == WEIGHTS_FILE else path
    if not is_released and has_its_code and not changes and (run / TRAINING_FILE).is_file():
        training, folder = read_training(run), runs / run.name
        own = Candidate(
            module, provenance, "trained here", training.label, training.configuration, folder, None, training
        )
        elsewhere = own._replace(folder=runs / folder_name(run.name, sha256[:8]), weights=weights)
        return own if folder.resolve() == run else elsewhere
    label = printable(" ".join([release or Path(source).name, *_spelled(changes)]))
    known_as, _ = as_identified(method.name, {"model": provenance.model})
    configuration = digest([known_as, provenance.code, sha256, changes])
    folder = run_folder(runs, method.name, release or Path(source).stem, configuration[:8])
    return Candidate(module, provenance, "re-scored", label, configuration, folder, weights)


def run_folder(runs: Path, method: str, label: str, ending: str) -> Path:
    """Its ending identifies a run, whatever it was called when it was first made."""
    return next(runs.glob(f"[!.]*-{ending}"), runs / folder_name(method, label, ending))
