"""A user's photo in any common format, and its edit saved with all that the original carried."""

import io
import re
import struct
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pillow_heif
import pyvips
import tifffile
import torch
from PIL import ExifTags, Image
from torch import Tensor

from benchkit.errors import BenchkitError
from benchkit.imaging.exif import read_exif, with_exif
from benchkit.imaging.files import SUFFIXES, check_pixels, interpret, load, open_image, readable, to_vips
from benchkit.imaging.input_kind import Encoding
from benchkit.imaging.raw import RAW_SUFFIXES, develop
from benchkit.progress import note

Format = Literal["jpg", "png", "tif", "webp"]

HEIF_SUFFIXES = (".heic", ".heif", ".hif")
PHOTO_SUFFIXES = (*SUFFIXES, ".jfif", ".mpo", *HEIF_SUFFIXES, *RAW_SUFFIXES)
_FORMATS: dict[Format, tuple[str, ...]] = {
    "jpg": (".jpg", ".jpeg", ".jfif", ".mpo"),
    "png": (".png", *HEIF_SUFFIXES),
    "webp": (".webp",),
}
_LOSSLESS: dict[str, dict[str, object]] = {
    "png": {"compression": 3, "filter": "sub"},
    "tif": {"compression": "deflate"},
}
_P3_PRIMARIES, _SRGB_PRIMARIES, _HDR_CURVES = 12, (1, 2), (16, 18)  # The codes of ITU-T H.273.
_SOFTWARE = "benchkit"
_BLOB = pyvips.GValue.blob_type


class Photo(NamedTuple):
    pixels: Tensor  # (3, H, W), upright. After a profile conversion they have 16 bits, whatever the file had.
    encoding: Encoding
    dtype: torch.dtype  # The file's.
    is_grey: bool
    original: pyvips.Image  # Upright, for its alpha and its metadata.


def usual_format(path: Path) -> Format:
    """The file's own or, for those that cannot be written, one that keeps its depth and alpha."""
    return next((kind for kind, suffixes in _FORMATS.items() if path.suffix.lower() in suffixes), "tif")


def read_photo(path: Path) -> Photo:
    data, suffix = path.read_bytes(), path.suffix.lower()
    with readable(path, data):
        if suffix in RAW_SUFFIXES:
            image = to_vips(develop(data, path))
        elif pillow_heif.is_supported(data):
            image = _open_heif(data, path)
        elif data.startswith((b"II*\0", b"MM\0*")):
            image = _open_tiff(data, path)
        else:
            image = open_image(data, path)
        if not image.get_typeof("exif-data") and (exif := read_exif(data)):
            image = image.copy()
            image.set_type(_BLOB, "exif-data", exif)
        if image.get_typeof("n-pages") and image.get("n-pages") > 1:
            note(f"{path} has {image.get('n-pages')} pages, and only the first is used.")
        image, samples = load(image, path)
        pixels, encoding, _ = interpret(image, samples)
    dtype = torch.uint8 if image.format == "uchar" else torch.uint16
    return Photo(pixels, encoding, dtype, image.bands < 3, image.autorot())


def _from_array(samples: np.ndarray) -> pyvips.Image:
    is_grey, is_deep = samples.ndim == 2 or samples.shape[2] < 3, samples.dtype == np.uint16
    names = ("b-w", "grey16") if is_grey else ("srgb", "rgb16")
    return pyvips.Image.new_from_array(samples, interpretation=names[is_deep]).copy()


def _open_heif(data: bytes, path: Path) -> pyvips.Image:
    """The decoder turns the picture upright itself, so the orientation in its EXIF is not passed on."""
    try:
        file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
        check_pixels(file.size[0], file.size[1], path)
        image = _from_array(np.array(file))
    except (ValueError, EOFError, RuntimeError, SyntaxError) as error:
        raise pyvips.Error(str(error)) from None
    for field, key in {"icc-profile-data": "icc_profile", "exif-data": "exif", "xmp-data": "xmp"}.items():
        if file.info.get(key):
            image.set_type(_BLOB, field, file.info[key])
    image.set_type(pyvips.GValue.gint_type, "orientation", 1)
    codes = {} if file.info.get("icc_profile") else file.info.get("nclx_profile", {})
    primaries = codes.get("color_primaries", 1)
    if codes.get("transfer_characteristics") in _HDR_CURVES or primaries not in (*_SRGB_PRIMARIES, _P3_PRIMARIES):
        raise BenchkitError(f"{path} is HDR, or in a video colour space; export it as sRGB or Display P3")
    if primaries == _P3_PRIMARIES:
        image.set_type(_BLOB, "icc-profile-data", pyvips.Image.profile_load("p3"))
    return image


def _open_tiff(data: bytes, path: Path) -> pyvips.Image:
    """libvips cannot read tiles that hold one channel each."""
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            page = file.pages.first
            if not (page.is_tiled and page.axes == "SYX" and page.photometric == tifffile.PHOTOMETRIC.RGB):
                return open_image(data, path)
            check_pixels(page.imagewidth, page.imagelength, path)
            image = _from_array(np.ascontiguousarray(page.asarray().transpose(1, 2, 0)))
            image.set_type(pyvips.GValue.gint_type, "orientation", int(page.tags.valueof("Orientation", 1)))
            if page.iccprofile:
                image.set_type(_BLOB, "icc-profile-data", page.iccprofile)
            return image
    except (ValueError, IndexError, RuntimeError, struct.error) as error:
        raise pyvips.Error(str(error)) from None


def encode_photo(pixels: Tensor, photo: Photo, kind: Format, quality: int) -> bytes:
    """sRGB `pixels` of the photo's size and depth, with its alpha and its metadata, as far as `kind` has them."""
    image, original = to_vips(pixels), photo.original
    if photo.is_grey:  # A model may tint it.
        grey = image.colourspace("b-w" if photo.dtype == torch.uint8 else "grey16")
        image = grey.bandjoin([grey, grey]).copy(interpretation=image.interpretation)
    if original.hasalpha():
        image = image.bandjoin(original[original.bands - 1])
    if kind in ("jpg", "webp") and photo.dtype == torch.uint16:
        image = (image / 257 + 0.5).cast("uchar").copy(interpretation="srgb")
    if kind == "jpg" and image.hasalpha():
        image = image.flatten(background=255)
    image = image.copy(xres=original.xres, yres=original.yres)
    # Not the embedded preview, which shows the photo as it was.
    for field in original.get_fields():
        if field.startswith(("exif-", "xmp-", "iptc-")) and not field.startswith(("exif-ifd1", "exif-ifd4")):
            image.set_type(original.get_typeof(field), field, original.get(field))
    image.set_type(pyvips.GValue.gint_type, "orientation", 1)
    if image.get_typeof("xmp-data"):
        image.set("xmp-data", re.sub(rb"(tiff:Orientation(?:=.|>))\d", rb"\g<1>1", image.get("xmp-data")))
    image = marked(image)
    try:
        data = image.write_to_buffer(f".{kind}", profile="srgb", **_LOSSLESS.get(kind, {"Q": quality}))
    except pyvips.Error:
        raise BenchkitError(
            f"a {image.width}×{image.height} picture does not fit a .{kind}; use --format png"
        ) from None
    if kind == "tif":  # libvips makes its EXIF only when it writes a format that has it.
        carrier = pyvips.Image.new_from_buffer(image.crop(0, 0, 1, 1).pngsave_buffer(), "")
        return with_exif(data, carrier.get("exif-data"))
    return data


def marked(image: pyvips.Image) -> pyvips.Image:
    """As sRGB, and as benchkit's work."""
    image = image.copy()
    for field, value in {"exif-ifd2-ColorSpace": "1", "exif-ifd0-Software": _SOFTWARE}.items():
        image.set_type(pyvips.GValue.gstr_type, field, value)
    return image


def is_enhanced(path: Path) -> bool:
    with (
        suppress(OSError, Image.DecompressionBombError),
        warnings.catch_warnings(action="ignore"),
        Image.open(path) as image,
    ):
        return image.getexif().get(ExifTags.Base.Software) == _SOFTWARE
    return False
