"""The picture files inside prepared data: plain upright RGB, each with the digests of its bytes and its pixels."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import xxhash
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.files import Picture, decode, decode_in_any_process, decode_verbatim, encode_png
from benchkit.imaging.formats import true_suffix
from benchkit.imaging.input_kind import Encoding
from benchkit.progress import track
from benchkit.records.stored import Stored
from benchkit.storage import Fields, digest, file_digest, home
from benchkit.threads import map_ahead

DEMO = "demo-synthetic"


class File(Fields):
    path: str  # From the folder of the manifest.
    sha256: str
    pixels: str | None = None  # Its `pixel_digest`. Format 1 has none, so ask `identify`.

    @property
    def within_split(self) -> str:
        return self.path.partition("/")[2]

    @property
    def role(self) -> str:
        return self.within_split.partition("/")[0]

    def in_split(self, split: str) -> Self:
        return self.model_copy(update={"path": f"{split}/{self.within_split}"})


class Converted(NamedTuple):
    """A picture, and the file to store for it."""

    data: bytes
    suffix: str
    picture: Picture

    def as_file(self, stem: str) -> File:
        return File(path=stem + self.suffix, sha256=digest(self.data), pixels=pixel_digest(self.picture.pixels))

    def store(self, folder: Path, stem: str) -> File:
        file = self.as_file(stem)
        (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
        (folder / file.path).write_bytes(self.data)
        return file


def convert_file(data: bytes, source: Path, declared: Encoding | None = None, only_srgb: bool = False) -> Converted:
    """Check a file and keep its bytes, or make it a PNG if it needs converting."""
    picture = decode(data, source, declared, only_srgb)
    if picture.verbatim:
        return Converted(data, true_suffix(data, source), picture)
    return as_png(picture.pixels, picture.encoding)


def as_png(pixels: Tensor, encoding: Encoding) -> Converted:
    return Converted(encode_png(pixels), ".png", Picture(pixels, encoding, verbatim=True))


def is_intact(folder: Path, file: File) -> bool:
    path = folder / file.path
    return path.is_file() and file_digest(path) == file.sha256


def changed(folder: Path, file: File) -> BenchkitError:
    command = "run `benchkit demo`" if folder.name == DEMO else f"repeat the command that prepared {folder.name!r}"
    return BenchkitError(f"{folder / file.path} is missing or has changed; {command}, which mends it")


def read_stored(folder: Path, file: File) -> bytes:
    """Checked against its hash, so that a fingerprint stays true."""
    path = folder / file.path
    if not path.is_file() or digest(data := path.read_bytes()) != file.sha256:
        raise changed(folder, file)
    return data


def read_picture(folder: Path, file: File) -> Tensor:
    """(3, H, W) code values."""
    return decode_verbatim(read_stored(folder, file), folder / file.path)


def read_in_any_process(folder: Path, file: File) -> np.ndarray:
    """(H, W, 3) code values, for datasets that a user's DataLoader may fork."""
    return decode_in_any_process(read_stored(folder, file), folder / file.path)


def pixel_digest(pixels: Tensor) -> str:
    """Equal for the same (3, H, W) values, even if one has them in 8 bits and the other in 16."""
    samples = np.ascontiguousarray(pixels.permute(1, 2, 0).numpy())
    if samples.dtype == np.uint16:
        low, high = samples.view(np.uint8).reshape(len(samples), -1, 2).transpose(2, 0, 1)
        if all(map(np.array_equal, low, high)):  # Widening repeats each byte.
            samples = np.ascontiguousarray(low)
    hashed = xxhash.xxh3_128(str(tuple(pixels.shape)).encode())
    hashed.update(samples.data)
    return hashed.hexdigest()


class PixelDigests(Stored):
    """What a manifest of format 1 lacks. It is kept apart, so that the data stays as it was written."""

    by_sha256: dict[str, str]


_computed: dict[Path, dict[str, str]] = {}  # Also spares a read-only home from decoding twice in one process.


def identify(folder: Path, files: Sequence[File]) -> list[str]:
    """Each file's `pixel_digest`. Only those files are decoded whose digest was never taken."""
    path = home() / "pixel-digests" / f"{folder.parent.name}-{folder.name}.json"
    if path not in _computed:
        _computed[path] = {}
        with suppress(OSError, BenchkitError):
            _computed[path] = PixelDigests.read(path, "").by_sha256
    known = _computed[path]
    if new := {file.sha256: file for file in files if not file.pixels and file.sha256 not in known}:
        digests = map_ahead(lambda file: pixel_digest(read_picture(folder, file)), new.values())
        known.update(zip(new, track(digests, f"Identifying the pictures of {folder.name}", len(new)), strict=True))
        with suppress(OSError):
            PixelDigests(by_sha256=known).save(path)
    return [file.pixels or known[file.sha256] for file in files]


def common_encoding(sources: Sequence[Path], encodings: Sequence[Encoding]) -> Encoding:
    for source, encoding in zip(sources, encodings, strict=True):
        if encoding != encodings[0]:
            raise BenchkitError(
                f"{sources[0]} is {encodings[0]} but {source.name} is {encoding}; "
                "export all inputs alike, or pass --input-encoding if their profiles are wrong"
            )
    return encodings[0]
