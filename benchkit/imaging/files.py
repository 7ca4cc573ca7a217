"""Image files to and from (3, H, W) uint8 or uint16 tensors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyvips
import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.encodings import Encoding
from benchkit.imaging.profiles import embedded_encoding, to_srgb
from benchkit.storage import write_file

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp")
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
    """Only the header is read."""
    image = pyvips.Image.new_from_buffer(data, "", fail_on="error")
    check_pixels(image.width, image.height, source)
    return image


def interpret(image: pyvips.Image, source: Path, declared: Encoding | None = None, only_srgb: bool = False) -> Picture:
    """As upright RGB, without alpha.

    A `declared` encoding overrides an RGB file's profile. Otherwise a profile that is none of our
    encodings is converted to sRGB, and with `only_srgb` so is every other.
    """
    if image.interpretation in ("labq", "labs"):
        return interpret(image.colourspace("rgb16"), source, "srgb")._replace(verbatim=False)
    if image.format not in ("uchar", "ushort"):
        raise BenchkitError(f"{source} holds {image.format} samples; save it with 8 or 16 bits a channel")
    encoding = declared if declared and image.interpretation != "cmyk" else embedded_encoding(image)
    upright = not image.get_typeof("orientation") or image.get("orientation") == 1
    verbatim = upright and image.bands == 3
    if encoding is None or (only_srgb and encoding != "srgb"):
        image, encoding, verbatim = to_srgb(image), "srgb", False
    if not verbatim:
        image = image.autorot()
        image = image[:3] if image.bands >= 3 else image[0].bandjoin([image[0], image[0]])
    pixels = image.numpy().reshape(image.height, image.width, 3)
    return Picture(torch.from_numpy(pixels).permute(2, 0, 1), encoding, verbatim)


def decode(data: bytes, source: Path, declared: Encoding | None = None, only_srgb: bool = False) -> Picture:
    with readable(source, data):
        return interpret(open_image(data, source), source, declared, only_srgb)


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
