"""The TOML that users write: cards, recipes, sweeps, baselines and `--set`."""

import copy
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from benchkit.errors import UsageError, nearest


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise UsageError(f"{path} is not TOML text in UTF-8; save it so") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML; mend this: {error}") from None


def invalid(error: ValidationError, source: object, keys: Iterable[str]) -> UsageError:
    """The first fault of a table. A misspelt key comes before the missing one that it causes."""
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    where, known = ".".join(part for part in problem["loc"] if isinstance(part, str) and part != "[key]"), set(keys)
    if problem["type"] == "extra_forbidden":
        key = where if any("." in each for each in known) else str(problem["loc"][-1])
        guess = nearest(key, known - {key})
        remedy = f"did you mean {guess!r}?" if guess else "remove it, or move it to its table"
        return UsageError(f"{source}: unknown key {where!r}; {remedy}")
    message = problem["msg"].removeprefix("Value error, ")
    given = "" if isinstance(problem["input"], dict) else f" = {problem['input']!r}"
    return UsageError(
        f"{source}: {where}{given}: {message[0].lower()}{message[1:]}" if where else f"{source}: {message}"
    )


def flatten(table: Mapping[str, Any]) -> dict[str, Any]:
    """{"a": {"b": 1}} -> {"a.b": 1}."""
    flat = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": each for inner, each in flatten(value).items()})
        else:
            flat[key] = value
    return flat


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
        for part in reversed(key.split(".", 1 if ":" in key else -1)):  # As in loss.my.losses:name.
            value = {part.strip("\"'"): value}
        settings = merge(settings, value)
    return settings


def model_settings(assignments: Sequence[str]) -> dict[str, Any]:
    """For a model that is not trained, where no other setting means anything."""
    for assignment in assignments:
        if not assignment.startswith("model."):
            raise UsageError(f"--set {assignment} has no effect when nothing is trained; leave it out")
    return parse_settings(assignments).get("model", {})


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = copy.deepcopy(dict(base))
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both_tables else value
    return merged
