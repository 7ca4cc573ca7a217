"""Making operator data, from a dataset's training inputs or from an export in the authors' layout."""

import re
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from benchkit.data.dataset import MANIFEST, Dataset, dataset_folder
from benchkit.data.limits import MAX_LEVELS
from benchkit.data.operators import KIND, OperatorData, OperatorManifest, Scene, open_operator_data
from benchkit.data.pairing import find_images
from benchkit.data.stored_pictures import File, common_encoding, store_bytes, store_picture
from benchkit.errors import BenchkitError
from benchkit.imaging.files import check_same_size, encode_png
from benchkit.imaging.input_kind import Encoding
from benchkit.imaging.sliders import ABBREVIATIONS, SLIDERS
from benchkit.ops import from_float, to_float
from benchkit.progress import track
from benchkit.records.runs import Split
from benchkit.storage import digest, exclusive, replacing_folder
from benchkit.threads import map_ahead

LONG_SIDE = 512


def prepare_scenes(dataset: Dataset, split: Split, count: int, levels: int, seed: int = 0) -> OperatorData:
    """`count` scenes from the inputs that `split` trains on. Once each photo is used, more are crops of them."""
    pairs, encoding = dataset.divide(split)[0], dataset.manifest.input.encoding
    if not pairs:
        raise BenchkitError(f"{dataset.manifest.name!r} has no training pairs to draw scenes from; use another")
    if encoding == "xyz":
        raise BenchkitError("sliders cannot be rendered on xyz inputs; train with --set operators=none")
    identity = digest([dataset.training_fingerprint(split), count, levels, seed])
    folder = dataset_folder(f"{dataset.manifest.name[:60]}-{identity[:10]}", KIND)
    order = np.random.default_rng(seed).permutation(len(pairs))

    def store(index: int, stage: Path) -> Scene:
        turn, pair = index // len(pairs), pairs[order[index % len(pairs)]]
        pixels = dataset.read(pair.input)
        if turn or max(pixels.shape) > LONG_SIDE:
            pixels = _shrunk(_cropped(pixels, np.random.default_rng([seed, index])) if turn else pixels)
            data, suffix = encode_png(pixels), ".png"
        else:
            data, suffix = (dataset.folder / pair.input.path).read_bytes(), Path(pair.input.path).suffix
        name = f"{pair.name}~{turn}" if turn else pair.name
        return Scene(name=name, original=store_bytes(data, stage, f"scenes/{name}{suffix}"))

    # Runs with other seeds want the same scenes at the same moment, so they wait for the first.
    with exclusive(folder.with_name(f"{folder.name}.turn"), wait=True):
        if not folder.exists():
            with replacing_folder(folder) as stage:
                scenes = list(track(map_ahead(lambda i: store(i, stage), range(count)), "Drawing scenes", count))
                OperatorManifest(
                    encoding=encoding,
                    levels=levels,
                    synthetic=dataset.manifest.synthetic,
                    sources={"dataset": dataset.manifest.name, "fingerprint": dataset.training_fingerprint(split)},
                    settings={"seed": seed, "photos": min(count, len(pairs))},
                    scenes=scenes,
                    fingerprint=_fingerprint(encoding, levels, scenes),
                ).save(stage / MANIFEST)
    return open_operator_data(folder.name)


def _cropped(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    for axis in (1, 2):
        length = max(1, round(pixels.shape[axis] * rng.uniform(0.5, 0.8)))
        pixels = pixels.narrow(axis, int(rng.integers(pixels.shape[axis] - length + 1)), length)
    return pixels


def _shrunk(pixels: Tensor) -> Tensor:
    scale = LONG_SIDE / max(pixels.shape[1:])
    if scale >= 1:
        return pixels
    size = [max(1, round(side * scale)) for side in pixels.shape[1:]]
    return from_float(F.interpolate(to_float(pixels)[None], size, mode="bilinear", antialias=True)[0], pixels.dtype)


def _fingerprint(encoding: Encoding, levels: int, scenes: list[Scene]) -> str:
    return digest([encoding, levels, [scene.model_dump(exclude_defaults=True) for scene in scenes]])


def import_export(source: Path, name: str, declared: Encoding | None, overwrite: bool) -> OperatorData:
    """Copy `{BC,EX,WB,VB}/<scene>-<level>.png`, as exported from Lightroom."""
    found, levels = _find_levels(source)
    folder = dataset_folder(name, KIND)

    def store(scene: str, stage: Path) -> tuple[Scene, Encoding]:
        exported: dict[str, list[File]] = {operator: [] for operator in SLIDERS}
        paths, encodings = [], []
        for operator, files in exported.items():
            for index, level in enumerate(levels):
                paths.append(found[scene, operator, level])
                file, picture = store_picture(paths[-1], stage, f"{operator}/{scene}-{index}", declared)
                if len(paths) == 1:
                    first = picture.pixels
                check_same_size(first, picture.pixels, paths[0], paths[-1])
                files.append(file)
                encodings.append(picture.encoding)
        return Scene(name=scene, exported=exported), common_encoding(paths, encodings)

    names = sorted({scene for scene, _, _ in found})
    with replacing_folder(folder) as stage:
        stored = list(track(map_ahead(lambda scene: store(scene, stage), names), "Reading the export", len(names)))
        scenes = [scene for scene, _ in stored]
        encoding = common_encoding([found[n, "exposure", levels[0]] for n in names], [each for _, each in stored])
        manifest = OperatorManifest(
            encoding=encoding,
            levels=len(levels),
            sources={"export": str(source.resolve())},
            scenes=scenes,
            fingerprint=_fingerprint(encoding, len(levels), scenes),
        )
        manifest.save(stage / MANIFEST)
        if folder.exists() and not overwrite and open_operator_data(name).manifest.fingerprint != manifest.fingerprint:
            raise BenchkitError(f"different operator data is named {name!r}; choose another --name, or --overwrite it")
    return OperatorData(folder, manifest)


def _find_levels(source: Path) -> tuple[dict[tuple[str, str, int], Path], range]:
    """Each file by scene, operator and level, once all of them are known to be there."""
    folders = {path.name.lower(): path for path in source.iterdir() if path.is_dir()}
    found: dict[tuple[str, str, int], Path] = {}
    for short, operator in ABBREVIATIONS.items():
        if short not in folders:
            raise BenchkitError(f"{source} has no {short.upper()} folder ({operator}); export all of BC, EX, WB and VB")
        for key, path in find_images(folders[short]).items():
            if not (match := re.fullmatch(r"(.+)-([0-9]+)", key)) or int(match[2]) > MAX_LEVELS:
                raise BenchkitError(f"{path} is not named <scene>-<level>, with a level up to {MAX_LEVELS}; rename it")
            if (twin := found.setdefault((match[1], operator, int(match[2])), path)) != path:
                raise BenchkitError(f"{twin} and {path.name} are the same level; remove one")
    numbers = {level for _, _, level in found}
    # Numbering may start at 0 or 1. Any later start means that levels are missing.
    levels = range(min(*numbers, 1), max(*numbers, 1 + min(numbers)) + 1)
    for scene in sorted({scene for scene, _, _ in found}):
        for short, operator in ABBREVIATIONS.items():
            for level in levels:
                if (scene, operator, level) not in found:
                    raise BenchkitError(
                        f"{folders[short]} has no level {level} of {scene!r}; export {scene}-{level}.png"
                    )
    return found, levels
