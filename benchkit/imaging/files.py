"""Image files to and from (3, H, W) uint8 or uint16 tensors."""

import logging
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyvips
import torch
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.captions import xmp_orientation
from benchkit.imaging.exif import ORIENTATION, integer
from benchkit.imaging.formats import true_suffix
from benchkit.imaging.input_kind import Encoding
from benchkit.imaging.opened import Opened, readable
from benchkit.imaging.profiles import encoding_of, has_unusable_profile, profile_name, to_srgb
from benchkit.imaging.readers import open_picture
from benchkit.imaging.readers.common import STREAMED
from benchkit.progress import note

pyvips.cache_set_max(0)  # Its cache would keep decoded images alive.
# libpng remarks on the metadata of files that were checked when they were stored.
logging.getLogger("imagecodecs").addFilter(lambda record: not record.getMessage().startswith("PNG warning"))


class Picture(NamedTuple):
    pixels: Tensor
    encoding: Encoding
    verbatim: bool  # Whether any reader, knowing no orientation, profile or alpha, gets these same pixels.


def _in_memory(image: pyvips.Image) -> tuple[pyvips.Image, np.ndarray]:
    """Both share one buffer, (H, W, bands). Left to itself, libvips would decode into another, or into a file."""
    samples = np.empty((image.height, image.width, image.bands), np.uint8 if image.format == "uchar" else np.uint16)
    held = pyvips.Image.new_from_memory(samples.data, image.width, image.height, image.bands, image.format)
    image.write(held)
    return held, samples


def orientation_of(opened: Opened) -> int:
    """The turn that its pixels still need, as EXIF numbers it. XMP counts where EXIF is silent."""
    stated = (integer(opened.exif.main, ORIENTATION), xmp_orientation(opened.xmp))
    return 1 if opened.is_upright else next((each for each in stated if 1 <= each <= 8), 1)


def interpret(
    opened: Opened, source: Path, declared: Encoding | None = None, only_srgb: bool = False
) -> tuple[Picture, pyvips.Image]:
    """The picture as upright RGB without alpha, and all of the file's bands, upright.

    A `declared` encoding overrides what an RGB or grey file says of its colours. Otherwise colours that are
    none of our encodings are converted to sRGB, and with `only_srgb` so is every other.
    """
    encoding = declared if declared and opened.space in ("rgb", "grey") else encoding_of(opened, source)
    whole, samples = _in_memory(opened.load())
    if (orientation := orientation_of(opened)) != 1:
        whole = whole.copy()
        whole.set_type(pyvips.GValue.gint_type, "orientation", orientation)
        whole = whole.autorot()
    is_converted = encoding is None or (only_srgb and encoding != "srgb")
    is_untouched = whole.bands == 3 and orientation == 1 and not is_converted
    if not is_untouched:
        image = whole[: whole.bands - whole.hasalpha()]
        image = to_srgb(image, opened) if is_converted else image
        _, samples = _in_memory(image if image.bands == 3 else image.bandjoin([image, image]))
    if not declared and has_unusable_profile(opened):
        note(
            f"{source} has a colour profile that is damaged or is for other channels, so it is read as if it had none."
        )
    for remark in opened.remarks:
        note(f"{source} {remark}.")
    if opened.pictures > 1:
        note(f"{source} has {opened.pictures} pages or frames, and only the main one is used.")
    verbatim = is_untouched and opened.is_plain and opened.pictures == 1
    pixels = torch.from_numpy(samples).permute(2, 0, 1)
    return Picture(pixels, encoding if encoding and not is_converted else "srgb", verbatim), whole


def decode(data: bytes, source: Path, declared: Encoding | None = None, only_srgb: bool = False) -> Picture:
    with readable(source):
        return interpret(open_picture(data, source), source, declared, only_srgb)[0]


def decode_verbatim(data: bytes, source: Path) -> Tensor:
    """The samples of a file that was found `verbatim`, by this version or by one that read less of its metadata."""
    with readable(source):
        return torch.from_numpy(_in_memory(pyvips.Image.new_from_buffer(data, "", **STREAMED))[1]).permute(2, 0, 1)


def decode_in_any_process(data: bytes, source: Path) -> np.ndarray:
    """The same samples as (H, W, 3), without libvips, which in a forked process waits for its parent's threads."""
    import imagecodecs
    import tifffile

    with readable(source):
        if true_suffix(data, source) in (".tif", ".tiff"):
            with tifffile.TiffFile(BytesIO(data)) as file:
                page = file.pages.first
                return np.moveaxis(page.asarray(maxworkers=1), page.axes.index("S"), -1)
        return imagecodecs.imread(data, codec=["png", "jpeg8", "webp"])


def profile_of(data: bytes, source: Path) -> str:
    with readable(source):
        return profile_name(open_picture(data, source))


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


def check_same_size(first: Tensor, second: Tensor, first_name: object, second_name: object) -> None:
    if first.shape != second.shape:
        sizes = [f"{image.shape[-1]}×{image.shape[-2]}" for image in (first, second)]
        raise BenchkitError(
            f"{first_name} is {sizes[0]} but {second_name} is {sizes[1]}; export both at one size and orientation"
        )
