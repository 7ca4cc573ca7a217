"""Up to format 2, `upe` named what is now `hdrnet` with `model.illumination = true`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchkit.errors import UsageError
from benchkit.user_toml import read_toml

LAST_FORMAT = 2
OLD, NEW, SETTING = "upe", "hdrnet", "illumination"
RECIPES = {"paper": "illumination", "fast": "illumination-fast"}
ASSIGNMENT = f"model.{SETTING}=true"


def under_its_new_name(content: dict[str, Any]) -> dict[str, Any]:
    """A stored document. Any that is of another method stays as it is."""
    if content["format_version"] > LAST_FORMAT or content.get("method") != OLD or content.get("outside_folder"):
        return content
    content = content | {"method": NEW, "model": content.get("model", {}) | {SETTING: True}}
    if recipe := content.get("recipe"):
        first, *others = content["label"].split(" ")
        label = [RECIPES[first], *others] if first in RECIPES else [first, *others, ASSIGNMENT]
        content |= {"recipe": recipe | {"model": content["model"]}, "label": " ".join(label)}
    return content


def rename_in_baseline(baseline: Mapping[str, Any]) -> None:
    """In place. A run without scores is yet to be measured, and so means today's `upe`."""
    version, runs = baseline.get("format_version"), baseline.get("runs")
    if version not in range(LAST_FORMAT + 1) or not isinstance(runs, list):
        return
    for run in runs:
        if not isinstance(run, dict) or run.get("method") != OLD or not run.get("expected"):
            continue
        run["method"], recipe = NEW, str(run.get("recipe", "paper"))
        if recipe in RECIPES and "weights" not in run:
            run["recipe"] = RECIPES[recipe]
        elif Path(recipe).is_file() and (base := str(read_toml(Path(recipe)).get("base"))) in RECIPES:
            raise UsageError(
                f"the baseline's scores for {OLD} are of what is now {NEW} with {ASSIGNMENT}; "
                f'in {recipe}, write base = "{RECIPES[base]}"'
            )
        if recipe not in RECIPES or run.keys() & {"weights", "init"}:  # A bare state dict does not say it.
            run["set"] = [*run.get("set", ()), ASSIGNMENT]


def as_identified(method: str, settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name and the recipe's settings that count for a run's identity, which the new name has not changed."""
    if method == NEW and settings.get("model") == {SETTING: True}:
        return OLD, {name: value for name, value in settings.items() if name != "model"}
    return method, settings
