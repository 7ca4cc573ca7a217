"""Models that are ready to be scored: trained here, loaded, or in no need of training."""

import ast
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from benchkit.data.dataset import Dataset, Split
from benchkit.data.operators import open_operator_data
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.records import TRAINING_FILE, Budget, DatasetLabel, Origin, Training, read_training
from benchkit.imaging.encodings import InputKind
from benchkit.models.catalog import Method, find_method
from benchkit.models.weights import WEIGHTS_FILE, Provenance, load_weights, save_weights
from benchkit.progress import note
from benchkit.storage import digest, exclusive, folder_name
from benchkit.training.loop import seed_everything, train
from benchkit.training.objective import Setup
from benchkit.training.phases import plan_phases
from benchkit.training.recipe import Recipe

STATE_FILE = "state.pt"


class Candidate(NamedTuple):
    model: nn.Module
    provenance: Provenance
    origin: Origin
    label: str
    configuration: str
    folder: Path
    weights: str | None = None  # Their source, unless they lie in the folder.
    training: Training | None = None
    recipe: Recipe | None = None  # While it is still to be trained.


def label_dataset(dataset: Dataset) -> DatasetLabel:
    return DatasetLabel(**dataset.manifest.model_dump(include=set(DatasetLabel.model_fields)))


def untrained(method: Method, settings: Mapping[str, Any], dataset: Dataset, runs: Path) -> Candidate:
    """A method without parameters works on sRGB, at the exposure that it is given."""
    held = dataset.manifest.input
    kind = held if held.encoding == "xyz" else InputKind(exposure=held.exposure)
    model = method.build(settings).eval()
    configuration = digest([method.name, settings, _users_code(method, model)])
    label = " ".join(f"model.{name}={value}" for name, value in settings.items())
    folder = runs / folder_name(method.name, configuration[:8])
    return Candidate(
        model,
        Provenance(method=method.name, model=dict(settings), input=kind),
        "no training",
        label,
        configuration,
        folder,
    )


def loaded(method: Method, source: str, settings: Mapping[str, Any], runs: Path) -> Candidate:
    model, provenance, sha256 = load_weights(method, source, settings)
    path = Path(source).resolve()
    weights = source if source in method.weights else str(path)
    if source not in method.weights and not settings:
        folder = path.parent if path.name == WEIGHTS_FILE else path
        if (folder / TRAINING_FILE).is_file():
            training = read_training(folder)
            label, configuration, own = training.label, training.configuration, runs / folder.name
            elsewhere = None if own.resolve() == folder else weights
            return Candidate(model, provenance, "trained here", label, configuration, own, elsewhere, training)
    label = " ".join([Path(source).name, *(f"model.{name}={value}" for name, value in settings.items())])
    configuration = digest([method.name, sha256, settings])
    folder = runs / folder_name(method.name, Path(source).stem, configuration[:8])
    return Candidate(model, provenance, "re-scored", label, configuration, folder, weights)


def fresh(
    method: Method, label: str, recipe: Recipe, seed: int, dataset: Dataset, split: Split, runs: Path
) -> Candidate:
    """The start of a training, and the folder that its recipe, seed and data identify."""
    seed_everything(seed)
    model = method.build(recipe.model)
    provenance = Provenance(
        method=method.name,
        model=recipe.model,
        input=dataset.manifest.input,
        trained_on=dataset.manifest.name,
        training_fingerprint=dataset.training_fingerprint(split),
    )
    data = [provenance.training_fingerprint]
    if recipe.objective == "unpaired":
        data.append(dataset.unpaired_fingerprint(split))
    if recipe.operators and recipe.operators.data:
        data.append(open_operator_data(recipe.operators.data).manifest.fingerprint)
    configuration = digest([method.name, _users_code(method, model), recipe.essentials(), *data])
    ending = f"seed{seed}-{configuration[:10]}"
    folder = next(runs.glob(f"[!.]*-{ending}"), runs / folder_name(method.name, label.split()[0], ending))
    return Candidate(model, provenance, "trained here", label, configuration, folder, recipe=recipe)


def trained(start: Candidate, seed: int, dataset: Dataset, split: Split, device: torch.device, wait: bool) -> Candidate:
    """Train a fresh candidate, or resume or reuse its training."""
    assert start.recipe is not None
    model, folder = start.model.to(device), start.folder
    with exclusive(folder, wait):
        if (folder / WEIGHTS_FILE).exists() and (folder / TRAINING_FILE).exists():
            note(f"Reusing the finished training in {folder}.")
        else:
            phases = plan_phases(Setup(model, start.recipe, dataset, split, device))
            record = Training(
                method=start.provenance.method,
                label=start.label,
                recipe=start.recipe.model_dump(mode="json") | {"dataset": dataset.manifest.name},
                configuration=start.configuration,
                seed=seed,
                dataset=label_dataset(dataset),
                split=split,
                environment=describe_environment(device),
            )
            record.save(folder / TRAINING_FILE)
            progress = train(model, phases, seed, folder / STATE_FILE)
            budget = Budget(steps=progress.steps, seconds=progress.seconds)
            record.model_copy(update={"budget": budget, "curve": progress.curve}).save(folder / TRAINING_FILE)
            save_weights(folder / WEIGHTS_FILE, model, start.provenance)  # Last: it marks the run as finished.
    return loaded(find_method(start.provenance.method), str(folder.resolve()), {}, folder.parent)


def _users_code(method: Method, model: nn.Module) -> list[str]:
    """The code behind a user's model, less comments and layout, so that an edit never reuses stale weights."""
    if not method.is_users:
        return []
    owners = {inspect.getmodule(part) for part in (method.load_factory(), *map(type, model.modules()))}
    sources = (
        Path(inspect.getfile(owner)).read_bytes()
        for owner in owners
        if owner and str(owner.__file__).endswith(".py") and owner.__name__.split(".")[0] not in ("torch", "benchkit")
    )
    return sorted(ast.unparse(ast.parse(source)) for source in sources)
