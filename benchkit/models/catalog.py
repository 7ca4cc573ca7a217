"""Methods by name: ours from their TOML cards, a user's from `module:factory`."""

import inspect
import pkgutil
import sys
import tomllib
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.imaging.input_kind import InputKind
from benchkit.storage import Fields

if TYPE_CHECKING:
    from torch import nn

_GENERAL = {"augment": {"crop": 0.6, "flip": True, "resize": 256}, "optimizer": {"schedule": "one-cycle"}}
_GENERAL_RECIPES = {"general": _GENERAL, "fast": _GENERAL | {"epochs": 20}}


class Download(Fields):
    url: str
    sha256: str


class Release(Fields):
    """A checkpoint published by a method's authors."""

    files: list[Download]
    input: InputKind = InputKind()
    trained_on: str
    licence: str
    model: dict[str, Any] = {}


class Method(Fields):
    name: str
    factory: str
    summary: str = ""
    recipes: dict[str, dict[str, Any]] = {}  # The first is the default.
    weights: dict[str, Release] = {}
    sweeps: dict[str, dict[str, Any]] = {}

    @property
    def is_users(self) -> bool:
        return self.name == self.factory

    def load_factory(self) -> Callable[..., Any]:
        here = [str(Path.cwd())] * self.is_users
        sys.path[:0] = here
        try:
            factory = pkgutil.resolve_name(self.factory)
        except (ImportError, AttributeError, SyntaxError, ValueError) as error:
            raise UsageError(
                f"cannot import {self.factory} ({error}); "
                "write it as module:factory, with the module importable from the working directory"
            ) from None
        finally:
            # From now on it comes last, so that a user's lpips.py, say, does not stand in for the library.
            for folder in here:
                sys.path.remove(folder)
                sys.path += [folder] * (folder not in sys.path)
        if not callable(factory):
            raise UsageError(f"{self.factory} is not callable; name a function or class that makes an nn.Module")
        return factory

    def settings(self) -> list[str]:
        return list(inspect.signature(self.load_factory()).parameters)

    def build(self, settings: Mapping[str, Any]) -> "nn.Module":
        """A fresh model. `settings` are the factory's keyword arguments."""
        from torch import nn

        factory = self.load_factory()
        try:
            inspect.signature(factory).bind(**settings)
        except TypeError as error:
            for name in settings.keys() - self.settings():
                raise unknown("setting", f"model.{name}", [f"model.{n}" for n in self.settings()]) from None
            raise UsageError(f"{self.factory}: {error}; give it with --set model.NAME=VALUE") from None
        try:
            model = factory(**settings)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UsageError(f"model.{problem['loc'][0]} = {problem['input']!r}: {problem['msg']}") from None
        if not isinstance(model, nn.Module):
            raise BenchkitError(f"{self.factory} returned {type(model).__name__}; return an nn.Module")
        return model


@cache
def methods() -> dict[str, Method]:
    found = {}
    for folder in ("methods", "baselines"):
        for card in sorted((files("benchkit") / "catalog" / folder).iterdir(), key=lambda card: card.name):
            if card.name.endswith(".toml"):
                name = card.name.removesuffix(".toml")
                found[name] = Method(name=name, **tomllib.loads(card.read_text("utf-8")))
    return found


def find_method(name: str) -> Method:
    if ":" in name:
        return Method(name=name, factory=name, recipes=_GENERAL_RECIPES)
    if name not in methods():
        raise unknown("method", name, methods(), "name your own as module:factory")
    return methods()[name]


def count_parameters(model: "nn.Module") -> int:
    return sum(parameter.numel() for parameter in model.parameters())
