"""From `--recipe` and `--set` to a checked recipe."""

import copy
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from benchkit.errors import UsageError, unknown
from benchkit.models.catalog import Method
from benchkit.training.phases import OBJECTIVES
from benchkit.training.recipe import Recipe
from benchkit.user_toml import invalid, read_toml


def resolve_recipe(method: Method, name: str | None, assignments: Sequence[str] = ()) -> tuple[str, Recipe]:
    """The recipe's label for tables, and the recipe. `name` is one of the method's, or a TOML file."""
    name = name or next(iter(method.recipes))
    if name in method.recipes:
        label, values = name, method.recipes[name]
    elif Path(name).is_file():
        label, values = Path(name).stem, _read_file(method, Path(name))
    elif Path(name).suffix:
        raise UsageError(f"recipe file {name} does not exist; check the path")
    else:
        raise unknown(f"{method.name} recipe", name, method.recipes, "give a TOML file")
    values = _merge(values if "loss" in values else {**values, "loss": Recipe().loss}, parse_settings(assignments))
    try:
        return " ".join([label, *assignments]), Recipe(**values)
    except ValidationError as error:
        raise invalid(error, f"recipe {label}", _known_keys(method)) from None


def parse_settings(assignments: Sequence[str]) -> dict[str, Any]:
    """["a.b=1"] -> {"a": {"b": 1}}. A value is TOML, `none`, or else a bare word."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise UsageError(f"--set {assignment} is not KEY=VALUE; write it like --set epochs=10")
        words = {"none": None, "true": True, "false": False}
        try:
            value: Any = words[text.lower()] if text.lower() in words else tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        for part in reversed(key.split(".")):
            value = {part: value}
        settings = _merge(settings, value)
    return settings


def model_settings(assignments: Sequence[str]) -> dict[str, Any]:
    """For a model that is not trained, where no other setting means anything."""
    for assignment in assignments:
        if not assignment.startswith("model."):
            raise UsageError(f"--set {assignment} has no effect when nothing is trained; leave it out")
    return parse_settings(assignments).get("model", {})


def _read_file(method: Method, path: Path) -> dict[str, Any]:
    if not (values := read_toml(path)):
        raise UsageError(f'{path} holds no settings; write some, such as base = "fast"')
    if "base" not in values:
        return values
    base = str(values.pop("base"))
    if base not in method.recipes:
        raise unknown(f"{method.name} recipe", base, method.recipes)
    return _merge(method.recipes[base], values)


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = copy.deepcopy(dict(base))
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if both_tables else value
    return merged


def _known_keys(method: Method) -> list[str]:
    def keys(table: type[BaseModel], prefix: str) -> Iterator[str]:
        for name, field in table.model_fields.items():
            yield prefix + name
            for kind in (field.annotation, *get_args(field.annotation)):
                if isinstance(kind, type) and issubclass(kind, BaseModel):
                    yield from keys(kind, f"{prefix}{name}.")

    losses = [term for objective in OBJECTIVES.values() for term in objective.own_terms]
    losses += getattr(method.load_factory(), "penalty_names", ())
    return [*keys(Recipe, ""), *(f"model.{n}" for n in method.settings()), *(f"loss.{n}" for n in losses)]
