"""Matching files by name, whatever their extension or letter case."""

import unicodedata
from pathlib import Path
from typing import NamedTuple

from benchkit.data.matching import match as match
from benchkit.errors import BenchkitError, nearest
from benchkit.imaging.files import SUFFIXES
from benchkit.storage import name_key


class FilePair(NamedTuple):
    name: str
    input: Path
    target: Path


def find_images(folder: Path) -> dict[str, Path]:
    """The images directly in `folder`, by the key of their name."""
    if not folder.is_dir():
        raise BenchkitError(f"{folder} is not a folder; check the path")
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.suffix.lower() not in SUFFIXES:
            continue
        if (twin := found.setdefault(name_key(path.stem), path)) != path:
            raise BenchkitError(f"{twin} and {path.name} have the same name; remove or rename one")
    if not found:
        raise BenchkitError(f"{folder} holds no images; give the folder that has the {', '.join(SUFFIXES)} files")
    return found


def pair_folders(input_folder: Path, target_folder: Path) -> list[FilePair]:
    inputs, targets = find_images(input_folder), find_images(target_folder)
    for files, others, other_folder in ((inputs, targets, target_folder), (targets, inputs, input_folder)):
        if lonely := sorted(files.keys() - others.keys()):
            more = f", nor have {len(lonely) - 1} more" if len(lonely) > 1 else ""
            guess = nearest(lonely[0], others.keys() - files.keys())
            remedy = f"if that is {others[guess].name}, name them alike" if guess else "add it, or remove this file"
            raise BenchkitError(f"{files[lonely[0]]} has no partner in {other_folder}{more}; {remedy}")
    return [
        FilePair(unicodedata.normalize("NFC", inputs[key].stem), inputs[key], targets[key]) for key in sorted(inputs)
    ]
