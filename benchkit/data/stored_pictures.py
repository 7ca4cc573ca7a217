"""The picture files inside prepared data: plain upright RGB, each with its hash."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.files import SUFFIXES, Picture, decode, encode_png
from benchkit.imaging.input_kind import Encoding
from benchkit.storage import Fields, digest, file_digest


class File(Fields):
    path: str  # From the folder of the manifest.
    sha256: str


def store_bytes(data: bytes, folder: Path, path: str) -> File:
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / path).write_bytes(data)
    return File(path=path, sha256=digest(data))


class Converted(NamedTuple):
    """A picture, and the file to store for it."""

    data: bytes
    suffix: str
    picture: Picture


def convert_file(data: bytes, source: Path, declared: Encoding | None = None, only_srgb: bool = False) -> Converted:
    """Check a file and keep its bytes, or make it a PNG if it needs converting."""
    picture = decode(data, source, declared, only_srgb)
    if picture.verbatim and source.suffix.lower() in SUFFIXES:
        return Converted(data, source.suffix.lower(), picture)
    return as_png(picture.pixels, picture.encoding)


def as_png(pixels: Tensor, encoding: Encoding) -> Converted:
    return Converted(encode_png(pixels), ".png", Picture(pixels, encoding, verbatim=True))


def store_picture(source: Path, folder: Path, stem: str, declared: Encoding | None) -> tuple[File, Picture]:
    data, suffix, picture = convert_file(source.read_bytes(), source, declared)
    return store_bytes(data, folder, stem + suffix), picture


def is_intact(path: Path, file: File) -> bool:
    return path.is_file() and file_digest(path) == file.sha256


def read_picture(folder: Path, file: File) -> Tensor:
    """(3, H, W) code values, checked against their hash so that a fingerprint stays true."""
    path = folder / file.path
    if not path.is_file() or digest(data := path.read_bytes()) != file.sha256:
        raise BenchkitError(f"{path} is missing or has changed; delete {folder} and prepare it again")
    return decode(data, path, declared="srgb").pixels  # Declaring any encoding leaves the code values alone.


def common_encoding(sources: Sequence[Path], encodings: Sequence[Encoding]) -> Encoding:
    for source, encoding in zip(sources, encodings, strict=True):
        if encoding != encodings[0]:
            raise BenchkitError(
                f"{sources[0]} is {encodings[0]} but {source.name} is {encoding}; "
                "export all inputs alike, or pass --input-encoding if their profiles are wrong"
            )
    return encodings[0]
