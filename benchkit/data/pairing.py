"""Matching files by name, whatever their extension or letter case."""

import csv
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from benchkit.errors import BenchkitError, nearest
from benchkit.imaging.files import SUFFIXES
from benchkit.storage import name_key

_LISTED_SUFFIXES = (*SUFFIXES, ".dng")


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


def read_names(path: Path, known: Sequence[str]) -> set[str]:
    return known_names(path.read_bytes(), path, known)


def known_names(data: bytes, source: object, known: Sequence[str]) -> set[str]:
    """The `known` names that a list gives. Any other is an error, for a misspelt test pair would be trained on."""
    by_key = {name_key(name): name for name in known}
    listed = listed_keys(data, source, by_key)
    for key, (number, line) in listed.items():
        if key not in by_key:
            guess = nearest(key, by_key)
            remedy = f"did you mean {by_key[guess]!r}?" if guess else "remove the line, or add that pair"
            raise BenchkitError(f"{source}, line {number}: no pair is named {line[:80]!r}; {remedy}")
    return {by_key[key] for key in listed}


def listed_keys(data: bytes, source: object, keys: Collection[str]) -> dict[str, tuple[int, str]]:
    """The key, line number and text of each name in a list: one a line, bare or as a file name or path."""
    try:
        lines = data.decode("utf-8-sig").splitlines()
    except UnicodeError:
        raise BenchkitError(f"{source} is not UTF-8 text; save it as UTF-8, one name a line") from None
    listed: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(lines, 1):
        if (key := _listed_key(line, keys)) in keys or (key and not key.startswith("#")):
            listed.setdefault(key, (number, line.strip()))
    if not listed:
        raise BenchkitError(f"{source} lists no names; write one on each line")
    return listed


def _listed_key(line: str, keys: Collection[str]) -> str:
    """The key that a line stands for. A real name may hold dots or commas, so the literal reading comes first."""
    key = name_key(line.strip())
    if key in keys or key.startswith("#"):
        return key
    unquoted = ",".join(next(csv.reader([key.rstrip(",; \t")]), [])).strip()
    path = PureWindowsPath(unquoted)  # It splits at both kinds of slash.
    return path.stem if path.name not in keys and path.suffix in _LISTED_SUFFIXES else path.name
