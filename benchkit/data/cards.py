"""Dataset cards: where a dataset comes from, how its files are laid out, and what it should hold."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from benchkit.errors import UsageError, unknown
from benchkit.imaging.input_kind import MAX_STOPS, Encoding
from benchkit.storage import Fields, shipped
from benchkit.user_toml import invalid, read_toml

Url = Annotated[str, Field(pattern=r"^https?://[^/]+/.")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")]


class Table(Fields):
    model_config = ConfigDict(extra="forbid")


class Download(Table):
    url: Url
    sha256: Sha256 | None = None


class Folders(Table):
    """The last parts of two folders' paths."""

    input: str = Field(min_length=1)
    target: str = Field(min_length=1)


class NameList(Table):
    """A file among the dataset's own. With `url` it is pinned, and fetched unless the dataset's copy is the same."""

    file: str
    split: Literal["train", "test"]
    half: Literal["input", "target"] | None = None
    url: Url | None = None
    sha256: Sha256 | None = None


class Inputs(Table):
    encoding: Encoding | None = None  # Without one, the files' profiles decide.
    exposure: float = Field(default=0.0, ge=-MAX_STOPS, le=MAX_STOPS)
    bits: Literal[8, 16] | None = None


class Card(Table):
    summary: str = ""
    page: str = ""
    licence: str = "not stated"
    citation: str = ""
    input: Inputs = Inputs()
    ignore_target_profiles: bool = False
    counts: dict[Literal["train", "test", "bursts"], int] = {}
    downloads: list[Download] = []  # Alternatives, tried in order.
    layouts: list[dict[Literal["train", "test", "all"], Folders]] = []  # Alternatives, tried in order.
    lists: list[NameList] = []
    pair_by: re.Pattern[str] | None = None  # The part of a file's name that it shares with its partner.
    rendering: Literal["fivek", "hdrplus"] | None = None  # Code that makes the pairs from originals.
    label_indexes: list[Url] = []

    @model_validator(mode="after")
    def _says_where_pairs_are(self) -> Self:
        if not self.layouts and not self.rendering:
            raise ValueError("add a [[layouts]] table that names the input and target folders")
        if self.rendering and not self.downloads:
            raise ValueError("a rendering needs a [[downloads]] table")
        for layout in self.layouts:
            if not layout or ("all" in layout and len(layout) > 1):
                raise ValueError("a layout has either `all`, or `train` and `test`")
            if ("all" in layout) != bool(self.lists):
                raise ValueError("a layout has `all` and [[lists]] to divide it, or `train` and `test` and no lists")
        return self


def card_names() -> list[str]:
    cards = shipped("datasets").iterdir()
    return sorted(card.name.removesuffix(".toml") for card in cards if card.name.endswith(".toml"))


def find_card(name: str) -> Card:
    """One of ours by name, or a user's TOML file."""
    if name in card_names():
        values = tomllib.loads((shipped("datasets") / f"{name}.toml").read_text("utf-8"))
    elif Path(name).is_file():
        values = read_toml(Path(name))
    elif Path(name).is_dir():
        raise UsageError(f"{name} is a folder; name the dataset, as in `benchkit prepare lol --from {name}`")
    elif Path(name).suffix:
        raise UsageError(f"card {name} does not exist; check the path")
    else:
        raise unknown("dataset", name, card_names(), "give a TOML card, or see `benchkit prepare --help`")
    try:
        return Card.model_validate(values)
    except ValidationError as error:
        keys = [key for table in (Card, Download, Folders, NameList, Inputs) for key in table.model_fields]
        raise invalid(error, name, keys) from None
