"""One experiment, from the names that a user gives to a stored evaluation."""

import shlex
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import ConfigDict, Field

from benchkit import users
from benchkit.data import synthetic
from benchkit.data.cards import card_names
from benchkit.data.dataset import Dataset, open_dataset, prepared_names
from benchkit.errors import BenchkitError, UsageError
from benchkit.experiments import candidates, folds, starts, trainings
from benchkit.experiments.candidates import Candidate
from benchkit.experiments.evaluate import check_within_limit, evaluate, outputs_folder
from benchkit.experiments.leaks import on_the_users_word
from benchkit.experiments.naming import under_name
from benchkit.experiments.scoring import as_scored, metrics_for, try_metrics
from benchkit.metrics.choice import choose_metrics
from benchkit.models.catalog import Method, count_parameters, find_method
from benchkit.records.lookup import find_weights
from benchkit.records.runs import Evaluation, HeldOut, Provenance, Split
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
    init: str | None = None
    trained_on: str | None = None
    seed: int = Field(default=0, ge=0, lt=2**32)
    set: tuple[str, ...] = ()
    split: HeldOut = "test"
    folds: int | None = Field(default=None, ge=2)
    metrics: tuple[str, ...] = ()  # Without any, the usual ones.

    @property
    def scope(self) -> Split:
        """The pairs that are scored. Folds under `val` leave the test pairs alone."""
        return ("all" if self.split == "test" else "train") if self.folds else self.split

    def __str__(self) -> str:
        options = self.model_dump(exclude_defaults=True, include=Job.model_fields.keys() - {"set", "metrics"})
        pairs = [*options.items(), *(("set", each) for each in self.set)]
        pairs += [("metric", each) for each in self.metrics]
        return shlex.join(word for name, value in pairs for word in (f"--{name.replace('_', '-')}", str(value)))


class Result(NamedTuple):
    evaluation: Evaluation | None  # None for a dataset of unrelated folders, which has nothing to score against.
    folder: Path
    outputs: Path | None = None


@users.blamed("your code", always=False)
def find(job: Job, runs: Path) -> tuple[Candidate, Dataset]:
    """The model and the data that a job names. Nothing is trained or written."""
    method = find_method(job.method)
    weights = job.weights and find_weights(runs, job.weights, job.seed or None, job.dataset)
    job = job.model_copy(update={"weights": weights, "init": job.init and find_weights(runs, job.init)})
    if job.weights is not None:
        if job.recipe or job.init:
            raise UsageError("--weights only evaluates; leave out --recipe and --init, or fine-tune with --init alone")
        if job.dataset:  # Before any download.
            open_scored(job.dataset, job.scope, bool(job.metrics))
        candidate = candidates.loaded(method, job.weights, model_settings(job.set), runs)
        if job.seed not in (0, candidate.provenance.seed):
            raise UsageError("--weights trains nothing, so --seed has no effect; leave it out")
        candidate = candidate._replace(provenance=on_the_users_word(candidate.provenance, job.trained_on))
        return candidate, open_scored(job.dataset or _own_dataset(candidate.provenance), job.scope, bool(job.metrics))
    if job.trained_on is not None and job.init is None:
        raise UsageError("--trained-on describes weights from elsewhere; add --weights or --init, or leave it out")
    if not _learns(method, job):
        if job.init or (job.recipe and not method.is_users):
            raise UsageError(f"{method.name} learns nothing, so it takes no --recipe or --init; leave it out")
        settings = model_settings(job.set)
        settings = resolve_recipe(method, job.recipe, job.set)[1].model if job.recipe else settings
        dataset = open_scored(job.dataset, job.scope, bool(job.metrics))
        return candidates.untrained(method, settings, dataset, runs), dataset
    label, recipe = resolve_recipe(method, job.recipe, job.set, from_weights=job.init is not None)
    if job.dataset and parse_settings(job.set).get("dataset", job.dataset) != job.dataset:
        raise UsageError("--dataset and --set dataset=… name different datasets; give only one")
    dataset = open_scored(job.dataset or recipe.dataset, job.scope, or_unpaired=not job.folds)
    if dataset.manifest.is_only_scored:
        raise UsageError(f"{dataset.manifest.name!r} has no targets to learn from; score trained --weights on it")
    init = None if job.init is None else starts.Init(job.init, job.trained_on)

    def start(data: Dataset, split: Split = "test") -> Candidate:
        return starts.fresh(method, label, recipe, job.seed, data, split, runs, init)

    return folds.folded(start, dataset, job.scope, job.folds) if job.folds else start(dataset, job.split), dataset


@users.blamed("your code", always=False)
def run(
    job: Job,
    runs: Path,
    device: torch.device,
    *,
    save_outputs: bool = False,
    download: bool = True,
    wait: bool = False,
    tensorboard: bool = False,
    name: str | None = None,
) -> Result:
    """Train unless there are weights or nothing to learn, then evaluate. `wait` outlasts another's lock."""
    choose_metrics(job.metrics)  # A misspelt one is named before any download.
    candidate, dataset = find(job, runs)
    metrics = metrics_for(job.metrics, dataset)
    if job.metrics or dataset.manifest.is_only_scored:
        try_metrics(metrics, dataset, job.scope, device)
    if tensorboard and not candidate.recipe:
        raise UsageError("nothing is trained, so there is nothing to --log; leave it out")
    is_scored = bool(job.metrics) or not dataset.manifest.unpaired.get("target")
    if is_scored:
        check_within_limit(candidate.module, *as_scored(dataset, job.scope))

    def train(start: Candidate, data: Dataset, split: Split = "test") -> Candidate:
        return trainings.trained(start, data, split, device, wait, tensorboard)

    with under_name(name, job, candidate, dataset, runs) as name:
        if candidate.recipe:
            candidate = folds.trained_in_turn(candidate, train) if job.folds else train(candidate, dataset, job.split)
        if not is_scored:
            return Result(None, candidate.folder)
        dataset, scope = as_scored(dataset, job.scope)
        evaluation = evaluate(candidate, dataset, scope, device, save_outputs, download, metrics)
    outputs = outputs_folder(candidate.folder, dataset, scope) if save_outputs else None
    return Result(evaluation.model_copy(update={"name": name}), candidate.folder, outputs)


def _own_dataset(weights: Provenance) -> str | None:
    """Authors' weights may be of a split or a rendering that nothing prepares, such as fivek-uie."""
    is_a_dataset = weights.training_fingerprint or weights.trained_on in {*card_names(), *prepared_names()}
    return weights.trained_on if is_a_dataset else None


def _learns(method: Method, job: Job) -> bool:
    if not method.is_users:
        return bool(method.recipes)
    if job.init:
        return True
    return count_parameters(method.build(resolve_recipe(method, job.recipe, job.set)[1].model)) > 0


def open_scored(name: str | None, split: Split, or_unpaired: bool = False) -> Dataset:
    if name is None:
        choices = ", ".join(prepared_names()) or "none yet, see `benchkit prepare --help`"
        raise UsageError(f"no dataset is named; pass --dataset (prepared: {choices})")
    is_unmade_demo = name == synthetic.NAME and name not in prepared_names()
    dataset = synthetic.prepare_demo() if is_unmade_demo else open_dataset(name)
    if dataset.manifest.is_only_scored:
        if split != "test":
            raise UsageError(f"{name!r} has only photos to score; leave out --split and --folds")
    elif not any(dataset.manifest.splits.values()):
        if not or_unpaired:
            raise BenchkitError(
                f"{name!r} has no pairs; choose another --dataset, or a --metric that needs none, as niqe"
            )
    elif not dataset.divide(split)[1]:
        other = "val" if split == "test" else "test"
        raise BenchkitError(f"{name!r} has no {split} pairs to score; use --split {other}, or prepare it with some")
    return dataset
