"""Image files to and from (3, H, W) uint8 or uint16 tensors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyvips
import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.formats import SUFFIXES as SUFFIXES
from benchkit.imaging.formats import is_picture as is_picture
from benchkit.imaging.input_kind import Encoding
from benchkit.imaging.profiles import embedded_encoding, profile_name, to_srgb
from benchkit.storage import write_file

MAX_PIXELS = 250_000_000

pyvips.cache_set_max(0)  # Its cache would keep decoded images alive.


class Picture(NamedTuple):
    pixels: Tensor
    encoding: Encoding
    verbatim: bool  # Whether a reader that knows no orientation, profile or alpha gets these same pixels.


def check_pixels(width: int, height: int, source: Path) -> None:
    if width * height > MAX_PIXELS:
        raise BenchkitError(f"{source} has more than {MAX_PIXELS // 10**6} megapixels; scale it down")


@contextmanager
def readable(source: Path, data: bytes) -> Iterator[None]:
    """libvips decodes only when pixels are asked for, so a damaged file can fail anywhere in the block."""
    try:
        yield
    except pyvips.Error:
        cause = "is truncated, damaged or not an image" if data else "is empty"
        raise BenchkitError(f"{source} {cause}; replace or remove it") from None


def open_image(data: bytes, source: Path) -> pyvips.Image:
    """Only the header is read. The pixels can be read once, from the top down."""
    image = pyvips.Image.new_from_buffer(data, "", fail_on="error", access="sequential")
    check_pixels(image.width, image.height, source)
    return image


def _in_memory(image: pyvips.Image) -> tuple[pyvips.Image, np.ndarray]:
    """Both share one buffer, (H, W, bands). Left to itself, libvips would decode into another, or into a file."""
    samples = np.empty((image.height, image.width, image.bands), np.uint8 if image.format == "uchar" else np.uint16)
    held = pyvips.Image.new_from_memory(samples.data, image.width, image.height, image.bands, image.format)
    image.write(held)
    return held, samples


def load(image: pyvips.Image, source: Path) -> tuple[pyvips.Image, np.ndarray | None]:
    """Decode it. The samples are given too, if they are the file's own."""
    if image.interpretation in ("labq", "labs"):
        converted = image.colourspace("rgb16").copy()
        converted.remove("icc-profile-data")
        return _in_memory(converted)[0], None
    if image.format not in ("uchar", "ushort"):
        raise BenchkitError(f"{source} holds {image.format} samples; save it with 8 or 16 bits a channel")
    return _in_memory(image)


def interpret(
    image: pyvips.Image, samples: np.ndarray | None, declared: Encoding | None = None, only_srgb: bool = False
) -> Picture:
    """A loaded image as upright RGB, without alpha.

    A `declared` encoding overrides an RGB file's profile. Otherwise a profile that is none of our
    encodings is converted to sRGB, and with `only_srgb` so is every other.
    """
    encoding = declared if declared and image.interpretation != "cmyk" else embedded_encoding(image)
    if image.bands != 3 or (image.get_typeof("orientation") and image.get("orientation") != 1):
        image, samples = image.autorot(), None
    if encoding is None or (only_srgb and encoding != "srgb"):
        image, encoding, samples = to_srgb(image), "srgb", None
    verbatim = samples is not None
    if samples is None:
        _, samples = _in_memory(image[:3] if image.bands >= 3 else image[0].bandjoin([image[0], image[0]]))
    return Picture(torch.from_numpy(samples).permute(2, 0, 1), encoding, verbatim)


def decode(data: bytes, source: Path, declared: Encoding | None = None, only_srgb: bool = False) -> Picture:
    with readable(source, data):
        return interpret(*load(open_image(data, source), source), declared, only_srgb)


def profile_of(data: bytes, source: Path) -> str:
    with readable(source, data):
        return profile_name(open_image(data, source))


def read_image(path: Path) -> Tensor:
    """The file's picture in sRGB."""
    return decode(path.read_bytes(), path, only_srgb=True).pixels


def to_vips(pixels: Tensor) -> pyvips.Image:
    interpretation = "rgb16" if pixels.dtype == torch.uint16 else "srgb"
    return pyvips.Image.new_from_array(pixels.cpu().permute(1, 2, 0).numpy(), interpretation=interpretation)


def encode_png(pixels: Tensor) -> bytes:
    return to_vips(pixels).pngsave_buffer(compression=3, filter="sub", keep="none")


def encode_jpeg(pixels: Tensor) -> bytes:
    return to_vips(pixels).jpegsave_buffer(Q=85, keep="none")


def write_png(path: Path, pixels: Tensor) -> None:
    write_file(path, encode_png(pixels))


def check_same_size(first: Tensor, second: Tensor, first_name: object, second_name: object) -> None:
    if first.shape != second.shape:
        sizes = [f"{image.shape[-1]}×{image.shape[-2]}" for image in (first, second)]
        raise BenchkitError(
            f"{first_name} is {sizes[0]} but {second_name} is {sizes[1]}; export both at one size and orientation"
        )
