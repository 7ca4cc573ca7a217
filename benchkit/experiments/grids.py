"""A sweep's TOML, and the jobs that it stands for."""

import json
import math
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, field_validator

from benchkit.data.dataset import open_dataset, prepared_names
from benchkit.errors import UsageError, unknown
from benchkit.experiments.run import Job
from benchkit.experiments.speed import parse_resolution
from benchkit.imaging.encodings import convertible
from benchkit.models.catalog import find_method, methods
from benchkit.progress import note
from benchkit.records.runs import HeldOut
from benchkit.storage import shipped
from benchkit.training.recipe import Settings
from benchkit.user_toml import flatten, invalid, parse_settings, read_toml

MAX_JOBS = 100_000
EVERY = "*"

T = TypeVar("T")
Choices = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value]), Field(min_length=1)
]


class Grid(Settings):
    """Every combination of its choices. One choice needs no list."""

    methods: Choices[str]
    datasets: Choices[str | None] = [None]
    recipes: Choices[str | None] = [None]
    weights: Choices[str | None] = [None]
    seeds: Choices[Annotated[int, Field(ge=0, lt=2**32)]] = [0]
    trained_on: str | None = None  # Of the weights.
    split: HeldOut = "test"
    init: Choices[str | None] = [None]
    folds: Annotated[int, Field(ge=2)] | None = None
    metrics: Choices[str] = []  # Every job is scored by all of these.
    settings: Annotated[
        dict[str, Choices[Any]], BeforeValidator(lambda v: flatten(v) if isinstance(v, dict) else v)
    ] = {}

    @field_validator("methods")
    @classmethod
    def _all_of_ours(cls, names: list[str]) -> list[str]:
        return [each for name in names for each in (methods() if name == EVERY else [name])]

    def axes(self) -> list[Sequence[Any]]:
        settings = [[f"{key}={_as_text(value)}" for value in values] for key, values in self.settings.items()]
        return [self.methods, self.datasets, self.recipes, self.weights, self.init, self.seeds, *settings]


class Sweep(Settings):
    summary: str = ""
    grids: Choices[Grid]
    resolutions: Choices[str] = []  # Each model is timed at these, after the jobs.


def _as_text(value: object) -> str:
    """As `--set` takes it. JSON's numbers and lists are TOML too."""
    value = "none" if value is None else value
    return value if isinstance(value, str) else json.dumps(value, default=str, separators=(",", ":"))


def named_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("methods").glob("sweeps/*.toml"))}


def read_sweep(name: str) -> Sweep:
    """One of ours, or a file. A file with one grid may leave out the `[[grids]]` heading."""
    if not (path := named_sweeps().get(name, Path(name))).is_file():
        raise unknown("sweep", name, named_sweeps(), "give a TOML file")
    values = read_toml(path)
    if "grids" not in values:
        values = {key: values.pop(key) for key in Sweep.model_fields if key in values} | {"grids": values}
    try:
        sweep = Sweep.model_validate(values)
    except ValidationError as error:
        raise invalid(error, name, [*Sweep.model_fields, *Grid.model_fields]) from None
    for resolution in sweep.resolutions:  # Now, and not after hours of training.
        parse_resolution(resolution)
    return sweep


def list_jobs(
    sweep: Sweep, dataset: str | None = None, recipe: str | None = None, assignments: Sequence[str] = ()
) -> list[Job]:
    """The arguments replace the sweep's own choices. Each job gets those that concern it, and one must."""
    if sum(math.prod(map(len, grid.axes())) for grid in sweep.grids) > MAX_JOBS:
        raise UsageError(f"the sweep has more than {MAX_JOBS:,} jobs; split it, or give fewer choices")
    jobs: list[Job] = []
    given = flatten(parse_settings(assignments))
    if (named := given.pop("dataset", dataset)) != (dataset := dataset or named):
        raise UsageError("--dataset and --set dataset=… name different datasets; give only one")
    # One spelling, in which each says what it sets, so that it reaches just the jobs that it concerns.
    assignments = [f"{key}={_as_text(value)}" for key, value in given.items()]
    for grid in sweep.grids:
        own = []
        for method, its_dataset, its_recipe, weights, init, seed, *settings in product(*grid.axes()):
            card, settings = find_method(method), [*_not_replaced(settings, assignments), *assignments]
            job = Job(
                method=method,
                dataset=dataset or its_dataset,
                weights=weights,
                trained_on=grid.trained_on,
                split=grid.split,
                metrics=tuple(grid.metrics),
                folds=grid.folds,
            )
            if card.recipes and not weights:
                if recipe and "unpaired" in (its_recipe or "") and f"unpaired-{recipe}" in card.recipes:
                    its_recipe = f"unpaired-{recipe}"  # Or a table of unpaired methods would train on pairs.
                else:
                    its_recipe = recipe or its_recipe
                changes = {"recipe": its_recipe, "init": init, "seed": seed, "set": tuple(settings)}
            else:
                keys = ("model.",) if weights else tuple(f"model.{name}=" for name in card.settings())
                changes = {"set": tuple(each for each in settings if each.startswith(keys))}
            own += _with_each_release(job.model_copy(update=changes))
        if not own:
            raise UsageError("no released weights suit a grid's methods and dataset; see `benchkit list methods`")
        _check_applied(own, _not_replaced(grid.settings, assignments), any(grid.recipes), "a grid's")
        if any(grid.init) and not any(job.init for job in own):
            raise UsageError("a grid's init applies to none of its jobs, which train nothing; leave it out")
        jobs += own
    _check_applied(jobs, assignments, bool(recipe), "the sweep's")
    return list(dict.fromkeys(jobs))


def _with_each_release(job: Job) -> list[Job]:
    if job.weights != EVERY:
        return [job]
    jobs = []
    held = open_dataset(job.dataset).manifest.input if job.dataset and job.dataset in prepared_names() else None
    for name, release in find_method(job.method).weights.items():
        if held is None or convertible(held, release.input):
            jobs.append(job.model_copy(update={"weights": name}))
        else:
            note(f"{job.method} {name} is left out: it expects {release.input}, which {held} does not convert to.")
    return jobs


def _key(assignment: str) -> str:
    return assignment.partition("=")[0].strip()


def _not_replaced(settings: Iterable[str], assignments: Sequence[str]) -> list[str]:
    """A table is replaced with all that is in it, as `operators.epochs` is by `operators=none`."""
    replaced = tuple(f"{key}." for key in flatten(parse_settings(assignments)))
    return [each for each in settings if not f"{_key(each)}.".startswith(replaced)]


def _check_applied(jobs: Sequence[Job], settings: Sequence[str], has_recipe: bool, whose: str) -> None:
    applied = {_key(each) for job in jobs for each in job.set}
    idle = [key for key in map(_key, settings) if key not in applied]
    idle += ["recipe"] * (has_recipe and not any(job.recipe for job in jobs))
    if idle:
        raise UsageError(f"{whose} {idle[0]} applies to none of its jobs, which train nothing; leave it out")
