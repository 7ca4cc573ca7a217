"""The start of a training: its first weights, and which run it is."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from benchkit.data.dataset import Dataset
from benchkit.data.operators import open_operator_data
from benchkit.errors import BenchkitError, UsageError
from benchkit.experiments.candidates import Candidate, run_folder
from benchkit.experiments.leaks import on_the_users_word
from benchkit.imaging.encodings import convertible
from benchkit.imaging.input_kind import InputKind
from benchkit.models.catalog import Method, find_method
from benchkit.models.weights import (
    Weights,
    build_noting_loads,
    expected_input,
    load_weights,
)
from benchkit.progress import printable
from benchkit.records.renamed import as_identified
from benchkit.records.runs import (
    TRAINING_FILE,
    Provenance,
    Split,
    Training,
    read_training,
)
from benchkit.seeds import seed_everything
from benchkit.storage import digest, folder_name
from benchkit.training.decisions import decide
from benchkit.training.phases import is_unpaired, training_code
from benchkit.training.recipe import Recipe


class Init(NamedTuple):
    weights: str
    trained_on: str | None = None


def _first_weights(
    method: Method, recipe: Recipe, init: Init | None, held: InputKind
) -> tuple[nn.Module, list[Weights], InputKind]:
    """The model, any stored weights that it holds, and the inputs that it expects."""
    if init:
        found = load_weights(method, init.weights, recipe.model)
        found = found._replace(provenance=on_the_users_word(found.provenance, init.trained_on))
        return found.module, [found], expected_input(found.provenance, held)
    module, loads = build_noting_loads(method, recipe.model)
    stated = getattr(module, "input_kind", None) if loads else None
    others = [kind for each in loads if (kind := each.provenance.input) not in (None, held)]
    if others and not isinstance(stated, InputKind):
        raise UsageError(
            f"{method.name} loads weights that expect {others[0]}, and the dataset is {held}; set its `input_kind` "
            "to theirs, or to the dataset's if it converts them itself, or else fine-tune with --init"
        )
    return module, loads, stated if isinstance(stated, InputKind) else held


def _training_of(init: Init | None, loads: Sequence[Weights]) -> Training | None:
    is_a_run = init and loads[0].has_its_code and (Path(init.weights) / TRAINING_FILE).is_file()
    return read_training(Path(init.weights)) if init and is_a_run else None


def fresh(
    method: Method,
    label: str,
    recipe: Recipe,
    seed: int,
    dataset: Dataset,
    split: Split,
    runs: Path,
    init: Init | None = None,
) -> Candidate:
    """The start of a training, and the folder that its code, recipe, seed and data identify."""
    seed_everything(seed)
    held = dataset.manifest.input
    module, loads, expected = _first_weights(method, recipe, init, held)
    if not convertible(held, expected):
        raise BenchkitError(f"the weights expect {expected}, which {held} does not convert to; start from others")
    if recipe.operators and (init or expected != held):
        raise UsageError("weights bring operators that have already learned; leave out `operators`")
    if init:
        recipe = recipe.model_copy(update={"model": loads[0].provenance.model})
        label = printable(f"{label} from {loads[0].release or Path(init.weights).resolve().name}")
    recipe, decided = decide(recipe, dataset, split, module if method.is_users else None)
    pairs = dataset.training_fingerprint(split)
    provenance = Provenance(
        method=method.name,
        code=method.code(module),
        model=recipe.model,
        seed=seed,
        input=expected,
        trained_on=dataset.manifest.name,
        training_fingerprint=pairs,
        earlier=[lesson for each in loads for lesson in each.provenance.lessons],
    )
    origins, parent = [each.sha256 for each in loads], _training_of(init, loads)
    if parent:  # So that seeds which each go on from their own first training make one row.
        origins = [parent.configuration]
    facts = [digest([pairs, origins]) if loads else pairs, training_code(recipe)]
    facts += [str(expected)] * (expected != held) + ["init"] * bool(init)
    if is_unpaired(recipe.objective):
        facts.append(dataset.unpaired_fingerprint(split))
    if recipe.operators and recipe.operators.data:
        facts.append(open_operator_data(recipe.operators.data).without_scored(dataset, split).manifest.fingerprint)
    if method.is_users and any(map(recipe.loss.get, getattr(module, "penalty_names", ()))):
        facts.append("penalised")  # Runs of format 1 were trained without a user's regularisers.

    def identify(settings: dict[str, Any]) -> str:
        name, settings = as_identified(method.name, settings)
        return digest([name, provenance.code or [], settings, *filter(None, facts)])

    configuration, known_as = identify(recipe.essentials()), as_identified(method.name, recipe.essentials())[0]
    for seeds in (f"seed{seed}", "seed*"):  # This very training, or else its other seeds.
        if any(runs.glob(f"[!.]*-{seeds}-{configuration[:10]}")):
            break
        if stored := _as_stored(
            method, recipe, identify, runs.glob(f"{folder_name(known_as)}-*-{seeds}-*/{TRAINING_FILE}")
        ):
            recipe, configuration = stored, identify(stored.stated())
            break
    folder = run_folder(
        runs,
        method.name,
        label.split()[0],
        (f"from{parent.seed}-" if parent else "") + f"seed{seed}-{configuration[:10]}",
    )
    return Candidate(
        module,
        provenance,
        "trained here",
        label,
        configuration,
        folder,
        recipe=recipe,
        decided=decided,
        init=init and printable(init.weights),
    )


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
