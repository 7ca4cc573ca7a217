"""One experiment, from the names that a user gives to a stored evaluation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchkit.data.dataset import Dataset, Split, open_dataset, prepared_names
from benchkit.devices import choose_device
from benchkit.errors import BenchkitError, UsageError
from benchkit.experiments import candidates
from benchkit.experiments.evaluate import evaluate, outputs_folder
from benchkit.experiments.records import Evaluation
from benchkit.models.catalog import Method, count_parameters, find_method
from benchkit.training.resolve import parse_settings, resolve_recipe


class Result(NamedTuple):
    evaluation: Evaluation
    folder: Path
    outputs: Path | None


def run(
    method_name: str,
    dataset_name: str | None = None,
    *,
    recipe_name: str | None = None,
    weights: str | None = None,
    seed: int = 0,
    assignments: Sequence[str] = (),
    split: Split = "test",
    runs: Path = Path("runs"),
    device_name: str | None = None,
    save_outputs: bool = False,
    download: bool = True,
) -> Result:
    """Train unless there are weights or nothing to learn, then evaluate."""
    method, device = find_method(method_name), choose_device(device_name)
    if weights is not None:
        if recipe_name:
            raise UsageError("--weights only evaluates, so it takes no --recipe; leave out one of them")
        candidate = candidates.loaded(method, weights, _model_settings(assignments), runs)
        dataset = _open(dataset_name or candidate.provenance.trained_on, split)
    elif not _learns(method, recipe_name, assignments):
        dataset = _open(dataset_name, split)
        candidate = candidates.untrained(method, _model_settings(assignments), dataset, runs)
    else:
        label, recipe = resolve_recipe(method, recipe_name, assignments)
        dataset = _open(dataset_name or recipe.dataset, split)
        candidate = candidates.trained(method, label, recipe, seed, dataset, split, runs, device)
    evaluation = evaluate(candidate, dataset, split, device, save_outputs, download)
    outputs = outputs_folder(candidate.folder, dataset, split) if save_outputs else None
    return Result(evaluation, candidate.folder, outputs)


def _learns(method: Method, recipe_name: str | None, assignments: Sequence[str]) -> bool:
    if not method.is_users:
        return bool(method.recipes)
    return count_parameters(method.build(resolve_recipe(method, recipe_name, assignments)[1].model)) > 0


def _model_settings(assignments: Sequence[str]) -> dict[str, Any]:
    for assignment in assignments:
        if not assignment.startswith("model."):
            raise UsageError(f"--set {assignment} has no effect when nothing is trained; leave it out")
    return parse_settings(assignments).get("model", {})


def _open(name: str | None, split: Split) -> Dataset:
    if name is None:
        choices = ", ".join(prepared_names()) or "none yet, see `benchkit prepare --help`"
        raise UsageError(f"no dataset is named; pass --dataset (prepared: {choices})")
    dataset = open_dataset(name)
    if not dataset.divide(split)[1]:
        other = "val" if split == "test" else "test"
        raise BenchkitError(f"{name!r} has no {split} pairs to score; use --split {other}, or prepare it with some")
    return dataset
