"""One experiment, from the names that a user gives to a stored evaluation."""

import shlex
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import ConfigDict, Field

from benchkit.data import synthetic
from benchkit.data.dataset import Dataset, open_dataset, prepared_names
from benchkit.errors import BenchkitError, UsageError
from benchkit.experiments import candidates, trainings
from benchkit.experiments.candidates import Candidate
from benchkit.experiments.evaluate import evaluate, outputs_folder
from benchkit.experiments.leaks import declared
from benchkit.models.catalog import Method, count_parameters, find_method
from benchkit.records.runs import NOTHING, Evaluation, Split
from benchkit.storage import Fields
from benchkit.training.resolve import resolve_recipe
from benchkit.user_toml import model_settings, parse_settings


class Job(Fields):
    """The options of `benchkit run` that decide its result."""

    model_config = ConfigDict(extra="forbid")

    method: str
    dataset: str | None = None
    recipe: str | None = None
    weights: str | None = None
    trained_on: str | None = None
    seed: int = Field(default=0, ge=0, lt=2**32)
    set: tuple[str, ...] = ()
    split: Split = "test"

    def __str__(self) -> str:
        options = self.model_dump(exclude_defaults=True, include=Job.model_fields.keys() - {"set"})
        pairs = [*options.items(), *(("set", each) for each in self.set)]
        return shlex.join(word for name, value in pairs for word in (f"--{name.replace('_', '-')}", str(value)))


class Result(NamedTuple):
    evaluation: Evaluation | None  # None for a dataset of unrelated folders, which has nothing to score against.
    folder: Path
    outputs: Path | None = None


def find(job: Job, runs: Path) -> tuple[Candidate, Dataset]:
    """The model and the data that a job names. Nothing is trained or written."""
    method = find_method(job.method)
    if job.weights is not None:
        if job.recipe:
            raise UsageError("--weights only evaluates, so it takes no --recipe; leave out one of them")
        if job.dataset:  # Before any download.
            open_scored(job.dataset, job.split)
        candidate = candidates.loaded(method, job.weights, model_settings(job.set), runs)
        candidate = candidate if job.trained_on is None else _on_the_users_word(candidate, job.trained_on)
        return candidate, open_scored(job.dataset or candidate.provenance.trained_on, job.split)
    if job.trained_on is not None:
        raise UsageError("--trained-on describes weights from elsewhere; add --weights, or leave it out")
    if not _learns(method, job):
        if job.recipe and not method.is_users:
            raise UsageError(f"{method.name} learns nothing, so it takes no --recipe; leave it out")
        settings = model_settings(job.set)
        settings = resolve_recipe(method, job.recipe, job.set)[1].model if job.recipe else settings
        dataset = open_scored(job.dataset, job.split)
        return candidates.untrained(method, settings, dataset, runs), dataset
    label, recipe = resolve_recipe(method, job.recipe, job.set)
    if job.dataset and parse_settings(job.set).get("dataset", job.dataset) != job.dataset:
        raise UsageError("--dataset and --set dataset=… name different datasets; give only one")
    dataset = open_scored(job.dataset or recipe.dataset, job.split, or_unpaired=True)
    return trainings.fresh(method, label, recipe, job.seed, dataset, job.split, runs), dataset


def run(
    job: Job, runs: Path, device: torch.device, *, save_outputs: bool = False, download: bool = True, wait: bool = False
) -> Result:
    """Train unless there are weights or nothing to learn, then evaluate. `wait` outlasts another's lock."""
    candidate, dataset = find(job, runs)
    if candidate.recipe:
        candidate = trainings.trained(candidate, job.seed, dataset, job.split, device, wait)
    if not dataset.divide(job.split)[1]:
        return Result(None, candidate.folder)
    evaluation = evaluate(candidate, dataset, job.split, device, save_outputs, download)
    outputs = outputs_folder(candidate.folder, dataset, job.split) if save_outputs else None
    return Result(evaluation, candidate.folder, outputs)


def _on_the_users_word(candidate: Candidate, trained_on: str) -> Candidate:
    """It can stand in for what weights do not say, but never overrule what they do."""
    known, word = candidate.provenance, declared(trained_on)
    if word["trained_on"] == NOTHING:
        raise UsageError(f"weights have learned from something; name that dataset in place of {trained_on!r}")
    if known.trained_on is None:
        return candidate._replace(provenance=known.model_copy(update=word))
    fingerprint = known.training_fingerprint
    if not (fingerprint == word["training_fingerprint"] if fingerprint else known.trained_on == trained_on):
        raise UsageError(f"these weights record other training pairs, of {known.trained_on!r}; leave out --trained-on")
    return candidate


def _learns(method: Method, job: Job) -> bool:
    if not method.is_users:
        return bool(method.recipes)
    return count_parameters(method.build(resolve_recipe(method, job.recipe, job.set)[1].model)) > 0


def open_scored(name: str | None, split: Split, or_unpaired: bool = False) -> Dataset:
    if name is None:
        choices = ", ".join(prepared_names()) or "none yet, see `benchkit prepare --help`"
        raise UsageError(f"no dataset is named; pass --dataset (prepared: {choices})")
    is_unmade_demo = name == synthetic.NAME and name not in prepared_names()
    dataset = synthetic.prepare_demo() if is_unmade_demo else open_dataset(name)
    if not any(dataset.manifest.splits.values()):
        if not or_unpaired:
            raise BenchkitError(f"{name!r} has no pairs, so nothing can be scored on it; choose another --dataset")
    elif not dataset.divide(split)[1]:
        other = "val" if split == "test" else "test"
        raise BenchkitError(f"{name!r} has no {split} pairs to score; use --split {other}, or prepare it with some")
    return dataset
