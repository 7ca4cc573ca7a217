"""Dataset cards: where a dataset comes from, how its files are laid out, and what it should hold."""

import re
import tomllib
from pathlib import Path
from string import digits
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from benchkit.errors import UsageError, unknown
from benchkit.imaging.input_kind import MAX_STOPS, Encoding
from benchkit.storage import Fields, digest, name_key, shipped
from benchkit.user_toml import invalid, read_toml

Url = Annotated[str, Field(pattern=r"^https?://[^/]+/.")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")]
NumberedName = Annotated[str, Field(pattern=r"^(.*[^0-9])?[0-9]{1,9}$")]
Alternatives = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]
MAX_NUMBERED = 10**6
# Format 1 knew our cards only by their digests, which began so.
FORMER_DIGESTS = {
    "c36962aa28cd": "fivek",
    "fcb7b7174c3a": "fivek-dark",
    "77bb1b2babd3": "fivek-official",
    "eb4fa456b2e7": "fivek-xyz",
    "4571bf140bf9": "hdrplus",
    "9acd451d152d": "hdrplus-official",
    "6cba28e0a356": "lol",
    "d480ac2dfdca": "velol",
    "7a80eac067eb": "velol-syn",
}
_ADDED_KEYS = ("whole_by_lists", "names", "group_by", "groups", "test_groups", "photos", "overlaps")  # Since then.


class Table(Fields):
    model_config = ConfigDict(extra="forbid")


class Download(Table):
    url: Url
    sha256: Sha256 | None = None
    size: PositiveInt | None = None  # About how many bytes it has.
    used: PositiveInt | None = None  # About how many of them this card needs.
    name: Annotated[str, Field(pattern=r"^[^/\\]*[^/\\.]$")] | None = None  # Its file's, if the address lacks it.
    also: list["Download"] = []  # Further archives of the same dataset.

    @property
    def archives(self) -> list["Download"]:
        return [self, *(archive for each in self.also for archive in each.archives)]


class Folders(Table):
    """The last parts of folders' paths."""

    input: str = Field(min_length=1)
    target: str = Field(min_length=1)
    mask: Alternatives = []
    augmented: Alternatives = []  # Further inputs for training, each named as its pair with a tail such as "_1".


class Numbered(Table):
    """Names that differ in the number at their end."""

    first: NumberedName
    last: NumberedName
    without: list[str] = []

    @model_validator(mode="after")
    def _counts_up(self) -> Self:
        if self.first.rstrip(digits) != self.last.rstrip(digits) or not 0 < len(self._numbers()) <= MAX_NUMBERED:
            raise ValueError(f"`last` is `first` with a higher number, by less than {MAX_NUMBERED:,}")
        return self

    def _numbers(self) -> range:
        first, last = (int(name.removeprefix(name.rstrip(digits))) for name in (self.first, self.last))
        return range(first, last + 1)

    def keys(self) -> set[str]:
        prefix = self.first.rstrip(digits)
        names = (prefix + str(number).zfill(len(self.first) - len(prefix)) for number in self._numbers())
        return {*map(name_key, names)} - {*map(name_key, self.without)}


class NameList(Table):
    """A file among the dataset's own. With `url` it is pinned, and fetched unless the dataset's copy is the same."""

    file: str
    split: Literal["train", "test"]
    half: Literal["input", "target"] | None = None
    url: Url | None = None
    sha256: Sha256 | None = None
    names_sha256: Sha256 | None = None  # Of its names in lower case, sorted, each with a line feed.
    rest: Numbered | None = None  # No file is read: the list is these names, less those of the other lists.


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
    counts: dict[Literal["train", "test", "bursts", "augmented"], int] = {}
    whole_by_lists: bool = False  # The counts are hearsay, so its own lists say what is all of it.
    downloads: list[Download] = []  # Alternatives, tried in order.
    layouts: list[dict[Literal["train", "test", "all"], Folders]] = []  # Alternatives, tried in order.
    lists: list[NameList] = []
    pair_by: re.Pattern[str] | None = None  # The part of a file's name that it shares with its partner.
    names: re.Pattern[str] | None = None  # What its files' names fit, if another dataset has the same folders.
    group_by: re.Pattern[str] | None = None  # The part of a pair's name that it shares with its group.
    groups: str | None = None  # Or a list of the groups, among the dataset's files.
    test_groups: Numbered | None = None  # In place of lists. The other groups train.
    photos: str | None = None  # In place of layouts: a folder of photos without targets, only to be scored.
    overlaps: list[str] = []  # Our cards whose training pairs show some of this one's test photos.
    rendering: Literal["fivek", "hdrplus"] | None = None  # Code that makes the pairs from originals.
    label_indexes: list[Url] = []

    @model_validator(mode="after")
    def _says_where_pairs_are(self) -> Self:
        if not (self.layouts or self.rendering or self.photos):
            raise ValueError("add a [[layouts]] table that names the input and target folders")
        if self.photos and (self.layouts or self.lists or self.group_by or self.groups):
            raise ValueError("`photos` have no pairs, so leave out layouts, lists and groups")
        if self.group_by and self.groups:
            raise ValueError("`group_by` and `groups` both name the groups; keep only one")
        if self.test_groups and (self.lists or not (self.group_by or self.groups)):
            raise ValueError("`test_groups` needs `group_by` or `groups`, and no [[lists]]")
        if self.rendering and not self.downloads:
            raise ValueError("a rendering needs a [[downloads]] table")
        for layout in self.layouts:
            if not layout or ("all" in layout and len(layout) > 1):
                raise ValueError("a layout has either `all`, or `train` and `test`")
            if ("all" in layout) != bool(self.lists or self.test_groups):
                raise ValueError("a layout has `all` and [[lists]] to divide it, or `train` and `test` and no lists")
            if len({bool(folders.mask) for folders in layout.values()}) > 1:
                raise ValueError("a layout has a `mask` folder in both splits, or in neither")
        return self

    def identities(self, name: str) -> list[str]:
        """How a manifest may name this card: as we do now, or by the first 12 digits of its digest in format 1."""
        if name in card_names():  # A card of ours may gain sources and layouts, and still means the same dataset.
            return [name, *(start for start, former in FORMER_DIGESTS.items() if former == name)]
        stated = self.model_dump(mode="json", exclude_defaults=True)
        added: dict[str, Any] = {
            "downloads": {"__all__": {"size", "used", "name", "also"}},
            "lists": {"__all__": {"names_sha256", "rest"}},
            "layouts": {"__all__": {"__all__": {"mask", "augmented"}}},
        } | dict.fromkeys(_ADDED_KEYS, True)
        return [digest(stated), digest(self.model_dump(mode="json", exclude=added))[:12]]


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
        keys = [key for table in (Card, Download, Folders, NameList, Numbered, Inputs) for key in table.model_fields]
        raise invalid(error, name, keys) from None
