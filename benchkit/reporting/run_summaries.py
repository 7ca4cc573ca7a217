"""What there is to say of a run's folder, whatever state it is in, and how runs differ."""

import difflib
import json
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field, ValidationError

from benchkit.errors import BenchkitError
from benchkit.ownership import LEDGER, Ledger
from benchkit.progress import note
from benchkit.records.lookup import evaluation_files, trainings_of
from benchkit.records.runs import (
    NAME_FILE,
    TRAINING_FILE,
    WEIGHTS_FILE,
    Budget,
    DatasetLabel,
    Evaluation,
    Name,
    Training,
    read_evaluation,
    read_training,
)
from benchkit.records.stored import TooNew
from benchkit.storage import Fields
from benchkit.training.recipe import Recipe
from benchkit.user_toml import flatten

T = TypeVar("T")


class Result(Fields):
    """Under the standard protocol."""

    dataset: DatasetLabel
    split: str
    count: int
    ranked: bool
    mean: dict[str, float | None]

    @property
    def scope(self) -> str:
        return f"{self.dataset.name} {self.dataset.fingerprint[:8]} {self.split}"


class Summary(Fields):
    path: str
    name: str | None
    status: str
    date: str  # When its newest record was written, in local time.
    trained_on: str | None
    damaged: list[str]
    results: list[Result]
    method: str | None = None
    seed: int | None = None
    settings: dict[str, Any] = {}  # By their `--set` keys.
    decided: dict[str, float] = {}
    code: dict[str, str] = {}
    data: dict[str, str] = {}
    parameters: int | None = None
    budget: Budget | None = None  # Of its first fold, if it has folds.
    kept_epoch: int | None = None
    software: dict[str, str] = {}
    source: dict[str, Path] = Field(default={}, exclude=True)  # The copies of the user's files, by their names.


def summarise(run: Path) -> Summary | None:
    """None if it holds no record. A damaged one is named."""
    faults: dict[Path, BenchkitError] = {}

    def read(paths: Sequence[Path], reader: Callable[[Path], T]) -> list[T]:
        records = []
        for path in paths:
            try:
                records.append(reader(path))
            except BenchkitError as error:
                note(str(error))
                faults[path] = error
        return records

    homes = trainings_of(run)
    files = [each / TRAINING_FILE for each in homes], evaluation_files(run), [*run.glob(NAME_FILE)]
    if not any(files):
        return None
    trainings = read(files[0], lambda path: read_training(path.parent))
    evaluations = read(files[1], read_evaluation)
    names = [each.name for each in read(files[2], lambda path: Name.of(path.parent))]
    names += [each.method for each in evaluations if each.origin == "outside outputs"]
    if faults:
        status = "too new" if any(isinstance(each, TooNew) for each in faults.values()) else "damaged"
    elif trainings:
        is_whole = all((each / WEIGHTS_FILE).exists() for each in homes) and (homes == [run] or evaluations)
        status = "trained" if is_whole else "unfinished"
    else:
        status = evaluations[0].origin if evaluations else "unfinished"
    written = datetime.fromtimestamp(max(path.stat().st_mtime for path in [*files[0], *files[1]] or files[2]))
    return Summary(
        path=str(run),
        name=names[0] if names else None,
        status=status,
        date=written.astimezone().isoformat(timespec="seconds"),
        trained_on=str(trainings[0].dataset) if trainings else evaluations[0].trained_on if evaluations else None,
        damaged=[path.relative_to(run).as_posix() for path in faults],
        results=[*map(_result, evaluations)],
        source={name: path for home in (*homes, run) for name, path in _source(home / "source")},
        **_facts(trainings[0] if trainings else None, evaluations[0] if evaluations else None),
    )


def _result(scored: Evaluation) -> Result:
    standard = scored.scores.protocols.get("standard")
    facts = {"dataset": scored.dataset, "split": scored.split, "ranked": scored.ranked}
    return Result.model_validate(
        facts | {"count": len(scored.scores.images), "mean": standard.mean if standard else {}}
    )


def _source(folder: Path) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.name != LEDGER and "__pycache__" not in path.parts:
            yield path.relative_to(folder).as_posix(), path


def with_defaults(recipe: dict[str, Any] | None) -> dict[str, Any]:
    """A run from before a setting existed had its default."""
    with suppress(ValidationError):  # One from a later release is shown as it is.
        return Recipe(**recipe).model_dump(mode="json") if recipe else {}
    return recipe or {}


def _facts(training: Training | None, scored: Evaluation | None) -> dict[str, Any]:
    if not (record := scored or training):
        return {}
    settings = flatten({**with_defaults(record.recipe), **({"model": scored.model} if scored else {})})
    settings.pop("dataset", None)
    code, data = {}, {}
    if training:
        settings |= {"init": training.init}
        code = {"training": training.code or "version 1"}
        data = {"trained on": f"{training.dataset.name} {training.dataset.fingerprint[:8]}"}
        data["held out"] = training.split
        if scored and scored.folds:  # Its training is one fold's, on a split of its own.
            data = {"trained on": f"{scored.dataset.name} {scored.dataset.fingerprint[:8]}"}
            data["held out"] = "each fold of " + ("all pairs" if scored.split == "all" else "the training pairs")
    elif scored:
        settings |= {"weights": scored.weights, "outputs": scored.outside_folder}
        data = {"trained on": scored.trained_on + " (declared)" * scored.declared} if scored.trained_on else {}
    if scored:
        settings |= {"folds": scored.folds and max(scored.folds)}
        code = ({} if scored.outside_folder else {"model": scored.code or "version 1"}) | code
        code |= {"metrics": scored.scores.code or "as released"}
    return {
        "method": record.method,
        "seed": record.seed,
        "settings": {key: value for key, value in settings.items() if value is not None and value != []},
        "decided": record.decided,
        "code": code,
        "data": data,
        "parameters": scored and scored.parameters,
        "budget": record.budget,
        "kept_epoch": training and training.kept_epoch,
        "software": (training or record).environment.software,
    }


def differing(tables: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """The keys whose values are not all alike, each with its value in every table, or None."""
    values = {key: [table.get(key) for table in tables] for table in tables for key in table}
    return {key: each for key, each in values.items() if any(value != each[0] for value in each)}


def spelled(value: object) -> str:
    """As `--set` takes it."""
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)


def mean_scores(seeds: Sequence[Summary]) -> dict[str, dict[str, float]]:
    """By what was scored, and by metric. A metric that any of its seeds lacks has no mean."""
    pools: dict[str, list[dict[str, Any]]] = {}
    for result in (result for seed in seeds for result in seed.results):
        pools.setdefault(result.scope, []).append(result.mean)
    return {
        scope: {
            metric: statistics.fmean(each[metric] for each in pool)
            for metric in pool[0]
            if all(each.get(metric) is not None for each in pool)
        }
        for scope, pool in pools.items()
    }


class Difference(Fields):
    """Each list holds the first run's value, then the second's."""

    runs: list[list[str]]
    settings: dict[str, list[Any]]
    code: dict[str, list[Any]]
    data: dict[str, list[Any]]
    seeds: list[list[int]]
    software: dict[str, list[Any]]
    scores: dict[str, dict[str, list[float | None]]]  # All of them, as means over the seeds.
    source: dict[str, str]  # A unified diff for each file that differs.


def _agreed(tables: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """A run that spans datasets may have several values for one key."""
    several = {key: " / ".join(dict.fromkeys(map(spelled, each))) for key, each in differing(tables).items()}
    return {**tables[0], **several}


def _lines(path: Path | None) -> list[str]:
    if path and not Ledger().wrote(path):
        note(f"{path} is not as the run stored it, so it may not be the code that ran.")
    return path.read_text("utf-8", errors="replace").splitlines() if path else []


def compare_runs(first: Sequence[Summary], second: Sequence[Summary]) -> Difference:
    both = first, second

    def changes(table: Callable[[Summary], Mapping[str, Any]]) -> dict[str, list[Any]]:
        return differing([_agreed([*map(table, seeds)]) for seeds in both])

    scores = [mean_scores(seeds) for seeds in both]
    sources = [{name: path for each in seeds for name, path in each.source.items()} for seeds in both]
    patches = {}
    for name in sorted({*sources[0], *sources[1]}):
        old, new = (source.get(name) for source in sources)
        patch = difflib.unified_diff(_lines(old), _lines(new), str(old or "absent"), str(new or "absent"), lineterm="")
        patches[name] = "\n".join(patch)
    return Difference(
        runs=[[each.path for each in seeds] for seeds in both],
        settings=changes(lambda run: {"method": run.method} | run.settings),
        code=changes(lambda run: run.code),
        data=changes(lambda run: run.data),
        seeds=[sorted({each.seed for each in seeds if each.seed is not None}) for seeds in both],
        software=changes(lambda run: run.software),
        scores={
            scope: {
                metric: [side.get(scope, {}).get(metric) for side in scores]
                for metric in scores[0].get(scope, {}) | scores[1].get(scope, {})
            }
            for scope in scores[0] | scores[1]
        },
        source={name: patch for name, patch in patches.items() if patch},
    )
