"""What the reader of any format gives: all that the file says, and a way to get its pixels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyvips

from benchkit.errors import BenchkitError
from benchkit.imaging.colours import Stated
from benchkit.imaging.exif import Exif

MAX_PIXELS = 250_000_000

Space = Literal["grey", "rgb", "cmyk", "lab", "raw"]  # The reader turns the last two into sRGB.


class Opened(NamedTuple):
    load: Callable[[], pyvips.Image]  # 8 or 16 bits: the colour bands, then straight alpha if there is any.
    space: Space
    colours: Stated | None = None  # Unless the file leaves that to its EXIF.
    exif: Exif = Exif()
    exif_block: bytes = b""  # If it is one of its own, which can move to another file whole.
    xmp: bytes = b""
    iptc: bytes = b""
    texts: bytes = b""  # A PNG's title, author and the like, as whole chunks.
    is_upright: bool = False  # Whether the decoder turns it, so that any orientation in the metadata is spent.
    pictures: int = 1  # Pages or frames, but not thumbnails, gain maps or depth maps.
    is_plain: bool = False  # Whether any library decodes it, and to these samples.
    remarks: tuple[str, ...] = ()  # Each follows the file's name in a note.


def check_pixels(width: int, height: int, source: Path) -> None:
    if width * height > MAX_PIXELS:
        raise BenchkitError(f"{source} has more than {MAX_PIXELS // 10**6} megapixels; scale it down")


def unsupported(source: Path, what: str) -> BenchkitError:
    """For a file that may well be sound."""
    return BenchkitError(f"{source} {what}, which benchkit does not read; save a copy as 8- or 16-bit RGB PNG or TIFF")


@contextmanager
def readable(source: Path) -> Iterator[None]:
    """A damaged file can make a decoder raise nearly anything, and libvips decodes only when pixels are asked for."""
    try:
        yield
    except (BenchkitError, MemoryError, ImportError):
        raise
    except Exception as error:
        raise BenchkitError(f"{source} is truncated or damaged; replace it with a good copy") from error


def blob(image: pyvips.Image, field: str) -> bytes:
    return image.get(field) if image.get_typeof(field) else b""


def from_array(samples: np.ndarray, space: Space | None = None, bits: int | None = None) -> pyvips.Image:
    """(H, W) or (H, W, bands) of unsigned numbers that use their lowest `bits`, at full scale in 8 or 16."""
    samples = np.atleast_3d(samples)
    if (bits := bits or 8 * samples.itemsize) > 16:
        samples, bits = samples >> (bits - 16), 16
    dtype = np.uint8 if bits <= 8 else np.uint16
    samples = samples.astype(dtype, copy=False)
    if bits not in (8, 16):
        samples = np.linspace(0, np.iinfo(dtype).max, 1 << bits).round().astype(dtype)[samples]
    height, width, bands = samples.shape
    names = ("cmyk", "cmyk") if space == "cmyk" else ("b-w", "grey16") if bands < 3 else ("srgb", "rgb16")
    flat = np.ascontiguousarray(samples).data
    image = pyvips.Image.new_from_memory(flat, width, height, bands, "uchar" if bits <= 8 else "ushort")
    return image.copy(interpretation=names[bits > 8])


def straightened(image: pyvips.Image) -> pyvips.Image:
    """Colours that were multiplied by the last band, as they were before."""
    return (image.unpremultiply(max_alpha=255 if image.format == "uchar" else 65535) + 0.5).cast(image.format)


def lab_to_srgb(image: pyvips.Image, is_signed: bool) -> pyvips.Image:
    """Its white is D50, as that of profiles is, whereas libvips' own conversion assumes D65."""
    depth = 8 if image.format == "uchar" else 16
    half = 1 << (depth - 1)
    chroma = ((image[1:] ^ half) if is_signed else image[1:]) * (128 / half) - 128
    lab = (image[0] * (100 / (2 * half - 1))).bandjoin(chroma).copy(interpretation="lab")
    return lab.icc_export(output_profile="srgb", pcs="lab", intent="relative", depth=depth)
