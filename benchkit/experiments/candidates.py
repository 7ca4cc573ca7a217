"""Models that are ready to be scored: trained here, loaded, or in no need of training."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from benchkit.data.dataset import Dataset
from benchkit.data.operators import open_operator_data
from benchkit.experiments.environment import describe_environment
from benchkit.imaging.input_kind import InputKind
from benchkit.models.catalog import Method, find_method
from benchkit.models.users_code import code_digest
from benchkit.models.weights import Provenance, load_weights, save_weights
from benchkit.progress import note
from benchkit.records.runs import (
    TRAINING_FILE,
    WEIGHTS_FILE,
    Budget,
    DatasetLabel,
    Origin,
    Split,
    Training,
    read_training,
)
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
    provenance = Provenance(method=method.name, code=code_digest(method, model), model=dict(settings), input=kind)
    configuration = digest([method.name, settings, provenance.code])
    label = " ".join(f"model.{name}={value}" for name, value in settings.items())
    folder = runs / folder_name(method.name, configuration[:8])
    return Candidate(
        model,
        provenance,
        "no training",
        label,
        configuration,
        folder,
    )


def loaded(method: Method, source: str, settings: Mapping[str, Any], runs: Path) -> Candidate:
    """A run's weights keep its row only with the code and the settings that trained them."""
    model, stored, sha256 = load_weights(method, source, settings)
    provenance = stored.model_copy(update={"method": method.name, "code": code_digest(method, model)})
    path = Path(source).resolve()
    weights, home = (
        source if source in method.weights else str(path),
        path.parent if path.name == WEIGHTS_FILE else path,
    )
    if source not in method.weights and not settings and provenance == stored and (home / TRAINING_FILE).is_file():
        training, is_here = read_training(home), (runs / home.name).resolve() == home
        folder = runs / (home.name if is_here else folder_name(home.name, sha256[:8]))
        label, configuration = training.label, training.configuration
        return Candidate(
            model, provenance, "trained here", label, configuration, folder, None if is_here else weights, training
        )
    label = " ".join([Path(source).name, *(f"model.{name}={value}" for name, value in settings.items())])
    configuration = digest([method.name, provenance.code, sha256, settings])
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
        code=code_digest(method, model),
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
    configuration = digest([method.name, provenance.code or [], recipe.essentials(), *data])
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
