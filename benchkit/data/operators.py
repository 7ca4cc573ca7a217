"""Operator data: scenes at even levels of each slider, for phase I of the sequential methods."""

import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from benchkit.data.dataset import (
    MANIFEST,
    Dataset,
    dataset_folder,
    open_dataset,
    pictures_of,
    prepared_names,
    start_over,
)
from benchkit.data.stored_pictures import File, identify, read_picture
from benchkit.errors import BenchkitError, unknown
from benchkit.imaging.files import encode_png, read_image
from benchkit.imaging.input_kind import Encoding
from benchkit.imaging.sliders import ABBREVIATIONS, adjust
from benchkit.ops import from_float, to_float
from benchkit.progress import track
from benchkit.records.runs import Split
from benchkit.records.stored import Stored, damaged
from benchkit.storage import Fields, digest, name_key, write_file
from benchkit.threads import map_ahead

KIND = "operators"


class Scene(Fields):
    """Either one picture, whose levels are rendered on demand, or an export's picture of every level."""

    name: str
    original: File | None = None
    exported: dict[str, list[File]] = {}  # By operator.
    drawn_from: list[str] = []  # The pixel digests of that pair, of which the scene may be a small copy or a crop.

    @property
    def photo(self) -> str:
        """What its crops have in common with it."""
        return name_key(re.sub(r"~\d+$", "", self.name))

    def files(self) -> list[File]:
        return [self.original] if self.original else [file for levels in self.exported.values() for file in levels]


class OperatorManifest(Stored):
    encoding: Encoding
    levels: int
    synthetic: bool = False
    sources: dict[str, str]
    settings: dict[str, Any] = {}
    scenes: list[Scene]
    fingerprint: str


def scenes_fingerprint(encoding: Encoding, levels: int, scenes: Sequence[Scene]) -> str:
    """Pixel digests add nothing to the files' own, and runs that were identified without them must still be."""
    digests: Any = {"drawn_from": True, "original": {"pixels"}, "exported": {"__all__": {"__all__": {"pixels"}}}}
    return digest([encoding, levels, [scene.model_dump(exclude=digests, exclude_defaults=True) for scene in scenes]])


class OperatorData(NamedTuple):
    folder: Path
    manifest: OperatorManifest

    def position(self, level: int) -> float:
        """Where the slider stands. Of 20 levels, 0 is at −1, 10 is the unedited scene, and 19 is at 0.9."""
        return level / (self.manifest.levels // 2) - 1

    def source(self, scene: Scene, operator: str, level: int) -> tuple[File, float]:
        """A file, and the slider strength still to be applied to it."""
        return (scene.original, self.position(level)) if scene.original else (scene.exported[operator][level], 0)

    def render(self, scene: Scene, operator: str, level: int) -> Tensor:
        """Float (3, H, W), in the data's encoding."""
        file, strength = self.source(scene, operator, level)
        return adjust(to_float(read_picture(self.folder, file)), operator, strength, self.manifest.encoding)

    def without_scored(self, dataset: Dataset, split: Split) -> Self:
        """Data that a recipe names may hold anything, so leave out the photos of scored pairs, by name and by pixels.

        Test pairs go under `val` too, since weights that were chosen there may be tested later.
        """
        pairs = dataset.manifest.splits["test"] + (dataset.divide(split)[1] if split == "val" else [])
        pictures, photos = set().union(*pictures_of(dataset.folder, pairs)), {name_key(pair.name) for pair in pairs}
        every = self.manifest.scenes
        photos |= {scene.photo for scene, own in zip(every, self._pictures(), strict=True) if own & pictures}
        scenes = [scene for scene in every if photos.isdisjoint([scene.photo, name_key(scene.name)])]
        if not scenes:
            raise BenchkitError(f"every scene of {self.folder.name!r} is one that will be scored; export others")
        fingerprint = scenes_fingerprint(self.manifest.encoding, self.manifest.levels, scenes)
        return self._replace(manifest=self.manifest.model_copy(update={"scenes": scenes, "fingerprint": fingerprint}))

    def _pictures(self) -> list[set[str]]:
        """The pixel digests of each scene's files, and of what it was drawn from."""
        scenes, origins = self.manifest.scenes, {}
        if self.manifest.format_version == 1 and (name := self.manifest.sources.get("dataset")) in prepared_names():
            folder, manifest, _ = open_dataset(name)  # Only their dataset knows.
            pairs = manifest.splits["train"]
            origins = dict(zip((pair.name for pair in pairs), pictures_of(folder, pairs), strict=True))
        digests = iter(identify(self.folder, [file for scene in scenes for file in scene.files()]))
        return [{*islice(digests, len(s.files())), *s.drawn_from, *origins.get(s.name, ())} for s in scenes]


def open_operator_data(name: str) -> OperatorData:
    folder = dataset_folder(name, KIND)
    if not folder.exists():
        raise unknown("operator data", name, prepared_names(KIND), "run `benchkit prepare operators --from PATH`")
    if not (folder / MANIFEST).is_file():
        raise BenchkitError(f"{folder / MANIFEST} is missing; {start_over(folder)}")
    manifest = OperatorManifest.read(folder / MANIFEST, start_over(folder))
    if manifest.format_version == 1 and manifest.fingerprint != scenes_fingerprint(
        manifest.encoding, manifest.levels, manifest.scenes
    ):
        raise damaged(folder / MANIFEST, start_over(folder))
    return OperatorData(folder, manifest)


def write_images(data: OperatorData, out: Path) -> None:
    """Every level as an 8-bit file, in the authors' layout."""
    jobs = [
        (out / short.upper() / f"{scene.name}-{level}.png", scene, operator, level)
        for scene in data.manifest.scenes
        for short, operator in ABBREVIATIONS.items()
        for level in range(data.manifest.levels)
    ]

    def write(job: tuple[Path, Scene, str, int]) -> None:
        path, pixels = job[0], from_float(data.render(*job[1:]), torch.uint8)
        if not os.path.lexists(path):
            write_file(path, encode_png(pixels))
        elif not torch.equal(read_image(path), pixels):
            raise BenchkitError(f"{path} already holds another picture; give --write-images an empty folder")

    list(track(map_ahead(write, jobs), "Writing levels", len(jobs)))
