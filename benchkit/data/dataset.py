"""A prepared dataset: its manifest, its splits and its pictures."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from torch import Tensor

from benchkit.data.cards import card_names
from benchkit.data.stored_pictures import File, read_picture
from benchkit.errors import BenchkitError, UsageError, nearest
from benchkit.imaging.input_kind import InputKind
from benchkit.records.runs import Split
from benchkit.records.stored import Stored
from benchkit.storage import Fields, digest, home

MANIFEST = "manifest.json"
VALIDATION_FRACTION = 0.1

Role = Literal["input", "target"]
ROLES: tuple[Role, Role] = ("input", "target")


class Pair(Fields):
    name: str
    input: File
    target: File
    half: Role | None = None  # The side that unpaired training may see, where a published list says.
    scene: str | None = None  # Pairs of one scene are never parted by a split made here.
    labels: dict[str, str] = {}
    originals: dict[str, str] = {}  # Name to SHA-256 of the files that it was rendered from.


class Manifest(Stored):
    name: str
    input: InputKind
    synthetic: bool = False
    partial: bool = False  # Its counts are not its card's, pairs were left out, or it was limited.
    published_as: str | None = None  # Our card's name, if this is the whole dataset as the papers used it.
    sources: dict[str, str]
    settings: dict[str, Any]
    splits: dict[str, list[Pair]]
    unpaired: dict[Role, list[File]] = {}  # Pictures that have no partners.
    rejected: dict[str, str] = {}  # Name to reason.
    fingerprint: str

    def counts(self) -> dict[str, int]:
        return {part: len(members) for part, members in (self.unpaired or self.splits).items()}


def fingerprint(kind: InputKind, *splits: Iterable[Pair]) -> str:
    """Identifies pictures, their meaning and their split, wherever they lie and whatever the dataset is called."""
    contents = [[(pair.name, pair.input.sha256, pair.target.sha256) for pair in split] for split in splits]
    return digest([kind.encoding, kind.exposure + 0.0, contents])  # Adding 0.0 turns −0.0 into 0.0.


def unpaired_fingerprint(kind: InputKind, *sides: Iterable[File]) -> str:
    return digest([fingerprint(kind), [[file.sha256 for file in side] for side in sides]])


def choose_names(pairs: Sequence[Pair], fraction: float, purpose: str) -> set[str]:
    """A fixed share of the pairs, picked by a hash of their names. A scene, or copies of one input, stay together."""
    copies: dict[str, list[str]] = {}
    for pair in pairs:
        copies.setdefault(pair.scene or pair.input.sha256, []).append(pair.name)
    chosen: set[str] = set()
    for names in sorted(copies.values(), key=lambda names: digest([purpose, names[0].casefold()])):
        if len(chosen) >= max(round(fraction * len(pairs)), fraction > 0):
            break
        chosen.update(names)
    return chosen


def halves(pairs: Sequence[Pair]) -> list[Role]:
    """The side of each pair that unpaired training may see: the published one, or else a seeded choice."""
    inputs = choose_names(pairs, 0.5, "half")
    return [pair.half or ("input" if pair.name in inputs else "target") for pair in pairs]


class Dataset(NamedTuple):
    folder: Path
    manifest: Manifest

    def divide(self, split: Split) -> tuple[list[Pair], list[Pair]]:
        """The pairs to train on, and those to score."""
        train = self.manifest.splits["train"]
        if split == "test":
            return train, self.manifest.splits["test"]
        held_out = choose_names(train, VALIDATION_FRACTION, "val")
        return [p for p in train if p.name not in held_out], [p for p in train if p.name in held_out]

    def training_fingerprint(self, split: Split) -> str:
        if self.manifest.unpaired:
            return self.unpaired_fingerprint(split)
        return fingerprint(self.manifest.input, self.divide(split)[0])

    def unpaired(self, split: Split) -> tuple[list[File], list[File]]:
        """The inputs of one half of the pairs that `split` trains on, and the targets of the other."""
        if self.manifest.unpaired:
            return self.manifest.unpaired["input"], self.manifest.unpaired["target"]
        pairs = self.divide(split)[0]
        sides = list(zip(pairs, halves(pairs), strict=True))
        return [p.input for p, half in sides if half == "input"], [p.target for p, half in sides if half == "target"]

    def unpaired_fingerprint(self, split: Split) -> str:
        return unpaired_fingerprint(self.manifest.input, *self.unpaired(split))

    def read(self, file: File) -> Tensor:
        return read_picture(self.folder, file)

    def read_pair(self, pair: Pair) -> tuple[Tensor, Tensor]:
        return self.read(pair.input), self.read(pair.target)


def dataset_folder(name: str, kind: str = "datasets") -> Path:
    if not re.fullmatch(r"[^\W_][\w.-]{0,79}", name):
        raise UsageError(f"{name!r} cannot name a dataset; use up to 80 letters, digits, '.', '_' and '-'")
    return home() / kind / name


def prepared_names(kind: str = "datasets") -> list[str]:
    return sorted(path.parent.name for path in home().glob(f"{kind}/[!.]*/{MANIFEST}"))


def open_dataset(name: str) -> Dataset:
    folder = dataset_folder(name)
    if not (folder / MANIFEST).is_file():
        raise BenchkitError(f"dataset {name!r} is not prepared; {_how_to_get(name)}")
    manifest = Manifest.read(folder / MANIFEST, "prepare the dataset again, with --overwrite")
    return Dataset(folder, manifest.model_copy(update={"name": name}))


def _how_to_get(name: str) -> str:
    if name in card_names():
        return f"run `benchkit prepare {name}`"
    own = f"run `benchkit prepare pairs --name {name} --input DIR --target DIR`"
    if guess := nearest(name, prepared_names()):
        return f"use --dataset {guess}, or {own}"
    return f"run `benchkit prepare {guess}` if you meant that" if (guess := nearest(name, card_names())) else own


def stored_files(manifest: Manifest) -> Iterator[File]:
    for pairs in manifest.splits.values():
        for pair in pairs:
            yield from (pair.input, pair.target)
    for side in manifest.unpaired.values():
        yield from side


def metadata_rows(manifest: Manifest, split: str) -> list[dict[str, str]]:
    """The index that Hugging Face's `imagefolder` loader reads. No column is ever null."""

    def inside(file: File) -> str:
        return file.path.partition("/")[2]

    if split == "train" and manifest.unpaired:
        return [
            {"name": Path(file.path).stem, "file_name": inside(file), "half": role}
            for role, side in manifest.unpaired.items()
            for file in side
        ]
    pairs = manifest.splits[split]
    return [
        {
            "name": pair.name,
            "input_file_name": inside(pair.input),
            "target_file_name": inside(pair.target),
            "half": half,
        }
        | pair.labels
        for pair, half in zip(pairs, halves(pairs), strict=True)
    ]
