"""Methods by name: ours from their TOML cards, a user's from `module:factory`."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, ValidationError

from benchkit import users
from benchkit.errors import BenchkitError, UsageError, unknown
from benchkit.imaging.input_kind import InputKind
from benchkit.models.settings import checked, essential
from benchkit.records.identity import Versioned, joined, users_sources
from benchkit.storage import Fields, digest, shipped
from benchkit.user_toml import invalid, read_toml

if TYPE_CHECKING:
    from torch import nn

_JITTER = {"brightness": {"up_to": 0.3}, "saturation": {"up_to": 0.2}}
_GENERAL = {"augment": {"crop": 0.6, "flip": True, "resize": 256, **_JITTER}, "optimizer": {"schedule": "one-cycle"}}
_GENERAL_RECIPES = {"general": _GENERAL, "fast": _GENERAL | {"epochs": {"at_least": 20, "steps": 500}}}


class Download(Fields):
    model_config = ConfigDict(extra="forbid")

    url: str
    sha256: str


class Release(Fields):
    """A checkpoint published by a method's authors."""

    model_config = ConfigDict(extra="forbid")

    files: list[Download]
    tensors: str | None = None  # The digest of what `from_release` makes of them, which tells them in any file.
    input: InputKind = InputKind()
    trained_on: str
    licence: str
    model: dict[str, Any] = {}


class DataFile(Fields):
    """Where the tensors of the module's `release_shapes()` lie in a TensorFlow data file of `size` bytes."""

    model_config = ConfigDict(extra="forbid")

    size: int
    start: int
    copies: int = 1  # 3 if each is followed by Adam's two averages.


class Authors(Fields):
    """What is taken to hold for any file in the authors' layout, where no checksum tells their own from others."""

    model_config = ConfigDict(extra="forbid")

    input: InputKind | None = None
    trained_on: str | None = None
    data_file: DataFile | None = None


class Method(Versioned):
    """A method's card."""

    name: str
    summary: str = ""
    recipes: dict[str, dict[str, Any]] = {}  # The first is the default.
    weights: dict[str, Release] = {}
    authors: Authors | None = None

    @property
    def is_users(self) -> bool:
        return self.name == self.factory

    def load_factory(self) -> Callable[..., Any]:
        return users.load(self.factory) if self.is_users else pkgutil.resolve_name(self.factory)

    def settings(self) -> list[str]:
        return list(inspect.signature(self.load_factory()).parameters)

    def essential(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The one spelling of these settings: by value, as JSON, without those that are the factory's defaults."""
        return essential(self.load_factory(), settings)

    def users_sources(self, model: "nn.Module") -> dict[Path, str]:
        if not self.is_users:
            return {}
        factory, (named, _, name) = self.load_factory(), self.factory.partition(":")
        defining = [
            module.__name__ for part in (factory, *map(type, model.modules())) if (module := inspect.getmodule(part))
        ]
        is_made_there = getattr(factory, "__name__", None) != name  # As a partial or another name for a class is.
        return users_sources(defining + [named] * is_made_there, package=named.partition(".")[0])

    def code(self, model: "nn.Module") -> str | None:
        """The revision of ours, or the digest of a user's together with the revisions of what it is built on."""
        if not self.is_users:
            return self.revision()
        own = digest(sorted(self.users_sources(model).values()))
        used = {kind.__module__ for part in model.modules() for kind in type(part).__mro__}
        # `identity` is nothing but the inference that every model shares.
        ours = joined(m.revision() for m in methods().values() if m.name == "identity" or m.modules()[0] in used)
        return digest([own, ours]) if ours else own

    def modules(self) -> list[str]:
        return [*super().modules(), "benchkit.models.adapter"]

    def build(self, settings: Mapping[str, Any]) -> "nn.Module":
        """A fresh model. `settings` are the factory's keyword arguments."""
        from torch import nn

        factory = self.load_factory()
        values = checked(factory, settings)
        try:
            inspect.signature(factory).bind(**values)
        except TypeError as error:
            raise UsageError(f"{self.factory}: {error}; give it with --set model.NAME=VALUE") from None
        try:
            model = factory(**values)
        except ValidationError as error:
            raise invalid(error, self.factory, ()) from None
        if not isinstance(model, nn.Module):
            raise BenchkitError(f"{self.factory} returned {type(model).__name__}; return an nn.Module")
        if any(map(nn.parameter.is_lazy, model.parameters())):
            raise BenchkitError(f"{self.factory} has lazy layers; call the model once before returning it")
        return model

    def outline(self) -> "nn.Module":
        """The default model without values, where only names and shapes are needed. Some models are huge."""
        import torch

        from benchkit.seeds import seeded

        with seeded(0), torch.device("meta"):
            return self.build({})


def read_card(path: Path) -> Method:
    try:
        return Method.model_validate({"name": path.stem} | read_toml(path))
    except ValidationError as error:
        raise invalid(error, path, [*Method.model_fields, *Release.model_fields, *Download.model_fields]) from None


@cache
def methods() -> dict[str, Method]:
    folders = map(shipped, ("methods", "baselines"))
    cards = [read_card(path) for folder in folders for path in sorted(folder.glob("*.toml"))]
    return {card.name: card for card in cards}


def find_method(name: str) -> Method:
    if ":" in name:
        return Method(name=name, factory=name, recipes=_GENERAL_RECIPES)
    if name not in methods():
        raise unknown("method", name, methods(), "name your own as module:factory")
    return methods()[name]


def count_parameters(model: "nn.Module") -> int:
    return sum(parameter.numel() for parameter in model.parameters())
