"""A training: which run it is, and starting, resuming or reusing it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from benchkit.data.dataset import Dataset
from benchkit.data.operators import open_operator_data
from benchkit.errors import BenchkitError
from benchkit.experiments.candidates import Candidate, label_dataset, run_folder
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.evaluate import check_scorable
from benchkit.models.adapter import as_model
from benchkit.models.catalog import Method, find_method
from benchkit.models.weights import build_noting_loads, check_weights_ours, load_weights, save_weights
from benchkit.progress import note
from benchkit.records.runs import (
    STATE_FILE,
    TRAINING_FILE,
    WEIGHTS_FILE,
    Budget,
    Provenance,
    Split,
    Training,
    read_evaluations,
    read_training,
)
from benchkit.seeds import seed_everything
from benchkit.storage import digest, exclusive, folder_name
from benchkit.training.decisions import decide
from benchkit.training.loop import train
from benchkit.training.objective import Setup
from benchkit.training.phases import plan_phases, training_code
from benchkit.training.recipe import Recipe
from benchkit.training.state import resume


def fresh(
    method: Method, label: str, recipe: Recipe, seed: int, dataset: Dataset, split: Split, runs: Path
) -> Candidate:
    """The start of a training, and the folder that its code, recipe, seed and data identify."""
    seed_everything(seed)
    module, started_from = build_noting_loads(method, recipe.model)
    recipe, decided = decide(recipe, dataset, split, module if method.is_users else None)
    pairs = dataset.training_fingerprint(split)
    provenance = Provenance(
        method=method.name,
        code=method.code(module),
        model=recipe.model,
        seed=seed,
        input=dataset.manifest.input,
        trained_on=dataset.manifest.name,
        training_fingerprint=digest([pairs, started_from]) if started_from else pairs,  # Then it matches no dataset.
    )
    facts = [provenance.training_fingerprint, training_code(recipe)]
    if recipe.objective == "unpaired":
        facts.append(dataset.unpaired_fingerprint(split))
    if recipe.operators and recipe.operators.data:
        facts.append(open_operator_data(recipe.operators.data).without_scored(dataset, split).manifest.fingerprint)
    if method.is_users and any(map(recipe.loss.get, getattr(module, "penalty_names", ()))):
        facts.append("penalised")  # Runs of format 1 were trained without a user's regularisers.

    def identify(settings: dict[str, Any]) -> str:
        return digest([method.name, provenance.code or [], settings, *filter(None, facts)])

    configuration = identify(recipe.essentials())
    for seeds in (f"seed{seed}", "seed*"):  # This very training, or else its other seeds.
        if any(runs.glob(f"[!.]*-{seeds}-{configuration[:10]}")):
            break
        if stored := _as_stored(
            method, recipe, identify, runs.glob(f"{folder_name(method.name)}-*-{seeds}-*/{TRAINING_FILE}")
        ):
            recipe, configuration = stored, identify(stored.stated())
            break
    folder = run_folder(runs, method.name, label.split()[0], f"seed{seed}-{configuration[:10]}")
    return Candidate(module, provenance, "trained here", label, configuration, folder, recipe=recipe, decided=decided)


def _as_stored(
    method: Method, recipe: Recipe, identify: Callable[[dict[str, Any]], str], records: Iterable[Path]
) -> Recipe | None:
    """Format 1 identified a run by its recipe as spelled. The same recipe goes on under the spelling found there."""
    essentials = recipe.essentials()
    for path in sorted(records):
        with suppress(BenchkitError, ValueError):
            stored, its_essentials, configuration = _read_recipe(method.name, path.resolve(), path.stat().st_mtime_ns)
            if its_essentials == essentials and identify(stored.stated()) == configuration:
                return stored
    return None


@lru_cache(maxsize=1 << 14)
def _read_recipe(method: str, path: Path, _modified: int) -> tuple[Recipe, dict[str, Any], str]:
    """Remembered, as a sweep asks once for each job."""
    recipe = Recipe(**(training := read_training(path.parent)).recipe)
    plain = recipe.model_copy(update={"model": find_method(method).essential(recipe.model)})
    return recipe, plain.essentials(), training.configuration


def trained(start: Candidate, seed: int, dataset: Dataset, split: Split, device: torch.device, wait: bool) -> Candidate:
    """Train a fresh candidate, or resume or reuse its training."""
    folder = start.folder
    with exclusive(folder, wait):
        if (folder / WEIGHTS_FILE).exists() and (folder / TRAINING_FILE).exists():
            module = load_weights(find_method(start.provenance.method), folder).module
            training = read_training(folder)
            note(f"Reusing the finished training in {folder}.")
        else:
            module, training = start.module, _train(start, seed, dataset, split, device)
    return start._replace(module=module, label=training.label, training=training, recipe=None)


def _train(start: Candidate, seed: int, dataset: Dataset, split: Split, device: torch.device) -> Training:
    assert start.recipe is not None
    folder, environment = start.folder, describe_environment(device)
    record = Training(
        method=start.provenance.method,
        label=start.label,
        recipe=start.recipe.model_dump(mode="json") | {"dataset": dataset.manifest.name},
        decided={**start.decided},
        configuration=start.configuration,
        code=training_code(start.recipe),
        seed=seed,
        dataset=label_dataset(dataset),
        split=split,
        environment=environment,
    )
    check_scorable(dataset, split)
    check_weights_ours(folder / WEIGHTS_FILE)
    phases = plan_phases(Setup(as_model(start.module, device), start.recipe, dataset, split, device))
    progress = resume(folder / STATE_FILE, phases)
    if progress.steps and not progress.machines:  # A state of format 1 left that to its record.
        with suppress(BenchkitError, FileNotFoundError):
            progress.machines.append(read_training(folder).environment.machine)
    progress.machine = environment.machine
    record.save(folder / TRAINING_FILE)
    steps_before = progress.steps
    train(phases, seed, folder / STATE_FILE, progress)
    for stale in read_evaluations([folder]) if progress.steps > steps_before else ():  # Of weights that are gone.
        stale.file.unlink(missing_ok=True)
    budget = Budget(steps=progress.steps, seconds=progress.seconds, machines=progress.machines)
    record = record.model_copy(update={"budget": budget, "curve": progress.curve})
    record.save(folder / TRAINING_FILE)
    save_weights(folder / WEIGHTS_FILE, start.module, start.provenance)  # Last: it marks the run as finished.
    return record
