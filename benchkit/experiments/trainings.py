"""Starting, resuming or reusing a training."""

import os
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path

import torch

from benchkit import users
from benchkit.data.dataset import Dataset
from benchkit.errors import BenchkitError
from benchkit.experiments.candidates import Candidate, label_dataset
from benchkit.experiments.environment import describe_environment
from benchkit.experiments.evaluate import check_scorable
from benchkit.models.adapter import as_model
from benchkit.models.catalog import find_method
from benchkit.models.weights import check_weights_ours, load_weights, save_weights
from benchkit.ownership import Ledger
from benchkit.progress import note
from benchkit.records.identity import users_sources
from benchkit.records.runs import (
    STATE_FILE,
    TRAINING_FILE,
    WEIGHTS_FILE,
    Budget,
    Split,
    Training,
    read_evaluations,
    read_training,
)
from benchkit.storage import exclusive
from benchkit.training.events import EventFiles
from benchkit.training.loop import Hooks, train
from benchkit.training.losses import PRETRAINED
from benchkit.training.objective import Setup
from benchkit.training.phases import plan_phases, training_code, users_modules
from benchkit.training.rehearsal import rehearse
from benchkit.training.state import resume
from benchkit.training.validation import Validation, set_aside


def trained(
    start: Candidate,
    dataset: Dataset,
    split: Split,
    device: torch.device,
    wait: bool = False,
    tensorboard: bool = False,
) -> Candidate:
    """Train a fresh candidate, or resume or reuse its training."""
    folder = start.folder
    with exclusive(folder, wait), closing(EventFiles(folder, tensorboard)) as events:
        if (folder / WEIGHTS_FILE).exists() and (folder / TRAINING_FILE).exists():
            module = load_weights(find_method(start.provenance.method), folder).module
            training = read_training(folder)
            note(f"Reusing the finished training in {folder}.")
        else:
            module, training = start.module, _train(start, dataset, split, device, events)
        events.write(training.traces)
    return start._replace(module=module, label=training.label, training=training, recipe=None)


def _train(start: Candidate, dataset: Dataset, split: Split, device: torch.device, events: EventFiles) -> Training:
    recipe, folder, seed, expected = start.recipe, start.folder, start.provenance.seed, start.provenance.input
    assert recipe is not None and seed is not None
    record = Training(
        method=start.provenance.method,
        label=start.label,
        recipe=recipe.model_dump(mode="json") | {"dataset": dataset.manifest.name},
        decided={**start.decided},
        init=start.init,
        configuration=start.configuration,
        code=training_code(recipe),
        seed=seed,
        dataset=label_dataset(dataset),
        split=split,
        environment=describe_environment(device),
    )
    check_scorable(dataset, split)
    check_weights_ours(folder / WEIGHTS_FILE)
    setup = Setup(
        as_model(start.module, device), recipe, dataset._replace(shown_as=expected), split, device, bool(start.init)
    )
    setup, validation_pairs = set_aside(setup)
    if recipe.users_parts() or recipe.validation or any(map(recipe.loss.get, PRETRAINED)):
        rehearse(setup, validation_pairs)
    phases = plan_phases(setup)
    validation = Validation(setup, phases[recipe.objective], validation_pairs)
    progress = resume(folder / STATE_FILE, phases)
    if progress.steps and not progress.machines:  # A state of format 1 left that to its record.
        with suppress(BenchkitError, FileNotFoundError):
            progress.machines.append(read_training(folder).environment.machine)
    progress.machine, steps_before = record.environment.machine, progress.steps
    keep_source = cache(partial(Ledger().write, _source_of(start)))

    def save_record(budget: Budget | None = None) -> Training:
        facts = {
            "budget": budget,
            "curve": progress.curve,
            "traces": progress.traces,
            "kept_epoch": validation.kept_epoch,
        }
        keep_source()
        (now := record.model_copy(update=facts)).save(folder / TRAINING_FILE)
        return now

    train(
        phases,
        seed,
        folder / STATE_FILE,
        progress,
        Hooks(validation, lambda: events.write(progress.traces), save_record),
    )
    validation.keep_best()
    for stale in read_evaluations([folder]) if progress.steps > steps_before else ():  # Of weights that are gone.
        stale.file.unlink(missing_ok=True)
    finished = save_record(Budget(steps=progress.steps, seconds=progress.seconds, machines=progress.machines))
    save_weights(folder / WEIGHTS_FILE, start.module, start.provenance)  # It marks the run as finished.
    (folder / STATE_FILE).unlink()
    return finished


def _source_of(start: Candidate) -> dict[Path, bytes]:
    """A copy of the user's code, laid out as it lies under the working directory."""
    assert start.recipe is not None
    named = find_method(start.provenance.method).users_sources(start.module) | users_sources(
        users_modules(start.recipe)
    )
    files = [file for file in named if not users.is_library(file)]
    root = os.path.commonpath([Path.cwd().resolve(), *files])
    return {start.folder / "source" / file.relative_to(root): file.read_bytes() for file in files}
