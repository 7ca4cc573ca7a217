"""Where prepared data may go, and which of the files that lie there are its own."""

import os
from pathlib import Path

from benchkit.data.dataset import MANIFEST, Manifest, dataset_folder, start_over
from benchkit.data.operators import KIND, OperatorManifest
from benchkit.errors import BenchkitError
from benchkit.records.stored import is_stored
from benchkit.storage import digest

JOURNAL = ".journal.jsonl"

Own = dict[Path, str | None]


def free_folder(name: str, kind: str = "datasets") -> Path:
    """Where prepared data of this name goes, unless something else lies there."""
    folder = dataset_folder(name, kind)
    if (folder / MANIFEST).is_file() and is_stored(folder / MANIFEST):
        (own_scenes if kind == KIND else own_files)(folder)  # A damaged manifest is refused before any work.
    elif os.path.lexists(folder) and not folder.exists():
        raise BenchkitError(f"{folder} links to {folder.readlink()}, which is not there; mount or make that folder")
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BenchkitError(f"{folder} holds files that benchkit did not prepare; choose another --name, or move it")
    return folder


def own_files(folder: Path) -> Own:
    if not (folder / MANIFEST).exists():
        return {}
    manifest = Manifest.read(folder / MANIFEST, start_over(folder))
    indexes = {name: digest(index) for name, index in manifest.indexes().items()}
    return {Path(MANIFEST): None, Path(JOURNAL): None} | indexes | {Path(f.path): f.sha256 for f in manifest.files()}


def own_scenes(folder: Path) -> Own:
    if not (folder / MANIFEST).exists():
        return {}
    scenes = OperatorManifest.read(folder / MANIFEST, start_over(folder)).scenes
    return {Path(MANIFEST): None} | {Path(file.path): file.sha256 for scene in scenes for file in scene.files()}
