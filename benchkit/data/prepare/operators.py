"""Making operator data, from a dataset's training inputs or from an export in the authors' layout."""

import re
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from benchkit.data.alignment import scaled
from benchkit.data.dataset import MANIFEST, Dataset, dataset_folder, pictures_of, prepared_names
from benchkit.data.limits import MAX_LEVELS
from benchkit.data.operators import KIND, OperatorData, OperatorManifest, Scene, open_operator_data, scenes_fingerprint
from benchkit.data.pairing import find_images
from benchkit.data.prepare.places import Own, free_folder, own_scenes
from benchkit.data.stored_pictures import (
    Converted,
    File,
    as_png,
    common_encoding,
    convert_file,
    identify,
    is_intact,
    read_stored,
)
from benchkit.errors import BenchkitError
from benchkit.imaging.files import Picture, check_same_size
from benchkit.imaging.input_kind import Encoding
from benchkit.imaging.sliders import ABBREVIATIONS, SLIDERS
from benchkit.ops import from_float, to_float
from benchkit.ownership import check_ours, replacing_folder, set_aside
from benchkit.progress import note, track
from benchkit.records.runs import Split
from benchkit.records.stored import is_stored
from benchkit.storage import digest, exclusive, file_digest, write_file
from benchkit.threads import map_ahead

LONG_SIDE = 512


def prepare_scenes(
    dataset: Dataset, split: Split, count: int, levels: int, seed: int = 0, overwrite: bool = False
) -> OperatorData:
    """`count` scenes from the inputs that `split` trains on. Once each photo is used, more are crops of them.

    Scenes that were drawn before are used again, unless they are damaged or would now be drawn otherwise.
    """
    pairs, encoding = dataset.divide(split)[0], dataset.manifest.input.encoding
    if not pairs:
        raise BenchkitError(f"{dataset.manifest.name!r} has no training pairs to draw scenes from; use another")
    if encoding == "xyz":
        raise BenchkitError("sliders cannot be rendered on xyz inputs; train with --set operators=none")
    identity = digest([dataset.training_fingerprint(split), count, levels, seed])
    folder = dataset_folder(f"{dataset.manifest.name[:60]}-{identity[:10]}", KIND)
    photos = [pairs[index] for index in np.random.default_rng(seed).permutation(len(pairs))[:count]]
    origins = pictures_of(dataset.folder, photos)
    earlier: Own = {}

    def draw(index: int) -> tuple[Scene, bytes]:
        turn, place = divmod(index, len(photos))
        pair = photos[place]
        pixels = dataset.read(pair.input)
        if turn or max(pixels.shape) > LONG_SIDE:
            small = _shrunk(_cropped(pixels, np.random.default_rng([seed, index])) if turn else pixels)
            converted = as_png(small, encoding)
        else:
            data, suffix = read_stored(dataset.folder, pair.input), Path(pair.input.path).suffix
            converted = Converted(data, suffix, Picture(pixels, encoding, verbatim=True))
        name, origin = f"{pair.name}~{turn}" if turn else pair.name, sorted(origins[place])
        return Scene(name=name, original=converted.as_file(f"scenes/{name}"), drawn_from=origin), converted.data

    def store(index: int) -> Scene:
        scene, data = draw(index)
        [file] = scene.files()
        if not is_intact(folder, file):  # A run may be reading those that are.
            if (path := folder / file.path).exists() and file_digest(path) != earlier.get(Path(file.path)):
                set_aside(path, path)
            write_file(path, data)
        return scene

    def is_drawn_alike(index: int, stored: File) -> bool:
        return identify(folder, [stored]) == identify(folder, draw(index)[0].files())

    def current() -> OperatorData | None:
        with suppress(BenchkitError):
            data = open_operator_data(folder.name)
            files = [file for scene in data.manifest.scenes for file in scene.files()]
            is_whole = all(is_intact(folder, file) for file in files)
            if is_whole and all(is_drawn_alike(index, files[index]) for index in {0, count - 1}):
                return data
        return None

    if not overwrite and (data := current()):
        return data
    # Runs with other seeds want the same scenes at the same moment, so they wait for the first.
    with exclusive(folder.with_name(f"{folder.name}.turn"), wait=True):
        if not overwrite and (data := current()):
            return data
        if not overwrite and (folder / MANIFEST).exists():
            note(f"The scenes in {folder} are damaged or out of date, so they are drawn again.")
        check_ours(folder / MANIFEST, proof=is_stored)
        with suppress(BenchkitError):
            earlier |= own_scenes(folder)
        scenes = list(track(map_ahead(store, range(count)), "Drawing scenes", count))
        OperatorManifest(
            encoding=encoding,
            levels=levels,
            synthetic=dataset.manifest.synthetic,
            sources={"dataset": dataset.manifest.name, "fingerprint": dataset.training_fingerprint(split)},
            settings={"seed": seed, "photos": len(photos)},
            scenes=scenes,
            fingerprint=scenes_fingerprint(encoding, levels, scenes),
        ).save(folder / MANIFEST)
    return open_operator_data(folder.name)


def _cropped(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    for axis in (1, 2):
        length = max(1, round(pixels.shape[axis] * rng.uniform(0.5, 0.8)))
        pixels = pixels.narrow(axis, int(rng.integers(pixels.shape[axis] - length + 1)), length)
    return pixels


def _shrunk(pixels: Tensor) -> Tensor:
    if max(pixels.shape) <= LONG_SIDE:
        return pixels
    size = scaled(pixels.shape[1:], LONG_SIDE / max(pixels.shape))
    return from_float(F.interpolate(to_float(pixels)[None], size, mode="bilinear", antialias=True)[0], pixels.dtype)


def import_export(source: Path, name: str, declared: Encoding | None, overwrite: bool) -> OperatorData:
    """Copy `{BC,EX,WB,VB}/<scene>-<level>.png`, as exported from Lightroom."""
    found, levels = _find_levels(source)
    folder = free_folder(name, KIND)

    def store(scene: str, stage: Path) -> tuple[Scene, Encoding]:
        exported: dict[str, list[File]] = {operator: [] for operator in SLIDERS}
        paths, encodings = [], []
        for operator, files in exported.items():
            for index, level in enumerate(levels):
                paths.append(found[scene, operator, level])
                converted = convert_file(paths[-1].read_bytes(), paths[-1], declared)
                file, picture = converted.store(stage, f"{operator}/{scene}-{index}"), converted.picture
                if len(paths) == 1:
                    first = picture.pixels
                check_same_size(first, picture.pixels, paths[0], paths[-1])
                files.append(file)
                encodings.append(picture.encoding)
        return Scene(name=scene, exported=exported), common_encoding(paths, encodings)

    names = sorted({scene for scene, _, _ in found})
    with replacing_folder(folder, own_scenes) as stage:
        stored = list(track(map_ahead(lambda scene: store(scene, stage), names), "Reading the export", len(names)))
        scenes = [scene for scene, _ in stored]
        encoding = common_encoding([found[n, "exposure", levels[0]] for n in names], [each for _, each in stored])
        manifest = OperatorManifest(
            encoding=encoding,
            levels=len(levels),
            sources={"export": str(source.resolve())},
            scenes=scenes,
            fingerprint=scenes_fingerprint(encoding, len(levels), scenes),
        )
        manifest.save(stage / MANIFEST)
        is_kept = name in prepared_names(KIND) and not overwrite
        if is_kept and open_operator_data(name).manifest.fingerprint != manifest.fingerprint:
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
    scenes = sorted({scene for scene, _, _ in found})
    for scene, (short, operator), level in product(scenes, ABBREVIATIONS.items(), levels):
        if (scene, operator, level) not in found:
            raise BenchkitError(f"{folders[short]} has no level {level} of {scene!r}; export {scene}-{level}.png")
    return found, levels
