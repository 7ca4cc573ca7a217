"""A prepared dataset: its manifest, its splits and its pictures."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from torch import Tensor

from benchkit.data.cards import FORMER_DIGESTS, card_names, find_card
from benchkit.data.splits import draw, link
from benchkit.data.stored_pictures import File, identify, read_picture
from benchkit.errors import BenchkitError, nearest
from benchkit.imaging.encodings import convert_pixels
from benchkit.imaging.input_kind import InputKind
from benchkit.records.runs import Split
from benchkit.records.stored import Stored, damaged
from benchkit.storage import Fields, check_folder_name, digest, home

MANIFEST = "manifest.json"
VALIDATION_FRACTION = 0.1

Role = Literal["input", "target"]
Kept = Literal["input", "target", "mask"]
ROLES: tuple[Role, Role] = ("input", "target")


class Pair(Fields):
    name: str
    input: File
    target: File
    mask: File | None = None  # One channel at the target's size: white on people, and black elsewhere.
    group: str | None = None  # Related shots that should end up with one tone. No split parts them.
    variant_of: str | None = None  # The pair whose input this is another rendering of. It trains, and is never scored.
    half: Role | None = None  # The side that unpaired training may see, where a published list says.
    scene: str | None = None  # Pairs of one scene are never parted by a split made here.
    crop_of: str | None = None  # Crops of one photo are one piece of evidence, though a split may part them.
    ignored_profile: str | None = None  # That of a target whose card ignores it, if the stored file no longer has it.
    labels: dict[str, str] = {}
    originals: dict[str, str] = {}  # Name to SHA-256 of the files that it was made from.

    def files(self) -> dict[Kept, File]:
        both: dict[Kept, File] = {"input": self.input, "target": self.target}
        return both | {"mask": self.mask} if self.mask else both


class Manifest(Stored):
    name: str
    input: InputKind
    synthetic: bool = False
    partial: bool = False  # Its counts are not its card's, pairs were left out, or it was limited.
    published_as: str | None = None  # Our card's name, if this is the whole dataset as the papers used it.
    published_split: bool = False  # Whether one of our cards split it, be it partial or renamed.
    sources: dict[str, str]
    settings: dict[str, Any]
    splits: dict[str, list[Pair]]
    unpaired: dict[Role, list[File]] = {}  # Pictures that have no partners.
    rejected: dict[str, str] = {}  # Name to reason.
    fingerprint: str

    @classmethod
    def from_format_1(cls, content: dict[str, Any]) -> dict[str, Any]:
        if content.get("synthetic"):
            for pair in content["splits"]["train"] + content["splits"]["test"]:
                pair["crop_of"] = pair["name"].partition("-")[0]
        return content | {"published_split": str(content["settings"].get("card"))[:12] in FORMER_DIGESTS}

    def fingerprint_of_contents(self) -> str:
        if self.unpaired:
            return unpaired_fingerprint(self.input, *self.unpaired.values())
        return fingerprint(self.input, *self.splits.values())

    @property
    def has_masks(self) -> bool:
        """Every pair has one, or none does. So it is with groups."""
        return any(pairs[0].mask for pairs in self.splits.values() if pairs)

    @property
    def has_groups(self) -> bool:
        return any(pairs[0].group for pairs in self.splits.values() if pairs)

    @property
    def augmented(self) -> bool:
        return any(pair.variant_of for pair in self.splits["train"])

    @property
    def is_only_scored(self) -> bool:
        """Whether it is photos alone, with no targets of any kind to learn from."""
        return bool(self.unpaired) and not self.unpaired["target"]

    @property
    def unpaired_split(self) -> Split:
        return "test" if self.is_only_scored else "train"

    @property
    def card(self) -> str | None:
        """Ours that it was prepared by, be it partial or renamed."""
        named = str(self.settings.get("card"))
        return named if named in card_names() else FORMER_DIGESTS.get(named[:12])

    def counts(self) -> dict[str, int]:
        return {part: len(members) for part, members in (self.unpaired or self.splits).items()}

    def files(self) -> list[File]:
        paired = [file for pairs in self.splits.values() for pair in pairs for file in pair.files().values()]
        return paired + [file for side in self.unpaired.values() for file in side]

    def indexes(self) -> dict[Path, bytes]:
        lines = {split: [json.dumps(row) + "\n" for row in self.metadata_rows(split)] for split in self.splits}
        return {Path(split, "metadata.jsonl"): "".join(each).encode() for split, each in lines.items() if each}

    def metadata_rows(self, split: str) -> list[dict[str, str]]:
        """The index that Hugging Face's `imagefolder` loader reads. No column is ever null."""
        if self.unpaired and split == self.unpaired_split:
            return [
                {"name": name_of(file), "file_name": file.within_split, "half": role}
                for role, side in self.unpaired.items()
                for file in side
            ]
        rows = []
        for pair, half in zip(self.splits[split], halves(self.splits[split]), strict=True):
            paths = {f"{role}_file_name": file.within_split for role, file in pair.files().items()}
            group = {"group": pair.group} if pair.group else {}
            rows.append({"name": pair.name, **paths, "half": half, **group, **pair.labels})
        return rows


def name_of(file: File) -> str:
    """What it was stored as, subfolders included."""
    return file.path.split("/", 2)[2].rpartition(".")[0]


def fingerprint(kind: InputKind, *splits: Iterable[Pair]) -> str:
    """Identifies pictures, their meaning and their split, wherever they lie and whatever the dataset is called."""

    def content(pair: Pair) -> list[str]:
        return [pair.name, *(file.sha256 for file in pair.files().values()), *filter(None, [pair.group])]

    contents = [[*map(content, split)] for split in splits]
    return digest([kind.encoding, kind.exposure + 0.0, contents])  # Adding 0.0 turns −0.0 into 0.0.


def unpaired_fingerprint(kind: InputKind, *sides: Iterable[File]) -> str:
    return digest([fingerprint(kind), [[file.sha256 for file in side] for side in sides]])


def pictures_of(folder: Path, pairs: Sequence[Pair]) -> list[set[str]]:
    """The pixel digests of each pair. A picture is the same one in either role."""
    digests = identify(folder, [file for pair in pairs for file in (pair.input, pair.target)])
    return [{*both} for both in zip(digests[::2], digests[1::2], strict=True)]


def _traits(folder: Path, pairs: Sequence[Pair]) -> list[set[str]]:
    return [own | _ties(pair) for pair, own in zip(pairs, pictures_of(folder, pairs), strict=True)]


def _ties(pair: Pair) -> set[str]:
    return {*filter(None, [pair.scene, pair.group])}


def without_variants(pairs: Iterable[Pair]) -> list[Pair]:
    return [pair for pair in pairs if not pair.variant_of]


def _drawn(pairs: Sequence[Pair], groups: Sequence[int], fraction: float, purpose: str, cap: bool = True) -> set[int]:
    """Some of the groups: the same ones with augmented inputs as without."""
    own = {pair.name: group for pair, group in zip(pairs, groups, strict=True) if not pair.variant_of}
    return {own[name] for name in draw([*own], [*own.values()], fraction, purpose, cap)}


def hold_out(folder: Path, pairs: Sequence[Pair], fraction: float, purpose: str) -> tuple[list[Pair], list[Pair]]:
    """The rest, and a fixed share of the pairs that has no picture, scene or group in common with it."""
    groups = link(_traits(folder, pairs))
    chosen, grouped = _drawn(pairs, groups, fraction, purpose), [*zip(pairs, groups, strict=True)]
    held = without_variants(pair for pair, group in grouped if group in chosen)
    return [pair for pair, group in grouped if group not in chosen], held


def halves(pairs: Sequence[Pair]) -> list[Role]:
    """The side of each pair that unpaired training may see: the published one, or else a seeded choice.

    Pairs of one scene, group or file stay in one half, or the training would see an input and its target after all.
    """
    groups = link([{*_ties(pair), pair.input.sha256, pair.target.sha256} for pair in pairs])
    inputs = _drawn(pairs, groups, 0.5, "half", cap=False)
    return [pair.half or ("input" if own in inputs else "target") for pair, own in zip(pairs, groups, strict=True)]


class Dataset(NamedTuple):
    folder: Path
    manifest: Manifest
    shown_as: InputKind | None = None  # What inputs are converted to as they are read, for weights that expect it.

    def parted(self, train: list[Pair], test: list[Pair]) -> "Dataset":
        """The same pictures under another split."""
        manifest = self.manifest.model_copy(update={"splits": {"train": train, "test": test}, "published_as": None})
        return self._replace(manifest=manifest.model_copy(update={"fingerprint": manifest.fingerprint_of_contents()}))

    def divide(self, split: Split) -> tuple[list[Pair], list[Pair]]:
        """The pairs to train on, and those to score."""
        train = self.manifest.splits["train"]
        if split == "test":
            return train, self.manifest.splits["test"]
        if split != "val":
            return [], without_variants(train) + self.manifest.splits["test"] * (split == "all")
        return hold_out(self.folder, train, VALIDATION_FRACTION, "val")

    def leaks(self, split: Split) -> list[tuple[Pair, Pair]]:
        """Each scored pair that shares a picture with a pair that `split` trains on, and that pair."""
        train, scored = self.divide(split)
        owners = {each: pair for pair, own in zip(train, pictures_of(self.folder, train), strict=True) for each in own}
        shared = (own & owners.keys() for own in pictures_of(self.folder, scored))
        return [(pair, owners[min(known)]) for pair, known in zip(scored, shared, strict=True) if known]

    def overlap(self, split: Split) -> int:
        return len(self.leaks(split))

    def groups(self, split: Split) -> list[int]:
        """For each scored pair, a number shared by those with a common input, target, scene or group."""
        pairs = self.divide(split)[1]
        traits = zip(pairs, _traits(self.folder, pairs), strict=True)
        return link([own | {pair.crop_of} if pair.crop_of else own for pair, own in traits])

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
        targets = dict.fromkeys(pair.target for pair, half in sides if half == "target")  # A shared one counts once.
        return [pair.input for pair, half in sides if half == "input"], list(targets)

    def unpaired_fingerprint(self, split: Split) -> str:
        return unpaired_fingerprint(self.manifest.input, *self.unpaired(split))

    def read(self, file: File) -> Tensor:
        pixels, held, wanted = read_picture(self.folder, file), self.manifest.input, self.shown_as
        if wanted is None or wanted == held or file.role != "input":
            return pixels
        return convert_pixels(pixels[None], held, wanted)[0]

    def read_pair(self, pair: Pair) -> tuple[Tensor, Tensor]:
        return self.read(pair.input), self.read(pair.target)

    def read_mask(self, pair: Pair) -> Tensor | None:
        """(1, H, W) uint8."""
        return self.read(pair.mask) if pair.mask else None


def dataset_folder(name: str, kind: str = "datasets") -> Path:
    check_folder_name(name, "dataset")
    return home() / kind / name


def prepared_names(kind: str = "datasets") -> list[str]:
    return sorted(path.parent.name for path in home().glob(f"{kind}/[!.]*/{MANIFEST}"))


def start_over(folder: Path) -> str:
    """Without a sound manifest, nothing shows that all in the folder is ours, so nobody is told to delete it."""
    return f"move {folder} elsewhere, and repeat the command that prepared it"


def open_dataset(name: str) -> Dataset:
    folder = dataset_folder(name)
    if not (folder / MANIFEST).is_file():
        raise BenchkitError(f"dataset {name!r} is not prepared; {_how_to_get(name)}")
    manifest = Manifest.read(folder / MANIFEST, start_over(folder))
    if manifest.format_version == 1 and manifest.fingerprint != manifest.fingerprint_of_contents():  # No checksum.
        raise damaged(folder / MANIFEST, start_over(folder))
    return Dataset(folder, manifest.model_copy(update={"name": name}))


def _how_to_get(name: str) -> str:
    if name in card_names():
        return f"run `benchkit prepare {name}{'' if find_card(name).downloads else ' --from PATH'}`"
    own = f"run `benchkit prepare pairs --name {name} --input DIR --target DIR`"
    if guess := nearest(name, prepared_names()):
        return f"use --dataset {guess}, or {own}"
    return f"run `benchkit prepare {guess}` if you meant that" if (guess := nearest(name, card_names())) else own
