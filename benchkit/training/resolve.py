"""From `--recipe` and `--set` to a checked recipe."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from benchkit.errors import UsageError, unknown
from benchkit.models.catalog import Method
from benchkit.progress import printable
from benchkit.training.losses import ASSISTING, LOSSES
from benchkit.training.masked import MASKED
from benchkit.training.phases import objective_of, objectives
from benchkit.training.recipe import Recipe
from benchkit.user_toml import flatten, invalid, merge, parse_settings, read_toml


def resolve_recipe(
    method: Method, name: str | None, assignments: Sequence[str] = (), from_weights: bool = False
) -> tuple[str, Recipe]:
    """The recipe's label for tables, and the recipe. `name` is one of the method's, or a TOML file.

    `from_weights` bring their architecture and their operators. Then `model` is just what the user stated.
    """
    if from_weights:
        recipes = {
            name: {key: each[key] for key in each.keys() - {"model", "operators"}}
            for name, each in method.recipes.items()
        }
        method = method.model_copy(update={"recipes": recipes})
    name = name or next(iter(method.recipes))
    if name in method.recipes:
        label, values = name, _whole(method.recipes[name])
    elif Path(name).is_file():
        label, values = Path(name).stem, _read_file(method, Path(name))
    elif Path(name).suffix:
        raise UsageError(f"recipe file {name} does not exist; check the path")
    else:
        raise unknown(f"{method.name} recipe", name, method.recipes, "give a TOML file")

    def changed_by(some: Sequence[str]) -> Recipe:
        try:
            recipe = Recipe(**merge(values, parse_settings(some)))
        except ValidationError as error:
            raise invalid(error, f"recipe {label}", _known_keys(method)) from None
        recipe = recipe.model_copy(update={"algorithm": _essential_algorithm(recipe, label)})
        return recipe if from_weights else recipe.model_copy(update={"model": method.essential(recipe.model)})

    recipe, telling = changed_by(assignments), list(assignments)
    if recipe.augment.patch and recipe.augment.crop < 1 and "augment.crop" in flatten(parse_settings(assignments)):
        raise UsageError("augment.crop has no effect beside augment.patch; leave it out")
    if (
        "optimizer.halve_at" in flatten(parse_settings(assignments))
        and not recipe.least_steps
        and max(recipe.optimizer.halve_at, default=0) >= recipe.epochs
    ):
        raise UsageError(f"optimizer.halve_at reaches beyond the {recipe.epochs} epochs; give earlier ones")
    for assignment in assignments:  # One that changes nothing must not give the result another name.
        others = telling.copy()
        others.remove(assignment)
        with suppress(UsageError):
            telling = others if _effect(changed_by(others)) == _effect(recipe) else telling
    return printable(" ".join([label, *telling])), recipe


def _essential_algorithm(recipe: Recipe, label: str) -> dict[str, Any]:
    if not recipe.algorithm:
        return {}
    kind = objective_of(recipe).Algorithm
    if not kind.model_fields:
        raise UsageError(f"the objective {recipe.objective} has no settings of its own; leave out `algorithm`")
    try:
        return kind(**recipe.algorithm).model_dump(mode="json", exclude_defaults=True)
    except ValidationError as error:
        raise invalid(error, f"the algorithm of recipe {label}", kind.model_fields) from None


def _effect(recipe: Recipe) -> object:
    return recipe.essentials(), recipe.augment.undecided, recipe.least_steps, recipe.operators and recipe.operators.data


def _whole(values: Mapping[str, Any]) -> dict[str, Any]:
    """L1 is the default way to meet the target, so it gives way to another way, and not to a term that only assists."""
    terms = values["loss"] if isinstance(values.get("loss"), dict) else {}
    card = objectives().get(str(values.get("objective")))
    has_its_own = (
        (card and "l1" not in card.load().own_terms)
        or (terms.keys() & {*LOSSES, *MASKED}) - ASSISTING
        or ":" in "".join(terms)
    )
    return merge({} if has_its_own else {"loss": Recipe().loss}, values)


def _read_file(method: Method, path: Path) -> dict[str, Any]:
    if not (values := read_toml(path)):
        raise UsageError(f'{path} holds no settings; write some, such as base = "fast"')
    if "base" not in values:
        return _whole(values)
    base = str(values.pop("base"))
    if base not in method.recipes:
        raise unknown(f"{method.name} recipe", base, method.recipes)
    return merge(_whole(method.recipes[base]), values)


def _known_keys(method: Method) -> list[str]:
    def keys(table: type[BaseModel], prefix: str) -> Iterator[str]:
        for name, field in table.model_fields.items():
            if field.exclude:
                continue
            yield prefix + (name := field.alias or name)
            for kind in (field.annotation, *get_args(field.annotation)):
                if isinstance(kind, type) and issubclass(kind, BaseModel):
                    yield from keys(kind, f"{prefix}{name}.")

    losses = [term for card in objectives().values() for term in card.load().own_terms]
    losses += getattr(method.load_factory(), "penalty_names", ())
    return [*keys(Recipe, ""), *(f"model.{n}" for n in method.settings()), *(f"loss.{n}" for n in losses)]
