"""Operator data: scenes at even levels of each slider, for phase I of the sequential methods."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from benchkit.data.dataset import MANIFEST, Pair, dataset_folder, prepared_names
from benchkit.data.stored_pictures import File, read_picture
from benchkit.errors import BenchkitError, unknown
from benchkit.imaging.files import read_image, write_png
from benchkit.imaging.input_kind import Encoding
from benchkit.imaging.sliders import ABBREVIATIONS, adjust
from benchkit.ops import from_float, to_float
from benchkit.progress import note, track
from benchkit.records.stored import Stored
from benchkit.storage import Fields, name_key
from benchkit.threads import map_ahead

KIND = "operators"


class Scene(Fields):
    """Either one picture, whose levels are rendered on demand, or an export's picture of every level."""

    name: str
    original: File | None = None
    exported: dict[str, list[File]] = {}  # By operator.


class OperatorManifest(Stored):
    encoding: Encoding
    levels: int
    synthetic: bool = False
    sources: dict[str, str]
    settings: dict[str, Any] = {}
    scenes: list[Scene]
    fingerprint: str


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

    def without_scenes_in(self, pairs: Sequence[Pair]) -> Self:
        """Data that a recipe names may hold anything, so leave out these pairs' namesakes and their crops."""
        held_out = {name_key(pair.name) for pair in pairs}
        scenes = [scene for scene in self.manifest.scenes if name_key(scene.name.partition("~")[0]) not in held_out]
        if not scenes:
            raise BenchkitError(f"every scene of {self.folder.name!r} is one that will be scored; export others")
        if dropped := len(self.manifest.scenes) - len(scenes):
            note(f"Leaving out {dropped} operator scenes that are named like pairs to be scored.")
        return self._replace(manifest=self.manifest.model_copy(update={"scenes": scenes}))


def open_operator_data(name: str) -> OperatorData:
    folder = dataset_folder(name, KIND)
    if not (folder / MANIFEST).is_file():
        raise unknown("operator data", name, prepared_names(KIND), "run `benchkit prepare operators --from PATH`")
    return OperatorData(folder, OperatorManifest.read(folder / MANIFEST, f"delete {folder} and prepare it again"))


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
        if not path.exists():
            write_png(path, pixels)
        elif not torch.equal(read_image(path), pixels):
            raise BenchkitError(f"{path} already holds another picture; give --write-images an empty folder")

    list(track(map_ahead(write, jobs), "Writing levels", len(jobs)))
