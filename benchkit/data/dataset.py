"""A prepared dataset: its manifest, its splits and its pictures."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from torch import Tensor

from benchkit.data.stored_pictures import File, read_picture
from benchkit.errors import BenchkitError, UsageError, nearest
from benchkit.imaging.encodings import InputKind
from benchkit.storage import Fields, Stored, digest, home

MANIFEST = "manifest.json"
VALIDATION_FRACTION = 0.1

Split = Literal["test", "val"]


class Pair(Fields):
    name: str
    input: File
    target: File


class Manifest(Stored):
    name: str
    input: InputKind
    synthetic: bool = False
    sources: dict[str, str]
    settings: dict[str, Any]
    splits: dict[str, list[Pair]]
    rejected: dict[str, str] = {}  # Name to reason.
    fingerprint: str


def fingerprint(kind: InputKind, *splits: Iterable[Pair]) -> str:
    """Identifies pictures, their meaning and their split, wherever they lie and whatever the dataset is called."""
    contents = [[(pair.name, pair.input.sha256, pair.target.sha256) for pair in split] for split in splits]
    return digest([kind.encoding, kind.exposure + 0.0, contents])  # Adding 0.0 turns −0.0 into 0.0.


def choose_names(pairs: Sequence[Pair], fraction: float, purpose: str) -> set[str]:
    """A fixed share of the pairs, picked by a hash of their names. Copies of one input stay together."""
    copies: dict[str, list[str]] = {}
    for pair in pairs:
        copies.setdefault(pair.input.sha256, []).append(pair.name)
    chosen: set[str] = set()
    for names in sorted(copies.values(), key=lambda names: digest([purpose, names[0].casefold()])):
        if len(chosen) >= max(round(fraction * len(pairs)), fraction > 0):
            break
        chosen.update(names)
    return chosen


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
        return fingerprint(self.manifest.input, self.divide(split)[0])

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
        guess = nearest(name, prepared_names())
        raise BenchkitError(
            f"dataset {name!r} is not prepared; {f'use --dataset {guess}, or ' if guess else ''}"
            f"run `benchkit prepare pairs --name {name} --input DIR --target DIR`"
        )
    manifest = Manifest.read(folder / MANIFEST, "prepare the dataset again, with --overwrite")
    return Dataset(folder, manifest.model_copy(update={"name": name}))
